//! `verify`: which solution may be tested on this machine, and by which profile.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use isobench_deploy::Candidate;
use isobench_host::{ProfileChoice, require_root};
use isobench_jobs::{FileStore, Request, job_to_verify};
use isobench_model::extension::Origin;
use isobench_model::imported::Form;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::profile::Profile;
use isobench_results::Opened;
use isobench_tui::warn;

use crate::approved::lock_and_recover;
use crate::jobs::{measure, measure_into};
use crate::request::Measuring;

pub struct Verified {
    /// The last job holds the verification.
    pub jobs: Vec<Job>,
    pub solution: String,
    /// Parameters of this form come with no result, so their verification is not stored.
    pub unstored: Option<Form>,
}

pub fn verify(path: &Path, request: &Measuring, name: Option<&str>, backs_off: bool) -> Result<Verified> {
    let failed = || format!("cannot verify {}", path.display());
    let candidates = Opened::open(path)?.candidates(path)?;
    match &candidates[..] {
        [Candidate::Tried(_)] => bail!(
            "{}: it is from `isobench try`; once it is deployed, `verify --live` tests it beside a leak",
            failed()
        ),
        [Candidate::Imported(_)] if backs_off => {
            bail!("{}: --back-off needs the measurements of `isobench tune`; leave it out", failed())
        }
        _ => {}
    }
    let (machine, here) = (&request.machine, request.machine.origin().with_context(failed)?);
    let choice = request
        .select(&candidates, name, machine.lab.as_ref().and_then(|lab| lab.disk))
        .with_context(failed)?;
    let (candidate, name) = (&candidates[choice.index], choice.source.solution);
    let origin = match candidate.job() {
        Some(job) if !choice.is_waived => origin_like_run(&machine.profile, job, here),
        _ => here,
    };
    let index = match (candidate, choice.control.setting().and_then(|setting| setting.params())) {
        (Candidate::Tuned(index, _), _) => *index,
        (Candidate::Imported(imported), Some(params)) => {
            return verify_unstored(request, origin, imported.form, &name, params);
        }
        _ => bail!("{}: it has no parameters", failed()),
    };
    if choice.is_waived {
        warn("the verification will not count for this result");
    }
    drop(candidates);
    let order = match backs_off {
        true => Request::VerifyOrBackOff { index },
        false => Request::Verify { index, solution: name.clone() },
    };
    let jobs = measure(request, origin, path, &order)?;
    // Backing off solves again, which may change the recommendation.
    let recommended = jobs
        .last()
        .and_then(Job::tuned)
        .filter(|_| backs_off)
        .map(|result| result.default_solution().to_owned());
    Ok(Verified { solution: recommended.unwrap_or(name), jobs, unstored: None })
}

pub fn verify_live(request: &Measuring) -> Result<Verified> {
    // A run that was cut off may have left its own parameters in force.
    if !request.is_dry_run() && require_root("verify").is_ok() {
        lock_and_recover()?;
    }
    let survey = request.machine.disk.survey();
    let disk =
        survey.disk.as_ref().map_err(|reason| anyhow!("{reason}; name a folder on the disk with -d"))?;
    let params = survey.iocost().and_then(|state| state.active()).with_context(|| {
        format!("iocost is off for {disk}, so there is nothing to test; -d names a folder on another disk, and -r a file to test")
    })?;
    verify_unstored(request, request.machine.origin()?, Form::Live, "live", params)
}

fn verify_unstored(
    request: &Measuring,
    origin: Origin,
    form: Form,
    name: &str,
    params: IocostParams,
) -> Result<Verified> {
    let order = Request::Verify { index: 0, solution: name.to_owned() };
    let jobs =
        measure_into(request, origin, FileStore::default(), vec![job_to_verify(name, params)], &order)?;
    Ok(Verified { jobs, solution: name.to_owned(), unstored: Some(form) })
}

/// A solution's footprint holds for the profile that found it, so that is used unless flags ask for another.
fn origin_like_run(asked: &ProfileChoice, job: &Job, here: Origin) -> Origin {
    let Some(then) = job.origin().cloned() else { return here };

    Origin {
        lab_disk: then.lab_disk,
        profile: match asked.is_given() {
            true => here.profile,
            false => Profile { keeps_mglru: here.profile.keeps_mglru, ..then.profile },
        },
        ..here
    }
}
