//! Whether a bout shows a service and a neighbour that are fit to be measured.

use isobench_analysis::contest::Tally;
use isobench_model::contest::{Bout, Contest, Entrant, Gauge, Stage};

use crate::Unmet;

/// Of the requests that are due, in a service that has the machine to itself.
const LEAST_SERVED: f64 = 0.9;
/// Requests a second, for the unevenness of a slow schedule.
const SLACK: f64 = 0.2;
/// So that a service that was just too slow has room for a neighbour.
const SLOWDOWN: f64 = 4.0;
const OTHER_DISK: &str = "If its files are on another disk, name a folder on that one with -d";

pub(super) enum Finding {
    Sound,
    /// The bout does not count.
    TooFast {
        slower: f64,
    },
}

pub(super) fn idle_neighbour(disk: &str, seconds: u32) -> Unmet {
    Unmet::Pair(format!(
        "the neighbour did no IO on {disk} in {seconds} s, so no IO control could hold it back. {OTHER_DISK}. If it \
         hangs, see its log. If it works from the page cache, give it less memory than its files"
    ))
}

pub(super) fn of(bout: &Bout, contest: &Contest) -> Result<Finding, Unmet> {
    let (tally, pair) = (Tally::of(&[bout]), &contest.question.pair);
    let (disk, seconds) =
        (contest.system.as_ref().map_or("the disk", |system| &system.scr_dev), bout.seconds.len());
    let wanted = contest.rate.unwrap_or(0.0);
    let does_io = |bout: &Bout| Tally::of(&[bout]).service(|own| own.moved().as_f64()) > 0.0;
    let fault = match (bout.order.stage, bout.order.entrant, pair.own().map(|own| &own.gauge)) {
        (_, Entrant::NeighbourAlone, _) if tally.throughput(pair) == 0.0 => {
            return Err(idle_neighbour(disk, seconds as u32));
        }
        (_, Entrant::Alone, _) if tally.has_many_failures() => {
            "the probe fails even while the service is alone; probe.log says why. If the service is slow to start, \
             name a command that waits for it with --ready"
                .to_owned()
        }
        (_, Entrant::Alone, Some(Gauge::Lines(pattern))) if tally.rate() == 0.0 => format!(
            "no line matched {pattern:?} in {seconds} s, though the service was alone; see in its log whether it hangs, \
             or prints something else"
        ),
        (_, _, Some(Gauge::Pressure)) if bout.seconds.iter().all(|second| second.service.io_pressure.is_none()) => {
            "this kernel reports no pressure; boot it with psi=1, or take the latency with --probe, --http or --lines".to_owned()
        }
        (_, Entrant::Alone, Some(Gauge::Pressure)) if tally.count() == 0 => format!(
            "the service never waited for IO on {disk} in {seconds} s, so its pressure tells nothing. {OTHER_DISK}. If \
             it only waits for requests, send them with --probe, --http or --load"
        ),
        (_, Entrant::Alone, _) if tally.rate() == 0.0 && tally.count() > 0 => {
            format!("no request ended in {seconds} s, though the service was alone; it hangs, or the probe does")
        }
        (Stage::Scouting, Entrant::Alone, _) if tally.rate() + SLACK < LEAST_SERVED * wanted => match contest.question.rate {
            None if wanted >= SLOWDOWN => return Ok(Finding::TooFast { slower: (wanted / SLOWDOWN).round() }),
            _ => format!("even alone, the service took only {:.1} of {wanted} requests a second; lower --rate", tally.rate()),
        },
        // A service may need the disk only once the neighbour has taken its cache.
        (Stage::Scouting, Entrant::None, _) if !does_io(bout) && !contest.bouts.iter().any(does_io) => format!(
            "the service did no IO on {disk}, alone or beside the neighbour, so no IO control could help it. {OTHER_DISK}"
        ),
        _ => return Ok(Finding::Sound),
    };
    Err(Unmet::Pair(fault))
}
