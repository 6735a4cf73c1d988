//! Makes one solved job of a group's runs.

use std::collections::{BTreeMap, BTreeSet};

use isobench_model::annex::Annex;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::records::{Fate, Pool, TuneRecord, Verdict};
use isobench_model::search::{ScaleTrial, Search};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Sysinfo;
use isobench_model::tune::{Point, Series, TuneResult};
use isobench_model::units::Span;
use isobench_model::verification::Verification;

use super::MergeError;
use super::group::Group;
use super::models::{self, Ratios};
use super::run::Run;
use crate::tune::{self, Fit, TuneRequest};

/// The job and a verdict on each of its runs; `None` if the group has no run left. What cannot be
/// pooled, such as the kernel version, comes from the latest run.
pub fn combine(group: &Group, fit: Fit) -> Result<Option<(Job, Vec<Verdict>)>, MergeError> {
    let runs = &group.runs;
    let Some(latest) = runs.last() else { return Ok(None) };
    let base_model = models::median(&runs.iter().map(|run| run.result.base_model).collect::<Vec<_>>());
    let mut failures = Vec::new();
    let mut search =
        latest.result.search.clone().map(|search| Search { trials: Vec::new(), runs: 0, ..search });
    let (mut data, mut pool, mut verdicts) = (BTreeMap::<String, Series>::new(), pool_of(runs), Vec::new());
    for run in runs {
        let ratios = Ratios::of(run.result.base_model, base_model);
        let factor = ratios.geometric_mean();
        for (name, series) in &run.result.data {
            let rescaled = series.samples().into_iter().map(|point| Point { x: point.x * factor, ..point });
            data.entry(name.clone()).or_default().data.extend(rescaled);
        }
        if let Some((pooled, own)) = search.as_mut().zip(run.result.search.as_ref()) {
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
        let reason =
            format!("{} points, vrates times {factor:.3} to suit the median model", run.result.points());
        verdicts
            .push(Verdict { vrate_factor: Some(factor), ..Verdict::new(&run.source, Fate::Kept, reason) });
    }

    let mut sysinfo = sysinfo_of(runs, latest, &pool);
    sysinfo.iocost.model.values = base_model;
    let mut result = TuneResult {
        base_model,
        base_qos: latest.result.base_qos,
        mem_profile: latest.result.mem_profile,
        isol_pct: latest.result.isol_pct.clone(),
        isol_thr: latest.result.isol_thr,
        data,
        ladder: latest.result.ladder,
        adaptive: runs.iter().all(|run| run.result.adaptive),
        search,
        pool: Some(pool),
        verifications: failures,
        ..TuneResult::default()
    };
    tune::solve(&TuneRequest::default().with_fit(fit), &mut result)?;
    // They kept the solver below what failed, but no kernel saw their rescaled parameters.
    result.verifications.clear();

    let start = runs.iter().map(|run| run.period.0).fold(latest.period.0, Ord::min);
    let spec = JobSpec { id: group.key.id.clone(), ..JobSpec::new(Kind::IocostTune) };
    let record = TuneRecord { isobench: annex_of(runs), ..latest.record.clone() };
    let mut job = Job::new(spec, Span(start, latest.period.1), &sysinfo, &record)?;
    job.set_result(&result)?;
    Ok(Some((job, verdicts)))
}

/// Those of the run's own model that no later verification has overruled.
fn standing_failures(run: &Run) -> impl Iterator<Item = &Verification> {
    let all = &run.result.verifications;
    let stands = |(place, tried): &(usize, &Verification)| {
        !tried.passed()
            && tried.params.model == run.result.base_model.scaled(tried.scale_factor)
            && all[place + 1..].iter().all(|later| later.params != tried.params)
    };
    all.iter().enumerate().filter(stands).map(|(_, tried)| tried)
}

fn pool_of(runs: &[Run]) -> Pool {
    let (mut firmwares, mut warnings) = (BTreeSet::new(), Vec::new());
    for run in runs {
        match &run.result.pool {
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

fn sysinfo_of(runs: &[Run], latest: &Run, pool: &Pool) -> Sysinfo {
    let mut sysinfo = latest.sysinfo.clone();
    sysinfo.sysreqs_missed = runs.iter().flat_map(|run| run.sysinfo.sysreqs_missed.clone()).collect();
    if let (Some(system), [_, _, ..]) = (&mut sysinfo.sysreqs_report, &pool.firmwares[..]) {
        system.scr_dev_fwrev = pool.firmwares.join(",");
        system.scr_dev_udev.iter_mut().for_each(|udev| udev.firmware = pool.firmwares.join(","));
    }
    sysinfo
}

/// Only if isobench measured every run.
fn annex_of(runs: &[Run]) -> Option<Annex> {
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
