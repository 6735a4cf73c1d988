//! Checks that a window shows a service and a neighbour that are fit to be measured.

use isobench_analysis::control_comparison::Tally;
use isobench_model::control_comparison::{Configuration, ControlComparison, Gauge, Stage, Window};

use crate::Precondition;

/// The share of the due requests that a service must serve when it has the machine to itself.
const LEAST_SERVED: f64 = 0.9;
/// Requests a second that are allowed for the unevenness of a slow schedule.
const SLACK: f64 = 0.2;
/// The rate is divided by this, so that a service that was just too slow has room for a neighbour.
const SLOWDOWN: f64 = 4.0;
const OTHER_DISK: &str = "If its files are on another disk, name a folder on that one with -d";

pub(super) enum CheckResult {
    Sound,
    /// The window does not count.
    TooFast {
        slower: f64,
    },
}

pub(super) fn idle_neighbour(disk: &str, seconds: u32) -> Precondition {
    Precondition::Pair(format!(
        "the neighbour did no IO on {disk} in {seconds} s, so no IO control could hold it back. {OTHER_DISK}. If it \
         hangs, see its log. If it works from the page cache, give it less memory than its files"
    ))
}

pub(super) fn assess(window: &Window, comparison: &ControlComparison) -> Result<CheckResult, Precondition> {
    let (tally, pair) = (Tally::of(&[window]), &comparison.options.pair);
    let (disk, seconds) =
        (comparison.system.as_ref().map_or("the disk", |system| &system.scr_dev), window.seconds.len());
    let wanted = comparison.rate.unwrap_or(0.0);
    let does_io = |window: &Window| Tally::of(&[window]).service(|usage| usage.moved().as_f64()) > 0.0;
    let fault = match (window.spec.stage, window.spec.configuration, pair.own_commands().map(|commands| &commands.gauge)) {
        (_, Configuration::NeighbourAlone, _) if tally.throughput(pair) == 0.0 => {
            return Err(idle_neighbour(disk, seconds as u32));
        }
        (_, Configuration::Alone, _) if tally.has_many_failures() => {
            "the probe fails even while the service is alone; probe.log says why. If the service is slow to start, \
             name a command that waits for it with --ready"
                .to_owned()
        }
        (_, Configuration::Alone, Some(Gauge::Lines(pattern))) if tally.rate() == 0.0 => format!(
            "no line matched {pattern:?} in {seconds} s, though the service was alone; see in its log whether it hangs, \
             or prints something else"
        ),
        (_, Configuration::Alone, Some(Gauge::Pressure)) if tally.count() == 0 => format!(
            "the service never waited for IO on {disk} in {seconds} s, so its pressure tells nothing. {OTHER_DISK}. If \
             it only waits for requests, send them with --probe, --http or --load"
        ),
        (_, Configuration::Alone, _) if tally.rate() == 0.0 && tally.count() > 0 => {
            format!("no request ended in {seconds} s, though the service was alone; it hangs, or the probe does")
        }
        (Stage::Baseline, Configuration::Alone, _) if tally.rate() + SLACK < LEAST_SERVED * wanted => match comparison.options.rate {
            None if wanted >= SLOWDOWN => return Ok(CheckResult::TooFast { slower: (wanted / SLOWDOWN).round() }),
            _ => format!("even alone, the service took only {:.1} of {wanted} requests a second; lower --rate", tally.rate()),
        },
        // A service may need the disk only once the neighbour has taken its cache.
        (Stage::Baseline, Configuration::None, _) if !does_io(window) && !comparison.windows.iter().any(does_io) => format!(
            "the service did no IO on {disk}, alone or beside the neighbour, so no IO control could help it. {OTHER_DISK}"
        ),
        _ => return Ok(CheckResult::Sound),
    };
    Err(Precondition::Pair(fault))
}
