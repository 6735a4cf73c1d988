//! The robust solver: posteriors over curves, and so an interval for every solution.

mod choose;
mod failure;
mod gap;
mod outlook;
mod posterior;
mod probes;
mod ramp;
mod vrates;

use std::collections::BTreeMap;
use std::{panic, thread};

use isobench_model::tune::{Point, Series, TuneResult};

pub use self::outlook::Outlook;
use self::probes::samples;
pub use self::probes::step_at;
use self::ramp::{RampFit, Slope};
use super::TuneRequest;
use super::curve::{Curve, Window};
use super::series::SeriesName;
use crate::stats::median;

/// The drawn aMOF-delta curve has this many pieces after its knee.
const RAMP_PIECES: usize = 6;

pub struct Robust {
    outlook: Outlook,
    fits: BTreeMap<String, RampFit>,
}

impl Robust {
    pub fn new(request: &TuneRequest, result: &TuneResult) -> Self {
        let fit = |key: &String| {
            let name = SeriesName::stored_as(key)?;
            let slope = match name {
                SeriesName::Amof | SeriesName::AmofDelta => return None,
                SeriesName::Isol | SeriesName::IsolAt(_) => Slope::Falling,
                SeriesName::WorkCsv => Slope::Any,
                SeriesName::Mof | SeriesName::LatImp | SeriesName::Missing | SeriesName::Latency(..) => {
                    Slope::Rising
                }
            };
            Some((key.clone(), RampFit::of(&samples(result, name), slope)?))
        };
        // Every `summary` solves, so the two halves run side by side.
        let fit_all = || result.data.keys().filter_map(fit).collect();
        thread::scope(|scope| {
            let fitting = thread::Builder::new().spawn_scoped(scope, fit_all);
            let outlook = Outlook::new(request, result);
            let fits = match fitting {
                Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
                Err(_) => fit_all(),
            };
            Self { outlook, fits }
        })
    }

    /// Every series that has a known name, with its curve. Outliers are marked, but were only
    /// weighted down.
    pub fn series(&self, result: &TuneResult) -> BTreeMap<String, Series> {
        let gap = self.gap_curve();
        let refit = |key: &String| {
            let name = SeriesName::stored_as(key)?;
            let fit = self.fits.get(key);
            let curve = match name {
                SeriesName::AmofDelta => gap.clone(),
                SeriesName::Amof => gap.as_ref().and_then(|gap| self.amof_curve(gap)),
                _ => fit.map(|fit| fit.curve.clone()),
            };
            let (outliers, data) = samples(result, name)
                .into_iter()
                .partition(|sample| fit.is_some_and(|fit| fit.is_outlier(sample)));
            Some((key.clone(), Curve::series(curve, data, outliers)))
        };
        result.data.keys().filter_map(refit).collect()
    }

    fn fit(&self, name: SeriesName) -> Option<&RampFit> {
        self.fits.get(&name.to_string())
    }

    /// Over the probes that passed: level up to the likely knee, then the posterior's median.
    fn gap_curve(&self) -> Option<Curve> {
        let (passing, cases) = (self.outlook.probes.passing(), &self.outlook.cases);
        let range = Window { low: *passing.first()?, high: *passing.last()? };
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
