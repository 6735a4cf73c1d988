//! `verify`: which solution may be tested on this machine, and by which profile.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_analysis::failures;
use isobench_analysis::trust::{self, Judged};
use isobench_deploy::Candidate;
use isobench_host::{ProfileChoice, require_root};
use isobench_jobs::{Request, job_to_verify};
use isobench_model::annex::Origin;
use isobench_model::given::Form;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;

use isobench_model::verification::Verification;
use isobench_report::VerificationFigures;

use serde::Serialize;

use crate::measure::{measure, measure_unstored};
use crate::output::{Format, warn};
use crate::request::{Consent, Measuring};
use crate::source::Source;
use crate::stored::tuned;
use crate::{host_run, output};

pub fn verify(path: &Path, request: &Measuring, name: Option<&str>, backs_off: bool) -> Result<()> {
    let failed = || format!("cannot verify {}", path.display());
    let candidates = Source::open(path)?.candidates()?;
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
        Some(job) if !choice.is_waived => like_its_run(&machine.profile, job, here),
        _ => here,
    };
    let place = match (candidate, choice.control.setting().and_then(|setting| setting.params())) {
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
        true => Request::VerifyOrBackOff { place },
        false => Request::Verify { place, solution: name.clone() },
    };
    let Some(jobs) = measure(request, origin, path, &order, None)? else { return Ok(()) };
    let result = tuned(jobs.last().context("nothing was verified")?)?;
    // Backing off solves again, which may change the recommendation.
    let name = if backs_off { result.default_solution() } else { &name };
    let solution = trust::solution_named(result, name)?;
    let latest = result.verifications.iter().rfind(|each| each.params.is_alike(solution.params()));
    let verification = latest.with_context(|| {
        format!(
            "{name} was not verified: it {}",
            result.defect(solution).unwrap_or("promises no isolation".to_owned())
        )
    })?;
    output::print(&match request.format {
        Format::Json => output::summaries(&jobs, Format::Json)?,
        Format::Text => isobench_report::verification::verification(result, verification),
    })?;
    ensure!(verification.passed(), "{name} {}", failures::explain(verification));
    if let Some(defect) = result.defect(solution).filter(|_| !verification.is_elsewhere) {
        isobench_tui::log(&format!("warning: {name} passed, but still counts as unsafe: it {defect}"));
    }
    Ok(())
}

pub fn verify_live(request: &Measuring) -> Result<()> {
    // A run that was cut off may have left its own parameters in force.
    if request.consent != Consent::DryRun && require_root("verify").is_ok() {
        host_run::lock_and_recover()?;
    }
    let survey = request.machine.disk.survey();
    let disk =
        survey.disk.as_ref().map_err(|reason| anyhow!("{reason}; name a folder on the disk with -d"))?;
    let params = survey.iocost().and_then(|state| state.active()).with_context(|| {
        format!("iocost is off for {disk}, so there is nothing to test; -d names a folder on another disk, and -r a file to test")
    })?;
    verify_unstored(request, request.machine.origin()?, Form::Live, "live", params)
}

#[derive(Serialize)]
struct Unstored {
    form: Form,
    verification: VerificationFigures,
}

fn verify_unstored(
    request: &Measuring,
    origin: Origin,
    form: Form,
    name: &str,
    params: IocostParams,
) -> Result<()> {
    let order = Request::Verify { place: 0, solution: name.to_owned() };
    let Some(jobs) = measure_unstored(request, origin, vec![job_to_verify(name, params)], &order)? else {
        return Ok(());
    };
    let result = tuned(jobs.last().context("nothing was verified")?)?;
    // They claim no drive, so there is no other that it could have run on.
    let verification = Verification {
        is_elsewhere: false,
        ..result.verifications.last().context("nothing was verified")?.clone()
    };
    let text = isobench_report::verification::verification(result, &verification);
    let limits = "This tests one footprint on this disk, and is not stored. It does not say whether faster\nparameters would protect too; `isobench tune` finds the fastest that do.";
    request.format.print(
        &Unstored { form, verification: VerificationFigures::of(verification.clone()) },
        &format!("{text}\n{limits}"),
    )?;
    ensure!(verification.passed(), "{name} {}", failures::explain(&verification));
    Ok(())
}

/// A solution's footprint holds for the profile that found it, so that is used unless flags ask for another.
fn like_its_run(asked: &ProfileChoice, job: &Job, here: Origin) -> Origin {
    let Some(then) = job.origin().cloned() else { return here };

    Origin {
        lab_disk: then.lab_disk,
        profile: if asked.is_given() { here.profile } else { then.profile },
        ..here
    }
}
