//! What to collect, and which solutions to look for.

use isobench_model::dist::Direction;
use isobench_model::percentile::Percentile;
use isobench_model::percentile::Statistic::Mean;
use isobench_model::series::SeriesName;
use isobench_model::tune::{CAUTIOUS, FASTEST, Measurements, Target};

use super::curve::VrateSpan;

pub const DEFAULT_PERCENTILE: Percentile = Percentile::P99;
pub const DEFAULT_SCALE_MIN: f64 = 0.01;
pub const DEFAULT_SCALE_MAX: f64 = 1.0;
pub const QUARTERS: [(&str, (f64, f64)); 4] =
    [("q1", (0.75, 1.0)), ("q2", (0.5, 0.75)), ("q3", (0.25, 0.5)), ("q4", (0.0, 0.25))];

/// What to collect and what to solve for.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// The vrates that a solution may have.
    pub window: VrateSpan,
    pub extra_series: Vec<SeriesName>,
    pub list: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: String,
    pub target: Target,
}

impl Default for Rules {
    fn default() -> Self {
        let window = VrateSpan { low: 100.0 * DEFAULT_SCALE_MIN, high: 100.0 * DEFAULT_SCALE_MAX };
        Self { window, extra_series: Vec::new(), list: default_rules() }
    }
}

impl Rules {
    /// The first series that this asks for beyond the default ones, and that `measured` lacks.
    pub fn lacking_series(&self, measured: &Measurements) -> Option<SeriesName> {
        let is_special = |name: &SeriesName| SeriesName::defaults().all(|default| default != *name);
        self.series().filter(is_special).find(|name| !measured.samples.contains_key(name))
    }

    /// The default series, those asked for and those that the rules need. Some may repeat.
    pub(super) fn series(&self) -> impl Iterator<Item = SeriesName> {
        let needed = self.list.iter().flat_map(|rule| latency_series(&rule.target));
        SeriesName::defaults().chain(self.extra_series.iter().copied()).chain(needed)
    }
}

/// The series from which a rule takes its latency targets.
pub fn latency_series(target: &Target) -> Vec<SeriesName> {
    match target {
        Target::VrateRange(_, (read, write)) => Direction::BOTH
            .into_iter()
            .zip([*read, *write])
            .filter_map(|(direction, percentile)| Some(SeriesName::Latency(direction, percentile?, Mean)))
            .collect(),
        Target::LatRange(name, _) => vec![*name],
        _ => Vec::new(),
    }
}

pub fn default_rules() -> Vec<Rule> {
    let naive = (
        "naive".to_owned(),
        Target::VrateRange((75.0, 100.0), (Some(DEFAULT_PERCENTILE), Some(DEFAULT_PERCENTILE))),
    );
    let protecting = [Target::AMOFMaxVrate, Target::IsolatedBandwidth, Target::AMOFDeltaMin]
        .into_iter()
        .filter_map(|target| Some((default_name(&target)?.to_owned(), target)));
    let reads = SeriesName::Latency(Direction::Read, DEFAULT_PERCENTILE, Mean);
    let quarters = QUARTERS.map(|(quarter, shares)| {
        (format!("rlat-{DEFAULT_PERCENTILE}-{quarter}"), Target::LatRange(reads, shares))
    });
    [naive]
        .into_iter()
        .chain(protecting)
        .chain(quarters)
        .map(|(name, target)| Rule { name, target })
        .collect()
}

pub fn default_name(target: &Target) -> Option<&'static str> {
    match target {
        Target::AMOFMaxVrate => Some("bandwidth"),
        Target::IsolatedBandwidth => Some(FASTEST),
        Target::AMOFDeltaMin => Some(CAUTIOUS),
        _ => None,
    }
}
