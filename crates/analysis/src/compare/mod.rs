//! Results side by side: which differences exceed the noise, and whether they can be compared at all.

mod conditions;
mod figures;
mod gate;
mod run;

use isobench_model::profile::Essentials;

pub(crate) use self::conditions::machine_conditions;
pub use self::gate::{Gate, Tolerance, Verdict};
pub use self::run::Run;

/// The share of a value that is put down to rounding when sums of floats are compared.
const ROUNDING: f64 = 1e-12;
const HOST_CONDITIONS: [&str; 7] =
    ["kernel", "CPU count", "memory", "page size", "NUMA nodes", "PCIe link", "filesystem"];

/// A value, and the range in which a repeat of its run would likely put it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// The value is 1 or 0.
    YesNo,
    Factor,
    Fraction,
    Seconds,
    Nanoseconds,
    PerSecond,
    Bytes,
    BytesPerSecond,
    /// A bandwidth that is shown in powers of ten.
    DecimalBytesPerSecond,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Better {
    Higher,
    Lower,
    Neither,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    /// The name that scripts use.
    pub key: String,
    pub label: String,
    pub quantity: Quantity,
    pub better: Better,
}

/// What a difference in a condition does to a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bearing {
    /// The condition is what is being compared.
    Subject,
    Caveat,
    Decisive,
}

/// Something that a result was measured under.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: &'static str,
    pub value: String,
    /// Two values count as the same if their classes are equal.
    pub class: Class,
    pub bearing: Bearing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Class {
    Text(String),
    Profile(Essentials),
}

/// All that is compared of one result.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    pub conditions: Vec<Condition>,
    pub figures: Vec<(Metric, Estimate)>,
    pub doubts: Vec<String>,
}

/// How a figure stands to the baseline's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    WithinNoise,
    Better,
    Worse,
    /// The change is beyond the noise, in a figure that has no better side.
    Different,
    /// The figure may be worse, and the runs are too noisy to tell.
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judged {
    pub estimate: Estimate,
    /// The value over the baseline's, less 1.
    pub change: Option<f64>,
    /// The largest change in that direction that is put down to chance.
    pub noise: Option<f64>,
    /// The baseline has no finding, nor has a figure with nothing fit to compare with.
    pub finding: Option<Difference>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub metric: Metric,
    /// One entry for each side.
    pub entries: Vec<Option<Judged>>,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub conditions: Vec<Condition>,
    /// Why this side cannot be compared with the baseline.
    pub obstacles: Vec<String>,
    pub caveats: Vec<String>,
    /// How the machine differs from the baseline's, if it does, and what that does to the comparison.
    pub hosts: Option<String>,
}

/// The first side is the baseline.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub sides: Vec<Side>,
    pub rows: Vec<Row>,
}

impl Condition {
    pub fn new(name: &'static str, bearing: Bearing, value: impl ToString) -> Self {
        Self { name, value: value.to_string(), class: Class::Text(value.to_string()), bearing }
    }
}

/// Describes each difference. A condition that either side lacks is no difference.
fn differences(conditions: &[Condition], baseline: &[Condition], bearing: Bearing) -> Vec<String> {
    let describe = |ours: &Condition| {
        let theirs = baseline.iter().find(|theirs| theirs.name == ours.name && theirs.class != ours.class)?;
        Some(match ours.value == theirs.value {
            true => format!("its {} has the same name but other values", ours.name),
            false => format!("its {} is {}, not {}", ours.name, ours.value, theirs.value),
        })
    };
    conditions.iter().filter(|ours| ours.bearing == bearing).filter_map(describe).collect()
}

impl Subject {
    fn estimate(&self, metric: &Metric) -> Option<Estimate> {
        let found = self.figures.iter().find(|(known, _)| known.key == metric.key);
        found.map(|(_, estimate)| *estimate).filter(|estimate| estimate.value.is_finite())
    }

    fn other_host(&self, baseline: &Self) -> Option<String> {
        let differs = |name: &str| {
            let class = |subject: &Self| {
                Some(subject.conditions.iter().find(|each| each.name == name)?.class.clone())
            };
            Some(class(self)? != class(baseline)?)
        };
        let host_differences: Vec<&str> =
            HOST_CONDITIONS.into_iter().filter(|name| differs(name) == Some(true)).collect();
        let listed = host_differences.join(", ");
        match differs("drive")? || differs("firmware")? {
            _ if host_differences.is_empty() => None,
            true => Some(format!(
                "its host differs too ({listed}), so a difference may be the host's and not the drive's"
            )),
            false => Some(format!(
                "it has the same drive and firmware, so this compares hosts ({listed}) and not drives"
            )),
        }
    }

    fn against(&self, baseline: &Self) -> Side {
        let mut obstacles = differences(&self.conditions, &baseline.conditions, Bearing::Decisive);
        if !self.figures.iter().any(|(metric, _)| baseline.estimate(metric).is_some()) {
            obstacles.push("it has no figure in common with the baseline".to_owned());
        }
        let caveats = differences(&self.conditions, &baseline.conditions, Bearing::Caveat);
        Side {
            conditions: self.conditions.clone(),
            obstacles,
            caveats: [caveats, self.doubts.clone()].concat(),
            hosts: self.other_host(baseline),
        }
    }
}

impl Estimate {
    /// How far the range goes down, and up.
    fn half_widths(self) -> (f64, f64) {
        (self.value - self.low, self.high - self.value)
    }

    /// Mirrors the estimate where lower is better, so that higher always is.
    fn turned(self, better: Better) -> Self {
        match better {
            Better::Lower => Self { value: -self.value, low: -self.high, high: -self.low },
            Better::Higher | Better::Neither => self,
        }
    }
}

/// The loss that is put down to chance: what the baseline could lose in a repeat, and what the candidate
/// could gain. That is at most what the baseline could, so that no candidate widens its own allowance.
fn allowance(candidate: Estimate, baseline: Estimate) -> f64 {
    let (down, up) = baseline.half_widths();
    down + candidate.half_widths().1.min(down.max(up))
}

fn noise(candidate: Estimate, baseline: Estimate, better: Better) -> f64 {
    let (candidate, baseline) = (candidate.turned(better), baseline.turned(better));
    match candidate.value < baseline.value {
        true if better == Better::Neither => baseline.half_widths().0 + candidate.half_widths().1,
        true => allowance(candidate, baseline),
        false => baseline.half_widths().1 + candidate.half_widths().0,
    }
}

/// A difference exceeds the noise if the two ranges do not meet. `tolerance` is the share that may be lost.
fn judge(candidate: Estimate, baseline: Estimate, better: Better, tolerance: Option<f64>) -> Difference {
    let (candidate, baseline) = (candidate.turned(better), baseline.turned(better));
    let (is_above, is_below) = (candidate.low > baseline.high, candidate.high < baseline.low);
    let allowed =
        tolerance.map_or_else(|| allowance(candidate, baseline), |share| share * baseline.value.abs());
    match better {
        Better::Neither if is_above || is_below => Difference::Different,
        Better::Neither => Difference::WithinNoise,
        _ if is_above => Difference::Better,
        _ if baseline.value - candidate.value <= allowed + ROUNDING * baseline.value.abs() => {
            Difference::WithinNoise
        }
        _ if is_below => Difference::Worse,
        _ => Difference::Inconclusive,
    }
}

impl Comparison {
    pub fn of(subjects: &[Subject], gate: &Gate) -> Self {
        let Some(baseline) = subjects.first() else { return Self::default() };
        let sides: Vec<Side> = subjects.iter().map(|subject| subject.against(baseline)).collect();
        // A metric that the earlier sides lack goes after the one that it follows in its own.
        let mut metrics: Vec<&Metric> = Vec::new();
        for subject in subjects {
            let mut next = 0;
            for (metric, _) in &subject.figures {
                next = 1 + metrics.iter().position(|known| known.key == metric.key).unwrap_or_else(|| {
                    metrics.insert(next, metric);
                    next
                });
            }
        }
        metrics.retain(|metric| gate.takes(metric));
        let row = |metric: &Metric| {
            let entry = |(index, subject): (usize, &Subject)| {
                let estimate = subject.estimate(metric)?;
                let base =
                    baseline.estimate(metric).filter(|_| index > 0 && sides[index].obstacles.is_empty());
                let amount = base.filter(|base| metric.quantity != Quantity::YesNo && base.value > 0.0);
                Some(Judged {
                    estimate,
                    change: amount.map(|base| estimate.value / base.value - 1.0),
                    noise: amount.map(|base| noise(estimate, base, metric.better) / base.value),
                    finding: base.map(|base| judge(estimate, base, metric.better, gate.tolerance_of(metric))),
                })
            };
            Row { metric: metric.clone(), entries: subjects.iter().enumerate().map(entry).collect() }
        };
        Self { rows: metrics.into_iter().map(row).collect(), sides }
    }

    pub fn of_runs(runs: &[Run], gate: &Gate) -> Self {
        let is_comparable =
            |run: &&Run| differences(&run.conditions, &runs[0].conditions, Bearing::Decisive).is_empty();
        let vrate = run::common_vrate(runs.iter().filter(is_comparable));
        Self::of(&runs.iter().map(|run| run.subject(vrate)).collect::<Vec<_>>(), gate)
    }

    /// The metrics in which `side` has this finding.
    pub fn found(&self, side: usize, finding: Difference) -> Vec<&Metric> {
        let has_it = |row: &&Row| row.entries[side].is_some_and(|entry| entry.finding == Some(finding));
        self.rows.iter().filter(has_it).map(|row| &row.metric).collect()
    }

    pub fn has_regression(&self) -> bool {
        (0..self.sides.len()).any(|side| !self.found(side, Difference::Worse).is_empty())
    }

    pub fn verdict_on(&self, side: usize) -> Verdict {
        if !self.found(side, Difference::Worse).is_empty() {
            Verdict::Regression
        } else if self.sides[side].obstacles.is_empty()
            && self.lacking(side).is_empty()
            && self.found(side, Difference::Inconclusive).is_empty()
            && self.rows.iter().any(|row| row.entries[0].is_some())
        {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// The worst verdict on any side.
    pub fn verdict(&self) -> Verdict {
        (1..self.sides.len()).map(|side| self.verdict_on(side)).max().unwrap_or(Verdict::Pass)
    }

    pub fn is_comparable(&self) -> bool {
        self.sides.iter().all(|side| side.obstacles.is_empty())
    }

    /// The baseline's metrics that `side` lacks, which a regression could hide behind.
    pub fn lacking(&self, side: usize) -> Vec<&Metric> {
        let lacks = |row: &&Row| row.entries[0].is_some() && row.entries[side].is_none();
        self.rows.iter().filter(lacks).map(|row| &row.metric).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(value: f64, half_width: f64, tolerance: Option<f64>) -> Difference {
        let around =
            |value, half_width| Estimate { value, low: value - half_width, high: value + half_width };
        let [higher, lower] = [(1.0, Better::Higher), (-1.0, Better::Lower)].map(|(sign, better)| {
            judge(around(100.0 + sign * (value - 100.0), half_width), around(100.0, 5.0), better, tolerance)
        });
        assert_eq!(higher, lower);
        higher
    }

    #[test]
    fn a_noisy_candidate_gains_no_allowance() {
        assert_eq!(finding(91.0, 5.0, None), Difference::WithinNoise);
        assert_eq!(finding(85.0, 5.0, None), Difference::Worse);
        assert_eq!(finding(85.0, 50.0, None), Difference::Inconclusive);
        assert_eq!(finding(115.0, 5.0, None), Difference::Better);
    }

    #[test]
    fn a_tolerance_takes_the_place_of_the_noise() {
        assert_eq!(finding(85.0, 5.0, Some(0.2)), Difference::WithinNoise);
        assert_eq!(finding(85.0, 5.0, Some(0.02)), Difference::Worse);
        assert_eq!(finding(95.0, 5.0, Some(0.02)), Difference::Inconclusive);
    }
}
