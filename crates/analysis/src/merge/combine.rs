//! Makes one solved job of a group's runs.

use std::collections::{BTreeMap, BTreeSet};

use isobench_model::annex::Annex;
use isobench_model::iocost::IocostParams;
use isobench_model::job::{Job, JobData};
use isobench_model::records::{Fate, Pool, TuneRecord, Verdict};
use isobench_model::search::{ScaleTrial, Search};
use isobench_model::series::{Point, SeriesName, sorted};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Sysinfo;
use isobench_model::tune::{Measurements, TuneResult};
use isobench_model::units::Span;
use isobench_model::verification::Verification;

use super::group::Group;
use super::models::{self, Ratios};
use super::run::TunedRun;
use crate::tune::{Rules, Solve, SolveError};

/// The job and a verdict on each of its runs; `None` if the group has no run left. What cannot be
/// pooled, such as the kernel version, comes from the latest run.
pub fn combine(group: &Group, solve: Solve) -> Result<Option<(Job, Vec<Verdict>)>, SolveError> {
    let runs = &group.runs;
    let Some(latest) = runs.last() else { return Ok(None) };
    let base_model =
        models::median(&runs.iter().map(|run| run.result.measured.base.model).collect::<Vec<_>>());
    let mut failures = Vec::new();
    let mut search =
        latest.result.measured.search.clone().map(|search| Search { trials: Vec::new(), runs: 0, ..search });
    let (mut samples, mut pool, mut verdicts) =
        (BTreeMap::<SeriesName, Vec<Point>>::new(), pool_of(runs), Vec::new());
    for run in runs {
        let ratios = Ratios::of(run.result.measured.base.model, base_model);
        let factor = ratios.geometric_mean();
        for (name, own) in &run.result.measured.samples {
            samples
                .entry(*name)
                .or_default()
                .extend(own.iter().map(|point| Point { x: point.x * factor, ..*point }));
        }
        if let Some((pooled, own)) = search.as_mut().zip(run.result.measured.search.as_ref()) {
            let rescaled = |trial: &ScaleTrial| ScaleTrial {
                vrate: trial.vrate.map(|vrate| vrate * factor),
                ..trial.clone()
            };
            pooled.trials.extend(own.trials.iter().map(rescaled));
            pooled.runs = pooled.runs.saturating_add(own.runs);
        }
        pool.warnings.extend(ratios.disagreement().map(|extremes| {
            format!(
                "the base model of {} ranges {extremes}, so its vrates rescale poorly; measure the drive again",
                run.source.file
            )
        }));
        for failed in standing_failures(run) {
            let scale_factor = failed.scale_factor * factor;
            pool.warnings.push(format!(
                "{} failed verification on {} at {:.1}% of the merged model; verify the merged solution",
                run.source.file,
                failed.failures().join(" and "),
                100.0 * scale_factor
            ));
            let params = IocostParams { model: base_model.scaled(scale_factor), ..failed.params };
            failures.push(Verification { scale_factor, params, ..failed.clone() });
        }
        let reason = format!(
            "{} points, vrates times {factor:.3} to suit the median model",
            run.result.measured.points()
        );
        verdicts
            .push(Verdict { vrate_factor: Some(factor), ..Verdict::new(&run.source, Fate::Kept, reason) });
    }

    let mut sysinfo = sysinfo_of(runs, latest, &pool);
    sysinfo.iocost.model.values = base_model;
    let measured = Measurements {
        base: IocostParams { model: base_model, ..latest.result.measured.base },
        samples: samples.into_iter().map(|(name, pooled)| (name, sorted(pooled))).collect(),
        adaptive: runs.iter().all(|run| run.result.measured.adaptive),
        search,
        pool: Some(pool),
        ..latest.result.measured
    };
    // The failures keep the solver below them. They are not stored: no kernel saw their rescaled parameters.
    let result = TuneResult { solved: solve(&measured, &failures, &Rules::default())?, ..measured.into() };

    let start = runs.iter().map(|run| run.period.0).fold(latest.period.0, Ord::min);
    let spec = JobSpec { id: group.key.id.clone(), ..JobSpec::new(Kind::IocostTune) };
    let record = TuneRecord { annex: annex_of(runs), ..latest.record.clone() };
    let job =
        Job { spec, period: Span(start, latest.period.1), sysinfo, data: JobData::Tune(record, result) };
    Ok(Some((job, verdicts)))
}

/// Those of the run's own model that no later verification has overruled.
fn standing_failures(run: &TunedRun) -> impl Iterator<Item = &Verification> {
    let all = &run.result.verifications;
    let stands = |(place, tried): &(usize, &Verification)| {
        !tried.passed()
            && tried.params.model == run.result.measured.base.model.scaled(tried.scale_factor)
            && all[place + 1..].iter().all(|later| later.params != tried.params)
    };
    all.iter().enumerate().filter(stands).map(|(_, tried)| tried)
}

fn pool_of(runs: &[TunedRun]) -> Pool {
    let (mut firmwares, mut warnings) = (BTreeSet::new(), Vec::new());
    for run in runs {
        match &run.result.measured.pool {
            Some(earlier) => {
                firmwares.extend(earlier.firmwares.iter().cloned());
                warnings.extend(earlier.warnings.iter().cloned());
            }
            None => drop(firmwares.insert(run.drive.firmware().to_owned())),
        }
    }
    let digests = runs.iter().flat_map(|run| run.digests.iter().cloned());
    Pool { runs: digests.collect(), firmwares: firmwares.into_iter().collect(), warnings }
}

fn sysinfo_of(runs: &[TunedRun], latest: &TunedRun, pool: &Pool) -> Sysinfo {
    let mut sysinfo = latest.sysinfo.clone();
    sysinfo.sysreqs_missed = runs.iter().flat_map(|run| run.sysinfo.sysreqs_missed.clone()).collect();
    if let (Some(system), [_, _, ..]) = (&mut sysinfo.sysreqs_report, &pool.firmwares[..]) {
        system.scr_dev_fwrev = pool.firmwares.join(",");
        system.scr_dev_udev.iter_mut().for_each(|udev| udev.firmware = pool.firmwares.join(","));
    }
    sysinfo
}

/// Only if isobench measured every run.
fn annex_of(runs: &[TunedRun]) -> Option<Annex> {
    let mut annex = Annex::new(runs.last()?.annex.as_ref()?.origin.clone());
    for run in runs {
        for warning in &run.annex.as_ref()?.warnings {
            if !annex.warnings.contains(warning) {
                annex.warnings.push(warning.clone());
            }
        }
    }
    Some(annex)
}
