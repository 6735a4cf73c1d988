//! Makes one solved job of a group's runs.

use std::collections::{BTreeMap, BTreeSet};

use isobench_model::baseline::ModelCheck;
use isobench_model::extension::Extension;
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::job::{Job, JobData};
use isobench_model::records::{Fate, Pool, SourceFate, TuneRecord};
use isobench_model::search::{ScaleTrial, Search};
use isobench_model::series::{Point, SeriesName, sorted};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Sysinfo;
use isobench_model::tune::{Measurements, OffProbe, TuneResult};
use isobench_model::units::Span;
use isobench_model::verification::Verification;

use super::group::Group;
use super::models::{self, Ratios};
use super::run::TunedRun;
use crate::failures;
use crate::stats::median;
use crate::tune::{Rules, Solve, SolveError, round};

/// The job and a verdict on each of its runs; `None` if the group has no run left. What cannot be
/// pooled, such as the kernel version, comes from the latest run.
pub fn combine<'a>(
    group: &Group,
    verifications: impl Iterator<Item = &'a Verification>,
    solve: Solve,
) -> Result<Option<(Job, Vec<SourceFate>)>, SolveError> {
    let runs = &group.runs;
    let Some(latest) = runs.last() else { return Ok(None) };
    let base_model =
        models::median(&runs.iter().map(|run| run.result.measured.base.model).collect::<Vec<_>>());
    let mut search = latest.result.measured.search.as_ref().map(|search| Search {
        runs: 0,
        read_vrate: read_vrate(runs, base_model),
        write_ceiling: runs.iter().filter_map(|run| write_ceiling(run, base_model)).reduce(f64::min),
        ..Search::new(search.memory, search.floor, search.ceiling)
    });
    let (mut samples, mut pool, mut verdicts) =
        (BTreeMap::<SeriesName, Vec<Point>>::new(), pool_of(runs), Vec::new());
    for run in runs {
        let ratios = Ratios::of(run.result.measured.base.model, base_model);
        let factor = run.model().speed_over(base_model);
        for (name, points) in &run.result.measured.samples {
            samples
                .entry(*name)
                .or_default()
                .extend(points.iter().map(|point| Point { x: point.x * factor, ..*point }));
        }
        if let Some((pooled, run_search)) = search.as_mut().zip(run.result.measured.search.as_ref()) {
            let rescaled = |trial: &ScaleTrial| ScaleTrial {
                vrate: trial.vrate.map(|vrate| vrate * factor),
                ..trial.clone()
            };
            pooled.trials.extend(run_search.trials.iter().map(rescaled));
            pooled.latency_trials.extend(&run_search.latency_trials);
            pooled.runs = pooled.runs.saturating_add(run_search.runs);
        }
        pool.warnings.extend(ratios.disagreement().map(|extremes| {
            format!(
                "the base model of {} ranges {extremes}, so its scales convert poorly; measure the drive again",
                run.source.file
            )
        }));
        let reason = format!(
            "{} points, scales times {factor:.3} to suit the median model",
            run.result.measured.points()
        );
        verdicts.push(SourceFate {
            vrate_factor: Some(factor),
            ..SourceFate::new(&run.source, Fate::Kept, reason)
        });
    }

    let mut sysinfo = sysinfo_of(runs, latest, &pool);
    sysinfo.iocost.model.values = base_model;
    let measured = Measurements {
        base: IocostParams { model: base_model, ..latest.result.measured.base },
        samples: samples.into_iter().map(|(name, pooled)| (name, sorted(pooled))).collect(),
        adaptive: runs.iter().all(|run| run.result.measured.adaptive),
        search,
        pool: Some(pool),
        off: off_probe(runs),
        model_checks: model_checks(runs, base_model),
        ..latest.result.measured
    };
    let verifications = failures::gather(verifications, base_model);
    let result = TuneResult {
        solved: solve(&measured, &verifications, &Rules::default())?,
        verifications,
        ..measured.into()
    };

    let start = runs.iter().map(|run| run.period.0).fold(latest.period.0, Ord::min);
    let spec = JobSpec { id: group.key.id.clone(), ..JobSpec::new(Kind::IocostTune) };
    let record = TuneRecord { extension: extension_in(runs), ..latest.record.clone() };
    let mut job =
        Job { spec, period: Span(start, latest.period.1), sysinfo, data: JobData::Tune(record, result) };
    job.mark_foreign_verifications();
    Ok(Some((job, verdicts)))
}

fn write_ceiling(run: &TunedRun, base: Model) -> Option<f64> {
    let found = run.result.measured.search.as_ref()?.write_ceiling?;
    Some(round(found * run.model().speeds_over(base).1))
}

/// The middle run's scale of reads as a share of `base`, or the lower of two in the middle. It is never over the highest that was tried.
fn read_vrate(runs: &[TunedRun], base: Model) -> Option<f64> {
    let found = |run: &TunedRun| run.result.measured.search.as_ref()?.read_vrate;
    let highest = runs.iter().filter_map(found).reduce(f64::max)?;
    let mut all: Vec<f64> =
        runs.iter().map(|run| found(run).unwrap_or(0.0) * run.model().speeds_over(base).0).collect();
    all.sort_by(f64::total_cmp);
    Some(round(all[(all.len() - 1) / 2].min(highest))).filter(|vrate| *vrate > 0.0)
}

/// The middle probe by what it protected, or the better of two in the middle.
fn off_probe(runs: &[TunedRun]) -> Option<OffProbe> {
    let mut probes: Vec<OffProbe> = runs.iter().filter_map(|run| run.result.measured.off).collect();
    let merit = |probe: &OffProbe| probe.amof.unwrap_or(probe.isol.unwrap_or(0.0) - 1.0);
    probes.sort_by(|a, b| merit(a).total_cmp(&merit(b)));
    probes.get(probes.len() / 2).copied()
}

/// The median of each load's ratios, against `base`.
fn model_checks(runs: &[TunedRun], base: Model) -> Vec<ModelCheck> {
    let mut ratios = BTreeMap::<&str, Vec<f64>>::new();
    for run in runs {
        for check in &run.result.measured.model_checks {
            ratios.entry(&check.load).or_default().push(check.ratio * run.model().speed_over(base));
        }
    }
    ratios
        .into_iter()
        .map(|(load, ratios)| ModelCheck { load: load.to_owned(), ratio: median(ratios) })
        .collect()
}

fn pool_of(runs: &[TunedRun]) -> Pool {
    let (mut firmwares, mut warnings, mut failures) = (BTreeSet::new(), Vec::new(), Vec::new());
    for run in runs {
        match &run.result.measured.pool {
            Some(earlier) => {
                firmwares.extend(earlier.firmwares.iter().cloned());
                warnings.extend(earlier.warnings.iter().cloned());
                failures.extend(earlier.failures.iter().cloned());
            }
            None => drop(firmwares.insert(run.drive.firmware().to_owned())),
        }
    }
    let digests = runs.iter().flat_map(|run| run.digests.iter().cloned());
    Pool { runs: digests.collect(), firmwares: firmwares.into_iter().collect(), warnings, failures }
}

fn sysinfo_of(runs: &[TunedRun], latest: &TunedRun, pool: &Pool) -> Sysinfo {
    let mut sysinfo = latest.sysinfo.clone();
    sysinfo.sysreqs_missed = runs.iter().flat_map(|run| run.sysinfo.sysreqs_missed.clone()).collect();
    if let (Some(system), [_, _, ..]) = (&mut sysinfo.sysreqs_report, &pool.firmwares[..]) {
        system.scr_dev_fwrev = pool.firmwares.join(",");
        system.scr_dev_udev.iter_mut().for_each(|udev| udev.firmware = pool.firmwares.join(","));
    }
    // One run of another size must not decide which disks the result fits.
    let mut sizes: Vec<_> = runs.iter().map(|run| run.drive.size).collect();
    sizes.sort();
    sysinfo.sysreqs_report.iter_mut().for_each(|system| system.scr_dev_size = sizes[(sizes.len() - 1) / 2]);
    sysinfo
}

/// A merge has an extension only if isobench measured every run.
fn extension_in(runs: &[TunedRun]) -> Option<Extension> {
    let mut extension = Extension::new(runs.last()?.extension.as_ref()?.origin.clone());
    for run in runs {
        for warning in &run.extension.as_ref()?.warnings {
            if !extension.warnings.contains(warning) {
                extension.warnings.push(warning.clone());
            }
        }
    }
    Some(extension)
}
