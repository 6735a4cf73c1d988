//! The probes of a sweep and the searches of a `protection` job, each with its result.

use isobench_model::dist::LatencyTable;
use isobench_model::percentile::Percentile::P100;
use isobench_model::percentile::Statistic::{At, Mean};
use isobench_model::percentile::{Criterion, Percentile, Statistic};
use isobench_model::records::{
    HogResult, HogTuneRecord, ProtectionRecord, ProtectionResult, QosRecord, QosResult, QosRun, QosRunResult,
    ScenarioRecord, ScenarioResult,
};
use isobench_model::units::Seconds;

#[derive(Clone, Copy)]
pub struct ProbeView<'a> {
    pub run: &'a QosRun,
    pub result: &'a QosRunResult,
}

impl<'a> ProbeView<'a> {
    /// The probes in the sweep's order, with `None` where one was skipped or failed.
    pub fn all(record: &'a QosRecord, result: &'a QosResult) -> Vec<Option<Self>> {
        let probe = |(run, result): (&'a Option<_>, &'a Option<_>)| {
            Some(Self { run: run.as_ref()?, result: result.as_ref()? })
        };
        record.runs.iter().zip(&result.runs).map(probe).collect()
    }

    pub fn tuning(self) -> Option<FootprintSearchView<'a>> {
        tunings(&self.run.prot, &self.result.prot).next()
    }

    /// The isolation at `percentile`, the mean latency impact and the work conservation of the probe's last run.
    pub fn shares(self, percentile: Percentile) -> [Option<f64>; 3] {
        let hog = self.final_run();
        [
            hog.and_then(|hog| hog.isol.get(percentile)),
            hog.map(|hog| hog.lat_imp.mean()),
            hog.map(|hog| hog.work_csv),
        ]
    }

    /// The last run beside the hog.
    pub fn final_run(self) -> Option<&'a HogResult> {
        self.tuning()?.final_run
    }
}

/// The percentile of isolation that the probes were judged by.
pub fn isol_pct(probes: &[Option<ProbeView<'_>>]) -> Percentile {
    let first = probes.iter().flatten().find_map(|probe| probe.tuning());
    first.map_or(Criterion::default().percentile, |tuning| tuning.record.isol_pct)
}

/// A `mem-hog-tune` scenario.
pub struct FootprintSearchView<'a> {
    pub record: &'a HogTuneRecord,
    pub final_run: Option<&'a HogResult>,
}

pub fn tunings<'a>(
    record: &'a ProtectionRecord,
    result: &'a ProtectionResult,
) -> impl Iterator<Item = FootprintSearchView<'a>> {
    record.scenarios.iter().zip(&result.scenarios).filter_map(|pair| match pair {
        (ScenarioRecord::MemHogTune(record), ScenarioResult::MemHogTune(result)) => {
            Some(FootprintSearchView { record, final_run: result.final_run.as_ref() })
        }
        _ => None,
    })
}

/// The mean, deviation and maximum over time of one latency percentile.
pub fn spread(table: &LatencyTable, percentile: Percentile) -> [Seconds; 3] {
    [Mean, Statistic::Stdev, At(P100)].map(|key| Seconds(table.get(percentile, key).unwrap_or(0.0)))
}
