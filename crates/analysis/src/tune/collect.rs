//! Turns the probes or the trials of an `iocost-qos` job into series.

use isobench_model::baseline::ModelCheck;
use isobench_model::extension::Extension;
use isobench_model::iocost::Model;
use isobench_model::job::Job;
use isobench_model::percentile::Statistic::Mean;
use isobench_model::percentile::{Criterion, Percentile};
use isobench_model::records::{
    HogResult, HogTuneRecord, QosRecord, QosResult, QosRun, QosRunResult, ScenarioRecord, ScenarioResult,
};
use isobench_model::search::{ScaleTrial, Search};
use isobench_model::series::{Point, SeriesName, sorted};
use isobench_model::tune::{Ladder, Measurements, OffProbe};

use super::Rules;
use crate::study::{Timeline, io_latency};

/// The samples of every series that `rules` need.
pub fn collect(rules: &Rules, record: &QosRecord, result: &QosResult) -> Measurements {
    let probes =
        record.runs.iter().zip(&result.runs).filter_map(|(run, outcome)| run.as_ref().zip(outcome.as_ref()));
    let mut collected = collect_probes(rules, record, probes);
    if let Some(extension @ Extension { search: Some(search), .. }) = &record.extension {
        collect_trials(rules, search, &Timeline::new(&extension.samples), &mut collected);
    }
    collected
}

/// Latencies are those of the service alone, as a probe's are.
fn collect_trials(rules: &Rules, search: &Search, timeline: &Timeline<'_>, into: &mut Measurements) {
    let latencies = |trial: &ScaleTrial| trial.baseline.map(|span| io_latency(&timeline.within(&[span])));
    let trials: Vec<_> =
        search.scaled().map(|(vrate, trial)| (vrate, trial.isol, latencies(trial))).collect();
    for name in rules.series() {
        let points = trials.iter().filter_map(|(vrate, isol, latencies)| {
            let y = match name {
                SeriesName::Isol => *isol,
                SeriesName::Latency(direction, each, over) => {
                    latencies.as_ref()?.get(direction).get(each, over)
                }
                _ => None,
            };
            Some(Point { x: *vrate, y: y? })
        });
        into.samples.insert(name, sorted(points));
    }
    (into.search, into.adaptive, into.ladder) = (Some(search.clone()), false, None);
}

/// Collects the series from these probes rather than from the record's own.
pub fn collect_probes<'a>(
    rules: &Rules,
    record: &QosRecord,
    probes: impl Iterator<Item = (&'a QosRun, &'a QosRunResult)> + Clone,
) -> Measurements {
    let criterion =
        probes.clone().find_map(|(run, _)| hog_tuning(run)).map(HogTuneRecord::criterion).unwrap_or_default();
    let off = probes.clone().find(|(run, _)| run.ovr.off).map(|(_, outcome)| off_probe(outcome, criterion));
    let probes: Vec<(f64, &QosRunResult)> =
        probes.filter_map(|(run, outcome)| Some((run.ovr.pinned_vrate()?, outcome))).collect();
    let series = |name: SeriesName| {
        let point = |&(x, probe): &(f64, _)| Some(Point { x, y: value(name, probe, criterion.percentile)? });
        (name, sorted(probes.iter().filter_map(point)))
    };
    let ladder = record.extension.as_ref().map(|extension| Ladder::of(&extension.origin.profile));
    Measurements {
        base: record.base(),
        mem_profile: record.mem_profile,
        samples: rules.series().map(series).collect(),
        criterion,
        ladder: ladder.filter(|ladder| *ladder != Ladder::default()),
        adaptive: record.extension.as_ref().is_some_and(|extension| extension.adaptive.is_some()),
        search: None,
        pool: None,
        off,
        model_checks: Vec::new(),
    }
}

pub fn off_probe(probe: &QosRunResult, criterion: Criterion) -> OffProbe {
    let isol = value(SeriesName::Isol, probe, criterion.percentile);
    OffProbe { amof: probe.adjusted_mem_offload_factor, isol }
}

/// The model checks of the job that measured `base`, if it is among `jobs`.
pub fn model_checks(jobs: &[Job], base: Model) -> Vec<ModelCheck> {
    let records = jobs.iter().filter_map(Job::model_record).filter(|record| record.model == base);
    let baseline = records.filter_map(|record| record.extension.as_ref()?.baseline.as_ref()).next_back();
    baseline.map(|baseline| baseline.checks.clone()).unwrap_or_default()
}

/// Adds to `tuned` the series of `rules` that it lacks, if this is the sweep that it came from.
pub fn collect_lacking(rules: &Rules, record: &QosRecord, result: &QosResult, tuned: &mut Measurements) {
    let fresh = collect(rules, record, result);
    // resctl-bench may change a number's last digit when it rewrites a file.
    let mofs = |measured: &Measurements| {
        measured
            .samples_of(SeriesName::Mof)
            .iter()
            .map(|point| (point.x as f32, point.y as f32))
            .collect::<Vec<_>>()
    };
    if fresh.base.model == tuned.base.model && fresh.search == tuned.search && mofs(&fresh) == mofs(tuned) {
        for (name, series) in fresh.samples {
            tuned.samples.entry(name).or_insert(series);
        }
    }
}

fn hog_tuning(run: &QosRun) -> Option<&HogTuneRecord> {
    run.prot.scenarios.iter().find_map(ScenarioRecord::tuning)
}

fn final_run(probe: &QosRunResult) -> Option<&HogResult> {
    probe.prot.scenarios.iter().find_map(|scenario| match scenario {
        ScenarioResult::MemHogTune(tuning) => tuning.final_run.as_ref(),
        ScenarioResult::MemHog(_) => None,
    })
}

fn value(name: SeriesName, probe: &QosRunResult, isol_pct: Percentile) -> Option<f64> {
    let hog = final_run(probe);
    match name {
        SeriesName::Mof => Some(probe.stor.mem_offload_factor),
        SeriesName::Amof => probe.adjusted_mem_offload_factor,
        SeriesName::AmofDelta => probe.adjusted_mem_offload_delta,
        SeriesName::Isol => hog?.isol.get(isol_pct),
        SeriesName::IsolAt(Mean) => Some(hog.map_or(0.0, |hog| hog.isol.mean())),
        SeriesName::IsolAt(percentile) => hog?.isol.get(percentile),
        SeriesName::LatImp => hog?.lat_imp.get(Mean),
        SeriesName::WorkCsv => Some(hog?.work_csv),
        SeriesName::Missing => Some(probe.nr_reports.missing_share()),
        SeriesName::Latency(direction, each, over) => probe.stor.iolat.get(direction).get(each, over),
    }
}
