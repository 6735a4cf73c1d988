//! The robust solver: posteriors over curves, and so an interval for every solution.

mod choose;
mod failure;
mod gap;
mod posterior;
mod probes;
mod protection;
mod ramp;
mod vrates;

use std::collections::BTreeMap;
use std::{panic, thread};

use isobench_model::series::{Point, Series, SeriesName};
use isobench_model::tune::Measurements;

pub use self::probes::step_at;
pub use self::protection::Posterior;
use self::ramp::{RampFit, Slope};
use super::Rules;
use super::curve::{Curve, VrateSpan};
use crate::stats::median;

/// The drawn aMOF-delta curve has this many pieces after its knee.
const RAMP_PIECES: usize = 6;

pub struct Robust {
    posterior: Posterior,
    fits: BTreeMap<SeriesName, RampFit>,
}

impl Robust {
    pub fn new(rules: &Rules, measured: &Measurements) -> Self {
        let fit = |(name, samples): (&SeriesName, &Vec<Point>)| {
            let slope = match name {
                SeriesName::Amof | SeriesName::AmofDelta => return None,
                SeriesName::Isol | SeriesName::IsolAt(_) => Slope::Falling,
                SeriesName::WorkCsv => Slope::Any,
                SeriesName::Mof | SeriesName::LatImp | SeriesName::Missing | SeriesName::Latency(..) => {
                    Slope::Rising
                }
            };
            Some((*name, RampFit::of(samples, slope)?))
        };
        // The two halves take about as long, so they run side by side.
        let fit_all = || measured.samples.iter().filter_map(fit).collect();
        thread::scope(|scope| {
            let fitting = thread::Builder::new().spawn_scoped(scope, fit_all);
            let posterior = Posterior::new(rules, measured);
            let fits = match fitting {
                Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
                Err(_) => fit_all(),
            };
            Self { posterior, fits }
        })
    }

    /// Every series, with its curve. Outliers are marked, but were only
    /// weighted down.
    pub fn series(&self, measured: &Measurements) -> BTreeMap<SeriesName, Series> {
        let gap = self.gap_curve();
        let refit = |(name, samples): (&SeriesName, &Vec<Point>)| {
            let fit = self.fits.get(name);
            let curve = match name {
                SeriesName::AmofDelta => gap.clone(),
                SeriesName::Amof => gap.as_ref().and_then(|gap| self.amof_curve(gap)),
                _ => fit.map(|fit| fit.curve.clone()),
            };
            let (outliers, data) =
                samples.iter().copied().partition(|sample| fit.is_some_and(|fit| fit.is_outlier(sample)));
            (*name, Curve::series(curve, data, outliers))
        };
        measured.samples.iter().map(refit).collect()
    }

    fn fit(&self, name: SeriesName) -> Option<&RampFit> {
        self.fits.get(&name)
    }

    /// Over the probes that passed: level up to the likely knee, then the posterior's median.
    fn gap_curve(&self) -> Option<Curve> {
        let (passing, cases) = (self.posterior.probes.passing(), &self.posterior.cases);
        let range = VrateSpan { low: *passing.first()?, high: *passing.last()? };
        let knee = range.hold(vrates::Vrates::new(cases.iter().map(|case| case.gap.knee)).estimate());
        let height = |x: f64| median(cases.iter().map(|case| case.gap.at(x)));
        let level = [range.low, knee].map(|x| Point { x, y: height(range.low) });
        let ramp = (0..RAMP_PIECES)
            .rev()
            .map(|left| range.high - (range.high - knee) * left as f64 / RAMP_PIECES as f64);
        let mut vertices: Vec<Point> =
            level.into_iter().chain(ramp.map(|x| Point { x, y: height(x) })).collect();
        vertices.dedup_by_key(|vertex| vertex.x);
        Curve::new(vertices)
    }

    fn amof_curve(&self, gap: &Curve) -> Option<Curve> {
        let mof = self.fit(SeriesName::Mof)?.curve.clipped(gap.range())?;
        let mut vrates: Vec<f64> =
            gap.vertices().iter().chain(mof.vertices()).map(|vertex| vertex.x).collect();
        vrates.sort_by(f64::total_cmp);
        vrates.dedup();
        Curve::new(vrates.into_iter().map(|x| Point { x, y: (mof.at(x) - gap.at(x)).max(0.0) }).collect())
    }
}
