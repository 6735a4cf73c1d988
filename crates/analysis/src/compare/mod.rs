//! Results side by side: which differences exceed the noise, and whether they can be compared at all.

mod conditions;
mod figures;
mod run;

use isobench_model::profile::Essentials;

pub use self::run::Run;

/// A value, and the range in which a repeat of its run would likely put it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// 1 or 0.
    YesNo,
    Factor,
    Fraction,
    Seconds,
    Nanoseconds,
    PerSecond,
    Bytes,
    BytesPerSecond,
    /// Shown in powers of ten.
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
    /// For scripts.
    pub key: String,
    pub label: String,
    pub quantity: Quantity,
    pub better: Better,
}

/// What a difference in a condition does to a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bearing {
    /// It is what is being compared.
    Subject,
    Caveat,
    Decisive,
}

/// Something that a result was measured under.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: &'static str,
    pub value: String,
    /// Equal where two values count as the same.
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
pub enum Finding {
    WithinNoise,
    Better,
    Worse,
    /// Beyond the noise, in a figure that has no better side.
    Different,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judged {
    pub estimate: Estimate,
    /// Over the baseline's value, less 1.
    pub change: Option<f64>,
    /// The largest change in that direction at which the two ranges would still meet.
    pub noise: Option<f64>,
    /// `None` for the baseline, and where there is nothing fit to compare with.
    pub finding: Option<Finding>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub metric: Metric,
    /// One for each side.
    pub entries: Vec<Option<Judged>>,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub conditions: Vec<Condition>,
    /// Why it cannot be compared with the baseline.
    pub obstacles: Vec<String>,
    pub caveats: Vec<String>,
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

/// In words. A condition that either side lacks is no difference.
fn differences(own: &[Condition], baseline: &[Condition], bearing: Bearing) -> Vec<String> {
    let describe = |own: &Condition| {
        let theirs = baseline.iter().find(|theirs| theirs.name == own.name && theirs.class != own.class)?;
        Some(match own.value == theirs.value {
            true => format!("its {} has the same name but other values", own.name),
            false => format!("its {} is {}, not {}", own.name, own.value, theirs.value),
        })
    };
    own.iter().filter(|own| own.bearing == bearing).filter_map(describe).collect()
}

impl Subject {
    fn estimate(&self, metric: &Metric) -> Option<Estimate> {
        let found = self.figures.iter().find(|(own, _)| own.key == metric.key);
        found.map(|(_, estimate)| *estimate).filter(|estimate| estimate.value.is_finite())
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
        }
    }
}

/// How far the two ranges reach towards each other.
fn noise(one: Estimate, other: Estimate) -> f64 {
    let (lower, upper) = if one.value < other.value { (one, other) } else { (other, one) };
    lower.high - lower.value + upper.value - upper.low
}

/// A difference exceeds the noise if the two ranges do not meet.
fn judge(own: Estimate, baseline: Estimate, better: Better) -> Finding {
    match (own.low > baseline.high, own.high < baseline.low, better) {
        (false, false, _) => Finding::WithinNoise,
        (_, _, Better::Neither) => Finding::Different,
        (true, _, Better::Higher) | (false, _, Better::Lower) => Finding::Better,
        _ => Finding::Worse,
    }
}

impl Comparison {
    pub fn of(subjects: &[Subject]) -> Self {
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
        let row = |metric: &Metric| {
            let entry = |(index, subject): (usize, &Subject)| {
                let estimate = subject.estimate(metric)?;
                let base =
                    baseline.estimate(metric).filter(|_| index > 0 && sides[index].obstacles.is_empty());
                let amount = base.filter(|base| metric.quantity != Quantity::YesNo && base.value > 0.0);
                Some(Judged {
                    estimate,
                    change: amount.map(|base| estimate.value / base.value - 1.0),
                    noise: amount.map(|base| noise(estimate, base) / base.value),
                    finding: base.map(|base| judge(estimate, base, metric.better)),
                })
            };
            Row { metric: metric.clone(), entries: subjects.iter().enumerate().map(entry).collect() }
        };
        Self { rows: metrics.into_iter().map(row).collect(), sides }
    }

    pub fn of_runs(runs: &[Run]) -> Self {
        let is_comparable =
            |run: &&Run| differences(&run.conditions, &runs[0].conditions, Bearing::Decisive).is_empty();
        let vrate = run::common_vrate(runs.iter().filter(is_comparable));
        Self::of(&runs.iter().map(|run| run.subject(vrate)).collect::<Vec<_>>())
    }

    /// The metrics in which `side` has this finding.
    pub fn found(&self, side: usize, finding: Finding) -> Vec<&Metric> {
        let has_it = |row: &&Row| row.entries[side].is_some_and(|entry| entry.finding == Some(finding));
        self.rows.iter().filter(has_it).map(|row| &row.metric).collect()
    }

    pub fn has_regression(&self) -> bool {
        (0..self.sides.len()).any(|side| !self.found(side, Finding::Worse).is_empty())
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
