//! `verify`: which solution may be tested on this machine, and by which profile.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use isobench_analysis::failures;
use isobench_analysis::trust::{self, Judged, Params, Pedigree, Route, Testbed, Waivers, judge};
use isobench_host::ProfileChoice;
use isobench_jobs::Request;
use isobench_model::annex::Origin;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_resctl::file::ResultFile;

use crate::measure::measure;
use crate::output;
use crate::output::Format;
use crate::request::Measuring;
use crate::stored::tuned;

pub fn verify(path: &Path, request: &Measuring, name: Option<&str>, backs_off: bool) -> Result<()> {
    let (origin, place, name) = choose(request, name, &ResultFile::open(path)?)
        .with_context(|| format!("cannot verify {}", path.display()))?;
    let order = match backs_off {
        true => Request::VerifyOrBackOff { place },
        false => Request::Verify { place, solution: name.clone() },
    };
    let Some(jobs) = measure(request, origin, path, &order, None)? else { return Ok(()) };
    let result = tuned(jobs.last().context("nothing was verified")?)?;
    // Backing off solves again, which may change the recommendation.
    let name = if backs_off { result.default_solution() } else { &name };
    let solution = trust::solution_named(result, name)?;
    let latest = result.verifications.iter().rfind(|each| each.params == solution.params());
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
