//! The table of a comparison of controls.
//!
//! A figure is that of all rounds together. Its 90% interval is Student's, from how the rounds differ, since
//! the requests of one window are far from independent.

use isobench_model::control::IoControl;
use isobench_model::control_comparison::{Configuration, ControlComparison, Second, Stage, Window};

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
    /// The target for the p99, in seconds. It is `None` before the first round.
    pub target: Option<f64>,
    /// What the neighbour does alone: bytes a second, or CPUs.
    pub throughput: f64,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub configuration: Configuration,
    /// The figures, or why there are none.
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
    /// The share of its peak that the service loses while it has the disk to itself.
    pub lost_peak: Option<f64>,
    pub yielding: Option<Yielding>,
    /// Whether the service's CPU pressure exceeds its IO pressure.
    pub waits_more_for_cpu: bool,
}

/// How the p99 stands against the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Standing {
    Met,
    /// The p99 is within the target, and its interval is not.
    Near,
    Missed,
}

/// What happened when an idle service got its load at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yielding {
    /// The first second in which the target held, as it did over all the rest. Seconds are counted from 1.
    pub within: Option<usize>,
    pub watched: usize,
    pub p99: f64,
}

/// How far the mean of these rounds may be from that of many more. One round alone tells nothing of that.
fn half_width(rounds: &[f64]) -> f64 {
    match rounds.len().checked_sub(2) {
        Some(index) => STUDENT[index.min(STUDENT.len() - 1)] * stdev(rounds) / (rounds.len() as f64).sqrt(),
        None => f64::INFINITY,
    }
}

fn amount(value: f64, rounds: impl Iterator<Item = f64>) -> Estimate {
    let half_width = half_width(&rounds.collect::<Vec<_>>());
    Estimate { value, low: (value - half_width).max(0.0), high: value + half_width }
}

/// A latency of all rounds together, with the interval that its values in the `rounds` give. Latencies scatter by factors.
pub fn across_rounds(value: f64, rounds: impl Iterator<Item = f64>) -> Estimate {
    let factor = half_width(&rounds.map(f64::ln).collect::<Vec<_>>()).exp();
    Estimate { value, low: value / factor, high: value * factor }
}

fn latency(windows: &[&Window], percent: f64) -> Estimate {
    across_rounds(
        Tally::of(windows).latency(percent),
        windows.iter().map(|window| Tally::of(&[window]).latency(percent)),
    )
}

impl Figures {
    /// A control is better only beyond the noise, and without giving up the service's rate for it.
    pub fn is_better_than(&self, other: &Self) -> bool {
        match (self.keeps_up, other.keeps_up) {
            (true, false) if self.rate.low > other.rate.high && self.p99.low <= other.p99.high => true,
            (keeps_up, _) => {
                self.p99.high < other.p99.low && (keeps_up || self.rate.value >= other.rate.value)
            }
        }
    }

    /// The p99 itself decides, whatever its interval.
    pub fn is_within(&self, target: f64) -> bool {
        self.keeps_up && self.p99.value <= target
    }
}

impl Table {
    pub fn of(comparison: &ControlComparison) -> Self {
        let (pair, rounds_alone) = (&comparison.options.pair, comparison.rounds(Configuration::Alone));
        let (alone, by_itself) = (Tally::of(&rounds_alone), comparison.rounds(Configuration::NeighbourAlone));
        let usual = (!rounds_alone.is_empty()).then(|| TOLERANCE * alone.latency(99.0));
        let (target, whole) =
            (comparison.options.p99.map(|given| given.0).or(usual), Tally::of(&by_itself).throughput(pair));
        let share = |part: &Tally<'_>| part.kept_of(&Tally::of(&by_itself), pair);
        let peak = |configuration| {
            Some(
                Tally::of(&[comparison.window(Stage::Peak, configuration)?])
                    .service(|usage| usage.moved().as_f64()),
            )
        };

        let figures = |configuration: Configuration| {
            let windows = comparison.rounds(configuration);
            let (first, target) = windows.first().zip(target).filter(|_| !by_itself.is_empty())?;
            let (all, each) = (Tally::of(&windows), || windows.iter().map(|window| Tally::of(&[window])));
            let (p99, keeps_up) = (latency(&windows, 99.0), all.keeps_up_with(&alone));
            let kept = each()
                .zip(&by_itself)
                .map(|(tally, its_round)| tally.kept_of(&Tally::of(&[its_round]), pair));
            let kept = amount(share(&all), kept);
            let burst = comparison.window(Stage::Burst, configuration);
            let holds = |seconds: &[Second]| {
                let tally = Tally::of_seconds(seconds);
                tally.count() > 0 && tally.latency(BURST_PERCENTILE) <= target
            };
            Some(Figures {
                control: first.spec.control,
                p50: latency(&windows, 50.0),
                rate: amount(all.rate(), each().map(|tally| tally.rate())),
                kept: Estimate { high: kept.high.min(1.0), ..kept },
                requests: all.count(),
                standing: match () {
                    () if !keeps_up || p99.value > target => Standing::Missed,
                    () if p99.high > target => Standing::Near,
                    () => Standing::Met,
                },
                idle_waste: burst.map(|window| (1.0 - share(&Tally::of_seconds(&window.idle))).max(0.0)),
                lost_peak: peak(configuration)
                    .zip(peak(Configuration::None).filter(|whole| *whole > 0.0))
                    .map(|(part, whole)| (1.0 - part / whole).max(0.0)),
                yielding: burst.map(|window| Yielding {
                    within: (1..=window.seconds.len()).find(|end| {
                        holds(&window.seconds[end - 1..*end]) && holds(&window.seconds[end - 1..])
                    }),
                    watched: window.seconds.len(),
                    p99: Tally::of(&[window]).latency(99.0),
                }),
                waits_more_for_cpu: all.service(|usage| {
                    usage
                        .cpu_pressure
                        .zip(usage.io_pressure)
                        .map_or(0.0, |(cpu, io)| cpu.seconds().0 - io.seconds().0)
                }) > 0.0,
                p99,
                keeps_up,
            })
        };
        let row = |configuration| Row {
            configuration,
            figures: match comparison.skipped.get(&configuration) {
                Some(reason) => Err(reason.clone()),
                None => figures(configuration).ok_or_else(|| "it has not been measured yet".to_owned()),
            },
        };
        Self { target, throughput: whole, rows: Configuration::ROWS.map(row).to_vec() }
    }

    pub fn get(&self, configuration: Configuration) -> Option<&Figures> {
        self.rows.iter().find(|row| row.configuration == configuration)?.figures.as_ref().ok()
    }

    /// The controls that were measured.
    pub fn controls(&self) -> impl Iterator<Item = (Configuration, &Figures)> {
        Configuration::CONTROLS.into_iter().filter_map(|control| Some((control, self.get(control)?)))
    }

    pub fn is_better_than_none(&self, figures: &Figures) -> bool {
        self.get(Configuration::None).is_some_and(|none| figures.is_better_than(none))
    }
}
