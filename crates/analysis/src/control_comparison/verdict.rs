//! What a comparison's table comes to.

use isobench_model::control_comparison::{Configuration, ControlComparison};

use super::TOLERANCE;
use super::figures::{Figures, Standing, Table};
use super::schedule::{Next, next};

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "kebab-case")]
pub enum Conclusion {
    Unfinished,
    NothingNeeded,
    /// With CPU weights and memory protection, no IO control is needed.
    WeightsSuffice,
    /// This control leaves the neighbour most, of those within the target.
    #[display("winner")]
    Winner(Configuration),
    /// No control is within the target, but this one helps.
    #[display("nearest")]
    Nearest(Configuration),
    NoControlHelps,
    CouldNotTell,
}

impl Conclusion {
    pub fn of(comparison: &ControlComparison, table: &Table) -> Self {
        let (Next::End, Some(target), Some(none), Some(as_is)) =
            (next(comparison), table.target, table.get(Configuration::None), table.get(Configuration::AsIs))
        else {
            return Self::Unfinished;
        };
        let helpers: Vec<_> = table.controls().filter(|(_, figures)| figures.is_better_than(none)).collect();
        let cheapest = |fits: &dyn Fn(&Figures) -> bool| {
            let fitting = helpers.iter().filter(|(_, figures)| fits(figures));
            fitting
                .max_by(|(_, one), (_, other)| one.kept.value.total_cmp(&other.kept.value))
                .map(|(name, _)| *name)
        };
        let lowest = helpers.iter().map(|(_, figures)| figures.p99.value).fold(f64::INFINITY, f64::min);
        let may_help =
            |figures: &Figures| figures.is_within(target) || TOLERANCE * figures.p99.value < none.p99.value;
        if as_is.standing == Standing::Met || (none.standing == Standing::Met && as_is.is_within(target)) {
            Self::NothingNeeded
        } else if none.standing == Standing::Met {
            Self::WeightsSuffice
        } else if let Some(winner) = cheapest(&|figures| figures.is_within(target)) {
            Self::Winner(winner)
        } else if let Some(nearest) = cheapest(&|figures| figures.p99.value <= TOLERANCE * lowest) {
            Self::Nearest(nearest)
        } else if (none.keeps_up && none.p99.low <= target)
            || table.controls().any(|(_, figures)| may_help(figures))
        {
            Self::CouldNotTell
        } else {
            Self::NoControlHelps
        }
    }

    /// What `protect` deploys.
    pub fn choice(self) -> Option<Configuration> {
        match self {
            Self::Winner(control) | Self::Nearest(control) => Some(control),
            Self::WeightsSuffice => Some(Configuration::None),
            Self::Unfinished | Self::NothingNeeded | Self::NoControlHelps | Self::CouldNotTell => None,
        }
    }
}
