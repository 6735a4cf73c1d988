//! The table of a contest.
//!
//! A figure is that of all rounds together. Its 90% interval is Student's, from how the rounds differ, since
//! the requests of one bout are far from independent.

use isobench_model::contest::{Bout, Contest, Entrant, Second, Stage};
use isobench_model::control::IoControl;

use super::TOLERANCE;
use super::tally::Tally;
use crate::compare::Estimate;
use crate::stats::stdev;

/// Student's t at 95%, from one degree of freedom on. The last stands for any more.
const STUDENT: [f64; 10] = [6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833, 1.812];
/// One second has too few requests for a p99.
const BURST_PERCENTILE: f64 = 90.0;

#[derive(Clone, Debug)]
pub struct Table {
    /// For the p99, in seconds. `None` before the first round.
    pub target: Option<f64>,
    /// What the neighbour does alone: bytes a second, or CPUs.
    pub throughput: f64,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub entrant: Entrant,
    /// Or why there are none.
    pub figures: Result<Figures, String>,
}

#[derive(Clone, Debug)]
pub struct Figures {
    pub control: IoControl,
    pub p50: Estimate,
    pub p99: Estimate,
    pub rate: Estimate,
    /// The share of its throughput alone that the neighbour kept.
    pub kept: Estimate,
    pub requests: u64,
    pub keeps_up: bool,
    pub standing: Standing,
    /// The share of its throughput alone that the neighbour lost while the service was idle.
    pub idle_waste: Option<f64>,
    pub yielding: Option<Yielding>,
    /// Whether the service's CPU pressure exceeds its IO pressure.
    pub waits_more_for_cpu: bool,
}

/// Against the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Standing {
    Met,
    /// The interval holds the target.
    Near,
    Missed,
}

/// What happened when an idle service got its load at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yielding {
    /// The first second in which the target held, as it did over all the rest. They are counted from 1.
    pub within: Option<usize>,
    pub watched: usize,
    pub p99: f64,
}

/// How far the mean of these may be from that of many more. One alone tells nothing of that.
fn reach(rounds: &[f64]) -> f64 {
    match rounds.len().checked_sub(2) {
        Some(place) => STUDENT[place.min(STUDENT.len() - 1)] * stdev(rounds) / (rounds.len() as f64).sqrt(),
        None => f64::INFINITY,
    }
}

fn amount(value: f64, rounds: impl Iterator<Item = f64>) -> Estimate {
    let reach = reach(&rounds.collect::<Vec<_>>());
    Estimate { value, low: (value - reach).max(0.0), high: value + reach }
}

/// Latencies scatter by factors.
fn latency(bouts: &[&Bout], percent: f64) -> Estimate {
    let logs: Vec<f64> = bouts.iter().map(|bout| Tally::of(&[bout]).latency(percent).ln()).collect();
    let (value, factor) = (Tally::of(bouts).latency(percent), reach(&logs).exp());
    Estimate { value, low: value / factor, high: value * factor }
}

impl Figures {
    /// Beyond the noise, and without giving up its rate for that.
    pub fn is_better_than(&self, other: &Self) -> bool {
        match (self.keeps_up, other.keeps_up) {
            (true, false) if self.rate.low > other.rate.high && self.p99.low <= other.p99.high => true,
            (keeps_up, _) => {
                self.p99.high < other.p99.low && (keeps_up || self.rate.value >= other.rate.value)
            }
        }
    }

    /// By the p99 itself, whatever its interval.
    pub fn is_within(&self, target: f64) -> bool {
        self.keeps_up && self.p99.value <= target
    }
}

impl Table {
    pub fn of(contest: &Contest) -> Self {
        let (pair, rounds_alone) = (&contest.question.pair, contest.rounds(Entrant::Alone));
        let (alone, by_itself) = (Tally::of(&rounds_alone), contest.rounds(Entrant::NeighbourAlone));
        let usual = (!rounds_alone.is_empty()).then(|| TOLERANCE * alone.latency(99.0));
        let (target, whole) =
            (contest.question.p99.map(|given| given.0).or(usual), Tally::of(&by_itself).throughput(pair));
        let share =
            |part: &Tally<'_>, whole: f64| if whole > 0.0 { part.throughput(pair) / whole } else { 0.0 };

        let figures = |entrant: Entrant| {
            let bouts = contest.rounds(entrant);
            let (first, target) = bouts.first().zip(target).filter(|_| !by_itself.is_empty())?;
            let (all, each) = (Tally::of(&bouts), || bouts.iter().map(|bout| Tally::of(&[bout])));
            let (p99, keeps_up) = (latency(&bouts, 99.0), all.keeps_up_with(&alone));
            let kept = each()
                .zip(&by_itself)
                .map(|(own, its_round)| share(&own, Tally::of(&[its_round]).throughput(pair)));
            let burst = contest.bout(Stage::Burst, entrant);
            let holds = |seconds: &[Second]| {
                let tally = Tally::of_seconds(seconds);
                tally.count() > 0 && tally.latency(BURST_PERCENTILE) <= target
            };
            Some(Figures {
                control: first.order.control,
                p50: latency(&bouts, 50.0),
                rate: amount(all.rate(), each().map(|own| own.rate())),
                kept: amount(share(&all, whole), kept),
                requests: all.count(),
                standing: match () {
                    () if !keeps_up || p99.low > target => Standing::Missed,
                    () if p99.high > target => Standing::Near,
                    () => Standing::Met,
                },
                idle_waste: burst.map(|bout| (1.0 - share(&Tally::of_seconds(&bout.idle), whole)).max(0.0)),
                yielding: burst.map(|bout| Yielding {
                    within: (1..=bout.seconds.len())
                        .find(|end| holds(&bout.seconds[end - 1..*end]) && holds(&bout.seconds[end - 1..])),
                    watched: bout.seconds.len(),
                    p99: Tally::of(&[bout]).latency(99.0),
                }),
                waits_more_for_cpu: all.service(|own| {
                    own.cpu_pressure
                        .zip(own.io_pressure)
                        .map_or(0.0, |(cpu, io)| cpu.seconds().0 - io.seconds().0)
                }) > 0.0,
                p99,
                keeps_up,
            })
        };
        let row = |entrant| Row {
            entrant,
            figures: match contest.skipped.get(&entrant) {
                Some(reason) => Err(reason.clone()),
                None => figures(entrant).ok_or_else(|| "it has not been measured yet".to_owned()),
            },
        };
        Self { target, throughput: whole, rows: Entrant::ROWS.map(row).to_vec() }
    }

    pub fn get(&self, entrant: Entrant) -> Option<&Figures> {
        self.rows.iter().find(|row| row.entrant == entrant)?.figures.as_ref().ok()
    }

    /// Those that were measured.
    pub fn controls(&self) -> impl Iterator<Item = (Entrant, &Figures)> {
        Entrant::CONTROLS.into_iter().filter_map(|control| Some((control, self.get(control)?)))
    }

    pub fn is_better_than_none(&self, figures: &Figures) -> bool {
        self.get(Entrant::None).is_some_and(|none| figures.is_better_than(none))
    }
}
