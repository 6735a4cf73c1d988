//! `verify`: which solution may be tested on this machine, and by which profile.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_analysis::failures;
use isobench_analysis::trust::{self, Judged, Params, Pedigree, Route, Testbed, Waivers, judge};
use isobench_host::{ProfileChoice, require_root};
use isobench_jobs::{Request, job_to_verify};
use isobench_model::annex::Origin;
use isobench_model::given::Form;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::verification::Verification;
use isobench_report::VerificationFigures;
use isobench_resctl::file::ResultFile;
use serde::Serialize;

use crate::measure::{measure, measure_unstored};
use crate::output::Format;
use crate::pick::{heed, warn};
use crate::request::{Consent, Measuring};
use crate::source::{Given, Source, solution_of};
use crate::stored::tuned;
use crate::{host_run, output};

pub fn verify(path: &Path, request: &Measuring, name: Option<&str>, backs_off: bool) -> Result<()> {
    let failed = || format!("cannot verify {}", path.display());
    let stored = match Source::open(path)?.for_its_parameters()? {
        Source::Result(stored) => stored,
        Source::Contest(_) => bail!(
            "{}: it is from `isobench try`; once it is deployed, `verify --live` tests it beside a leak",
            failed()
        ),
        Source::Given(_) if backs_off => {
            bail!("{}: --back-off needs the measurements of `isobench tune`; leave it out", failed())
        }
        Source::Given(given) => {
            let (origin, name, params) = choose_given(request, name, &given).with_context(failed)?;
            return verify_unstored(request, origin, given.form, &name, params);
        }
    };
    let (origin, place, name) = choose(request, name, &stored).with_context(failed)?;
    drop(stored);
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

fn choose_given(
    Measuring { machine, force, .. }: &Measuring,
    name: Option<&str>,
    given: &Given,
) -> Result<(Origin, String, IocostParams)> {
    let (here, disk) =
        (machine.origin()?, machine.lab.is_none().then(|| machine.disk.survey().disk.ok()).flatten());
    let (set, drive) = (given.set_for(disk.as_ref())?, disk.as_ref().map(|disk| disk.drive(Path::new("/"))));
    let ((name, params), pedigree) = (solution_of(set, name)?, given.job.as_deref().map(Pedigree::of));
    let testbed = machine.lab.as_ref().map_or(Testbed::Host(drive.as_ref()), |lab| Testbed::Lab(lab.disk));
    let route = match (&pedigree, &drive) {
        (Some(pedigree), _) => Route::Test(pedigree, testbed),
        (None, Some(drive)) => Route::Named(set, drive),
        (None, None) => Route::Shown,
    };
    let ruling = judge(Params::Given(params), route);
    set.notes.iter().map(String::as_str).chain([given.form.disclaimer()]).for_each(warn);
    heed(&ruling, name, Waivers { force: *force, allow_emulated: false })?;
    let own_run = given.job.as_deref().filter(|_| ruling.objections.is_empty());
    Ok((
        own_run.map_or(here.clone(), |job| like_its_run(&machine.profile, job, here)),
        name.to_owned(),
        params,
    ))
}

fn choose(
    Measuring { machine, force, .. }: &Measuring,
    name: Option<&str>,
    stored: &ResultFile,
) -> Result<(Origin, usize, String)> {
    let here = machine.origin()?;
    let drive =
        machine.lab.is_none().then(|| Some(machine.disk.survey().disk.ok()?.drive(Path::new("/")))).flatten();
    let testbed = machine.lab.as_ref().map_or(Testbed::Host(drive.as_ref()), |lab| Testbed::Lab(lab.disk));
    let fits = |job: &Job| Route::Test(&Pedigree::of(job), testbed).ruling().objections.is_empty();
    let places = stored.find(&JobSpec::new(Kind::IocostTune))?;
    let jobs = places
        .into_iter()
        .map(|place| Ok((place, stored.jobs[place].read()?)))
        .collect::<Result<Vec<_>>>()?;
    let fitting = jobs.iter().rfind(|(_, job)| fits(job));
    let &(place, ref job) = fitting.or(jobs.last()).context("it has no tuning result")?;
    let result = tuned(job)?;
    let name = name.unwrap_or(result.default_solution()).to_owned();
    let solution = trust::solution_named(result, &name)?;
    let ruling = judge(Params::Solved(result, solution), Route::Test(&Pedigree::of(job), testbed));
    for line in ruling.overridden(&name, Waivers { force: *force, allow_emulated: false })? {
        isobench_tui::log(&format!("warning: {line}; the verification will not count for this result"));
    }
    Ok((if fits(job) { like_its_run(&machine.profile, job, here) } else { here }, place, name))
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
