//! Turns the probes or the trials of an `iocost-qos` job into series.

use isobench_model::annex::Annex;
use isobench_model::records::{
    HogResult, HogTuneRecord, QosRecord, QosResult, QosRun, QosRunResult, ScenarioRecord, ScenarioResult,
};
use isobench_model::search::{ScaleTrial, Search};
use isobench_model::tune::{Ladder, Point, Series, TuneResult};

use super::TuneRequest;
use super::series::SeriesName;
use crate::study::{Timeline, io_latency};

/// The samples of every series that `request` needs, with no curves and no solutions yet.
pub fn collect(request: &TuneRequest, record: &QosRecord, result: &QosResult) -> TuneResult {
    let probes =
        record.runs.iter().zip(&result.runs).filter_map(|(run, outcome)| run.as_ref().zip(outcome.as_ref()));
    let mut collected = collect_probes(request, record, probes);
    if let Some(annex @ Annex { search: Some(search), .. }) = &record.isobench {
        collect_trials(request, search, &Timeline::new(&annex.samples), &mut collected);
    }
    collected
}

/// Latencies are those of the service alone, as a probe's are.
fn collect_trials(request: &TuneRequest, search: &Search, timeline: &Timeline<'_>, into: &mut TuneResult) {
    let latencies = |trial: &ScaleTrial| trial.baseline.map(|span| io_latency(&timeline.within(&[span])));
    let trials: Vec<_> =
        search.scaled().map(|(vrate, trial)| (vrate, trial.isol, latencies(trial))).collect();
    for name in request.series() {
        let points = trials.iter().filter_map(|(vrate, isol, latencies)| {
            let y = match name {
                SeriesName::Isol => *isol,
                SeriesName::Latency(direction, each, over) => {
                    latencies.as_ref()?.get(direction).get(each)?.get(over)
                }
                _ => None,
            };
            Some(Point { x: *vrate, y: y? })
        });
        let unsorted = Series { data: points.collect(), ..Series::default() };
        into.data.insert(name.to_string(), Series { data: unsorted.samples(), ..unsorted });
    }
    (into.search, into.adaptive, into.ladder) = (Some(search.clone()), false, None);
}

/// As [`collect`], from these probes rather than the record's own.
pub fn collect_probes<'a>(
    request: &TuneRequest,
    record: &QosRecord,
    probes: impl Iterator<Item = (&'a QosRun, &'a QosRunResult)> + Clone,
) -> TuneResult {
    let criteria = probes.clone().find_map(|(run, _)| hog_tuning(run));
    let isol_pct = criteria.map_or_else(HogTuneRecord::default_isol_pct, |tuning| tuning.isol_pct.clone());
    let probes: Vec<(f64, &QosRunResult)> =
        probes.filter_map(|(run, outcome)| Some((run.ovr.pinned_vrate()?, outcome))).collect();
    let series = |name: SeriesName| {
        let point = |&(x, probe): &(f64, _)| Some(Point { x, y: value(name, probe, &isol_pct)? });
        let unsorted = Series { data: probes.iter().filter_map(point).collect(), ..Series::default() };
        (name.to_string(), Series { data: unsorted.samples(), ..unsorted })
    };
    let ladder = record.isobench.as_ref().map(|annex| Ladder::of(&annex.origin.profile));
    TuneResult {
        base_model: record.base_model,
        base_qos: record.base_qos,
        mem_profile: record.mem_profile,
        data: request.series().map(series).collect(),
        isol_thr: criteria.map_or_else(HogTuneRecord::default_isol_thr, |tuning| tuning.isol_thr),
        isol_pct,
        ladder: ladder.filter(|ladder| *ladder != Ladder::default()),
        adaptive: record.isobench.as_ref().is_some_and(|annex| annex.adaptive.is_some()),
        ..TuneResult::default()
    }
}

/// Adds to `tuned` the series of `request` that it lacks, if this is the sweep that it came from.
pub fn collect_lacking(
    request: &TuneRequest,
    record: &QosRecord,
    result: &QosResult,
    tuned: &mut TuneResult,
) {
    let fresh = collect(request, record, result);
    let mofs = |result: &TuneResult| {
        let samples = result.data.get(&SeriesName::Mof.to_string()).map(Series::samples);
        // resctl-bench may change a number's last digit when it rewrites a file.
        samples.unwrap_or_default().iter().map(|point| (point.x as f32, point.y as f32)).collect::<Vec<_>>()
    };
    if fresh.base_model == tuned.base_model && fresh.search == tuned.search && mofs(&fresh) == mofs(tuned) {
        for (name, series) in fresh.data {
            tuned.data.entry(name).or_insert(series);
        }
    }
}

fn hog_tuning(run: &QosRun) -> Option<&HogTuneRecord> {
    run.prot.scenarios.iter().find_map(|scenario| match scenario {
        ScenarioRecord::MemHogTune(tuning) => Some(tuning),
        ScenarioRecord::MemHog(_) => None,
    })
}

fn final_run(probe: &QosRunResult) -> Option<&HogResult> {
    probe.prot.scenarios.iter().find_map(|scenario| match scenario {
        ScenarioResult::MemHogTune(tuning) => tuning.final_run.as_ref(),
        ScenarioResult::MemHog(_) => None,
    })
}

fn value(name: SeriesName, probe: &QosRunResult, isol_pct: &str) -> Option<f64> {
    let hog = final_run(probe);
    match name {
        SeriesName::Mof => Some(probe.stor.mem_offload_factor),
        SeriesName::Amof => probe.adjusted_mem_offload_factor,
        SeriesName::AmofDelta => probe.adjusted_mem_offload_delta,
        SeriesName::Isol => hog?.isol.get(isol_pct),
        SeriesName::IsolAt("mean") => Some(hog.map_or(0.0, |hog| hog.isol.mean())),
        SeriesName::IsolAt(percentile) => hog?.isol.get(percentile),
        SeriesName::LatImp => hog?.lat_imp.get("mean"),
        SeriesName::WorkCsv => Some(hog?.work_csv),
        SeriesName::Missing => Some(probe.nr_reports.missing_share()),
        SeriesName::Latency(direction, each, over) => probe.stor.iolat.get(direction).get(each)?.get(over),
    }
}
