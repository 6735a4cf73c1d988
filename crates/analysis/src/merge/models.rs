//! Compares the base models of several runs. A vrate is a share of its own run's model.

use isobench_model::extension::Provenance;
use isobench_model::iocost::Model;

use crate::stats;

/// Two runs cannot say which of them is odd.
const MIN_FOR_OUTLIERS: usize = 3;
/// An outlier lies this many robust deviations from the median, on a log scale...
const OUTLIER_DEVIATIONS: f64 = 3.5;
/// ...and this factor from it, so that a tight cluster does not make every other run odd. One value
/// gets more room than the whole: write bandwidth moves by half between runs of one public drive.
const OUTLIER_FACTOR_OVERALL: f64 = 1.5;
const OUTLIER_FACTOR_OF_ONE_VALUE: f64 = 2.5;
/// The factor from the median absolute deviation to the standard deviation of a normal distribution.
const MAD_TO_DEVIATION: f64 = 1.4826;
/// One factor fits a run poorly if its highest ratio is more than this many times its lowest.
const WIDE_DISAGREEMENT: f64 = 1.3;

pub fn median(models: &[Model]) -> Model {
    let of = |index: usize| stats::median(models.iter().map(|model| model.values()[index] as f64));
    Model::from_values(std::array::from_fn(|index| of(index).round() as u64))
}

/// Each value of one model over that of another.
pub struct Ratios([f64; 6]);

impl Ratios {
    pub fn of(model: Model, to: Model) -> Self {
        Self(model.ratios(to))
    }

    /// The extremes in words, if they are far apart.
    pub fn disagreement(&self) -> Option<String> {
        let mut named: Vec<_> = self.0.into_iter().zip(Model::NAMES).collect();
        named.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((low, lowest), (high, highest)) = (named[0], named[5]);
        (high / low > WIDE_DISAGREEMENT)
            .then(|| format!("from {low:.2} times the median ({lowest}) to {high:.2} times ({highest})"))
    }
}

/// How `model` is too far from `other` for the two to be of one drive, if it is. A virtual disk's caps
/// repeat closely, and its name says nothing, so it gets less room.
pub fn gap(model: Model, other: Model, provenance: Provenance) -> Option<String> {
    let [overall, of_one_value] = match provenance {
        Provenance::Virtual => [WIDE_DISAGREEMENT; 2],
        _ => [OUTLIER_FACTOR_OVERALL, OUTLIER_FACTOR_OF_ONE_VALUE],
    };
    let values =
        Model::NAMES.into_iter().zip(model.ratios(other)).map(|(name, ratio)| (name, ratio, of_one_value));
    let mut all = [("speed", model.speed_over(other), overall)].into_iter().chain(values);
    let (name, ratio, _) = all.find(|(_, ratio, most)| !(most.recip()..=*most).contains(ratio))?;
    Some(format!("its {name} is {ratio:.2} times theirs"))
}

/// Why each model is an outlier, if it is one. Slow and fast count alike.
pub fn outliers(models: &[Model]) -> Vec<Option<String>> {
    let mut reasons = vec![None; models.len()];
    if models.len() < MIN_FOR_OUTLIERS {
        return reasons;
    }
    let mut test = |name: &str, least_factor: f64, log_of: &dyn Fn(Model) -> f64| {
        let centre = stats::median(models.iter().map(|model| log_of(*model)));
        let offsets: Vec<f64> = models.iter().map(|model| log_of(*model) - centre).collect();
        let deviation = MAD_TO_DEVIATION * stats::median(offsets.iter().map(|offset| offset.abs()));
        for (reason, offset) in reasons.iter_mut().zip(offsets) {
            if offset.abs() > least_factor.ln().max(OUTLIER_DEVIATIONS * deviation) {
                let side = if offset < 0.0 { "slow" } else { "fast" };
                reason.get_or_insert(format!(
                    "a {side} outlier: its {name} is {:.2} times the median",
                    offset.exp()
                ));
            }
        }
    };
    let logs = |model: Model| model.values().map(|value| (value as f64).ln());
    test("model", OUTLIER_FACTOR_OVERALL, &|model| stats::mean(&logs(model)));
    for (index, name) in Model::NAMES.into_iter().enumerate() {
        test(name, OUTLIER_FACTOR_OF_ONE_VALUE, &|model| logs(model)[index]);
    }
    // Without a majority that agrees, there is nothing to be an outlier from.
    if 2 * reasons.iter().flatten().count() >= models.len() {
        reasons.fill(None);
    }
    reasons
}
