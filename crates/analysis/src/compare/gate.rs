//! What a user asks of a comparison, and its three outcomes.

use std::str::FromStr;

use isobench_model::parse::{self, BadValue};

use super::{Metric, Quantity};

/// Verdicts sort from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Regression,
}

#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// The figures to compare, as [`Metric::is_named`] takes them. An empty list means all.
    pub figures: Vec<String>,
    /// A tolerance that names its figures goes before one that does not, and a later one before an earlier.
    pub tolerances: Vec<Tolerance>,
}

/// A tolerance is written `10%`, or `FIGURE=10%`.
#[derive(Clone, Debug)]
pub struct Tolerance {
    pub figures: Option<String>,
    share: f64,
}

impl FromStr for Tolerance {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (figures, share) =
            text.rsplit_once('=').map_or((None, text), |(name, share)| (Some(name), share));
        // A bare 10 may be meant as 10%.
        let share = parse::fraction(share.trim()).ok().filter(|value| *value < 1.0 || share.contains('%'));
        let share = share.ok_or_else(|| BadValue::new(text, "a tolerance such as 10% or model.wbps=25%"))?;
        Ok(Self { figures: figures.map(str::to_owned), share })
    }
}

impl Metric {
    /// A metric answers to its key, or to whole parts of it: `model`, `rbps` and `model.rbps` all name `model.rbps`.
    pub fn is_named(&self, name: &str) -> bool {
        let parts = |key: &str| format!(".{}.", key.trim().to_lowercase().replace('[', ".").replace(']', ""));
        parts(&self.key).contains(&parts(name))
    }
}

impl Gate {
    pub(super) fn takes(&self, metric: &Metric) -> bool {
        self.figures.is_empty() || self.figures.iter().any(|name| metric.is_named(name))
    }

    pub(super) fn tolerance_of(&self, metric: &Metric) -> Option<f64> {
        let fits = |each: &&Tolerance| each.figures.as_ref().is_none_or(|name| metric.is_named(name));
        let chosen = self.tolerances.iter().filter(fits).max_by_key(|each| each.figures.is_some());
        chosen.filter(|_| metric.quantity != Quantity::YesNo).map(|each| each.share)
    }

    /// Every figure name that the gate mentions.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.figures.iter().chain(self.tolerances.iter().flat_map(|each| &each.figures))
    }
}
