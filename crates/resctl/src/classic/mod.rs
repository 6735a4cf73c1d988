//! The classic solver, which gives resctl-bench's curves: a search over polylines, and two filters.

mod choose;
mod fit;
mod screen;

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use fit::Shape;
use isobench_analysis::tune::{
    Choice, Curve, Curves, Rules, SolveError, VrateSpan, apply_rules, check_samples,
};
use isobench_model::series::{Point, Series, SeriesName};
use isobench_model::tune::{Measurements, Solutions, Solver};
use isobench_model::verification::Verification;

/// A [`Solve`](isobench_analysis::tune::Solve) that gives resctl-bench's numbers.
pub fn solve(
    measured: &Measurements,
    verifications: &[Verification],
    rules: &Rules,
) -> Result<Solutions, SolveError> {
    if measured.search.is_some() {
        return Err(SolveError::ClassicSearch);
    }
    check_samples(rules, measured)?;
    let curves = Curves { measured, series: fit_all(measured), window: rules.window };
    let solved = apply_rules(curves, verifications, rules, |curves, target| {
        curves.check_enough_vrates(target)?;
        Ok(Choice { vrates: choose::vrates(curves, target)?, uncertainty: None })
    })?;
    Ok(Solutions { solver: Some(Solver::Classic), ..solved })
}

fn fit_all(measured: &Measurements) -> BTreeMap<SeriesName, Series> {
    let isol = fit::best(measured.samples_of(SeriesName::Isol), Shape::Falling);
    let cutoff = isol.and_then(|isol| isolation_cutoff(&isol, measured.criterion.threshold));
    let refit = |(name, samples): (&SeriesName, &Vec<Point>)| {
        let plain = |shape| Curve::series(fit::best(samples, shape), samples.clone(), Vec::new());
        let fitted = match name {
            SeriesName::Amof => fit_up_to(cutoff, samples, Shape::Peak),
            SeriesName::AmofDelta => fit_up_to(cutoff, samples, Shape::Rising),
            SeriesName::Latency(..) => fit_without_outliers(samples),
            SeriesName::Mof | SeriesName::LatImp | SeriesName::Missing => plain(Shape::Rising),
            SeriesName::Isol | SeriesName::IsolAt(_) => plain(Shape::Falling),
            SeriesName::WorkCsv => plain(Shape::Any),
        };
        (*name, fitted)
    };
    measured.samples.iter().map(refit).collect()
}

/// The vrate beyond which isolation is under the threshold.
///
/// A level curve gives none, and a plateau under the threshold is extrapolated past, so a solution
/// can still miss the threshold. The remarks say when one does.
fn isolation_cutoff(isol: &Curve, threshold: f64) -> Option<f64> {
    let (top, bottom) = (isol.last_maximum(), isol.first_minimum());
    let slope = (bottom.y - top.y) / (bottom.x - top.x);
    (slope < 0.0 && bottom.y < threshold).then(|| isol.range().hold(top.x + (threshold - top.y) / slope))
}

fn fit_up_to(cutoff: Option<f64>, samples: &[Point], shape: Shape) -> Series {
    let (kept, beyond): (Vec<Point>, _) =
        samples.iter().partition(|p| cutoff.is_none_or(|cutoff| p.x <= cutoff));
    let curve = fit::best(&kept, shape).map(|curve| match cutoff {
        Some(high) => {
            let window = VrateSpan { high, ..curve.range() };
            curve.extended(window)
        }
        None => curve,
    });
    Curve::series(curve, kept, beyond)
}

/// Drops samples once by Chauvenet's criterion on the squared residuals.
fn fit_without_outliers(samples: &[Point]) -> Series {
    let Some(first) = fit::best(samples, Shape::Rising) else {
        return Series::default();
    };
    let squared = |p: &Point| (p.y - first.at(p.x)).powi(2);
    let count = samples.len() as f64;
    let mean = samples.iter().map(squared).sum::<f64>() / count;
    let variance = samples.iter().map(|p| (squared(p) - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let upper_tail = |p: &Point| libm::erfc((squared(p) - mean) / variance.sqrt() / SQRT_2) / 2.0;
    let (outliers, kept): (Vec<Point>, Vec<Point>) =
        samples.iter().partition(|p| variance > 0.0 && count * upper_tail(p) < 0.5);
    let curve = fit::best(&kept, Shape::Rising).map(|curve| curve.extended(first.range()));
    Curve::series(curve, kept, outliers)
}
