//! `verify`: which solution may be tested on this machine, and by which profile.

use anyhow::{Context, Result, bail, ensure};
use isobench_jobs::Request;
use isobench_model::annex::Origin;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_resctl::file::ResultFile;

use crate::cli::Cli;
use crate::measure::measure;
use crate::stored::{solution_named, tuned};
use crate::{output, setting};

pub fn verify(cli: &Cli, name: Option<&str>, backs_off: bool) -> Result<()> {
    let path = cli.required_result()?;
    let (origin, place, name) = choose(cli, name, &ResultFile::open(path)?)
        .with_context(|| format!("cannot verify {}", path.display()))?;
    let order = match backs_off {
        true => Request::VerifyOrBackOff { place },
        false => Request::Verify { place, solution: name.clone() },
    };
    let Some(jobs) = measure(cli, origin, path, &order, None)? else { return Ok(()) };
    let result = tuned(jobs.last().context("nothing was verified")?)?;
    // Backing off solves again, which may change the recommendation.
    let name = if backs_off { result.default_solution() } else { &name };
    let solution = solution_named(result, name)?;
    let verification = result.verification_of(solution).with_context(|| {
        format!(
            "{name} was not verified: it {}",
            isobench_report::defect(result, solution).unwrap_or("promises no isolation".to_owned())
        )
    })?;
    output::print(&match cli.json {
        true => output::summaries(&jobs, true)?,
        false => isobench_report::verification::verification(result, verification),
    })?;
    ensure!(verification.passed(), "{name} {}", isobench_report::verification::failure(verification));
    Ok(())
}

fn choose(cli: &Cli, name: Option<&str>, stored: &ResultFile) -> Result<(Origin, usize, String)> {
    let here = setting::origin(cli, cli.quick)?;
    let places = stored.find(&JobSpec::new(Kind::IocostTune))?;
    let jobs = places
        .into_iter()
        .map(|place| Ok((place, stored.jobs[place].read()?)))
        .collect::<Result<Vec<_>>>()?;
    let fitting = jobs.iter().rfind(|(_, job)| mismatch(cli, job, &here).is_none());
    let &(place, ref job) = fitting.or(jobs.last()).context("it has no tuning result")?;
    let result = tuned(job)?;
    let name = name.unwrap_or(result.default_solution()).to_owned();
    solution_named(result, &name)?;
    match mismatch(cli, job, &here) {
        Some(why) if !cli.force => bail!("{why}; --force verifies it here all the same"),
        Some(_) => Ok((here, place, name)),
        None => Ok((like_its_run(cli, job, here), place, name)),
    }
}

/// Why the solutions of `job` are not for the disk at hand, if they are not.
fn mismatch(cli: &Cli, job: &Job, here: &Origin) -> Option<String> {
    let lab_disk = job.origin().and_then(|origin| origin.lab_disk);
    let drive = job.system().map_or("", |system| &system.scr_dev_model);
    match (lab_disk, &here.host) {
        (Some(_), _) if !cli.lab => Some("it is from the lab, so add --lab".to_owned()),
        (Some(theirs), _) => {
            cli.lab_disk.filter(|ours| *ours != theirs).map(|_| format!("its lab disk was {theirs}"))
        }
        (None, _) if cli.lab => Some(format!("it is for a {:?}, not for the lab", drive.trim())),
        (None, Some(host)) if host.drive != drive.trim() => {
            Some(format!("it is for a {:?}, not for this machine's {:?}", drive.trim(), host.drive))
        }
        (None, _) => None,
    }
}

/// A solution's footprint holds for the profile that found it, so that is used unless flags ask for another.
fn like_its_run(cli: &Cli, job: &Job, here: Origin) -> Origin {
    let Some(then) = job.origin().cloned() else { return here };
    let flags = &cli.inherited;
    let is_asked_for = cli.quick
        || flags.test
        || cli.profile_changes.is_some()
        || flags.mem_profile.is_some()
        || flags.mem_margin.is_some();
    Origin {
        lab_disk: then.lab_disk,
        profile: if is_asked_for { here.profile } else { then.profile },
        ..here
    }
}
