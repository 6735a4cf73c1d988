//! `apply` and `restore`: which solution may go onto which disk, and what is said about it.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_host::{apply, find_disk, require_root};
use isobench_linux::block::Disk;
use isobench_linux::journal::{Journal, Owner};
use isobench_report::printable;
use isobench_results::annex::Provenance;
use isobench_results::iocost::IocostParams;
use isobench_results::job::Job;
use isobench_results::spec::{JobSpec, Kind};
use isobench_results::tune::TuneResult;
use serde_json::json;

use crate::cli::{ApplyArgs, Cli, UsageError};
use crate::stored::{Stored, solution_named};
use crate::{host_run, output};

pub fn apply(cli: &Cli, args: &ApplyArgs) -> Result<()> {
    ensure!(!cli.lab, UsageError("apply changes this machine, not the lab; leave --lab out".to_owned()));
    let stored = Stored::load(cli.required_result()?)?;
    let (disk, wanted) =
        choose(cli, args, &stored).with_context(|| format!("cannot apply {}", stored.path.display()))?;
    apply::check(&disk, &wanted, args.persist)?;
    let (mut params, mut file) = (wanted, None);
    if !cli.dry_run {
        require_root("apply")?;
        let journal = host_run::lock_and_recover()?;
        params = apply::put_in_force(&journal, &disk, &wanted)?;
        file = args.persist.then(|| apply::persist(&journal, &disk, &params)).transpose()?;
    }
    if let Some(earlier) = apply::persisted(&disk).filter(|_| !args.persist) {
        output::notice(&format!(
            "{} sets the earlier parameters again at the disk's next udev event; --persist replaces it",
            earlier.display()
        ));
    }
    let IocostParams { model, qos } = params;
    if cli.json {
        let document = json!({"solution": args.solution, "device": disk.name, "model": model, "qos": qos, "in_force": !cli.dry_run, "persisted_by": file});
        return output::print(&format!("{document:#}"));
    }
    let lasting = match file {
        _ if cli.dry_run => "Nothing was changed.".to_owned(),
        Some(file) => format!("{} sets it at each boot. `isobench restore` undoes both.", file.display()),
        None => "It holds until the next boot, or `isobench restore`.".to_owned(),
    };
    let title =
        format!("{} {} in force on {disk}:", args.solution, if cli.dry_run { "would be put" } else { "is" });
    output::print(&format!(
        "{}\n  io.cost.model: {model}\n  io.cost.qos:   {qos}\n{lasting}",
        printable(&title)
    ))
}

fn choose(cli: &Cli, args: &ApplyArgs, stored: &Stored<'_>) -> Result<(Disk, IocostParams)> {
    let named = cli.inherited.dev.as_deref().map(find_disk).transpose().map_err(|reason| anyhow!(reason))?;
    let mut jobs: Vec<&Job> =
        stored.find(&JobSpec::new(Kind::IocostTune))?.into_iter().map(|place| &stored.jobs[place]).collect();
    if jobs.len() > 1 {
        let here = named.clone().map_or_else(|| Disk::all(Path::new("/")), |disk| vec![disk]);
        jobs.retain(|job| drive_of(job).is_ok_and(|(model, _)| here.iter().any(|disk| disk.model == model)));
    }
    let [job] = jobs[..] else {
        bail!(
            "it has several tuning results, and {} are for a drive here; name the disk with -D, or merge them into one",
            jobs.len()
        );
    };
    let params = solution_of(job, args, cli.force)?;
    let (model, firmware) = drive_of(job)?;
    let disk = named.map_or_else(|| apply::disk_for(&model), Ok)?;
    ensure!(
        disk.model == model || cli.force,
        "it is for a {model:?}, not for {disk}; --force applies it all the same"
    );
    if disk.model == model && !firmware.split(',').any(|measured| measured == disk.firmware) {
        output::log(&format!(
            "warning: it was measured with firmware {firmware:?}, and this disk has {:?}",
            disk.firmware
        ));
    }
    Ok((disk, params))
}

/// The model and firmware.
fn drive_of(job: &Job) -> Result<(String, String)> {
    let system = job.sysinfo()?.sysreqs_report.context("it does not name its drive")?;
    Ok((system.scr_dev_model.trim().to_owned(), system.scr_dev_fwrev.trim().to_owned()))
}

fn solution_of(job: &Job, args: &ApplyArgs, force: bool) -> Result<IocostParams> {
    let (name, result, origin): (_, TuneResult, _) =
        (&args.solution, job.result()?, job.annex()?.map(|annex| annex.origin));
    if let Some(kind) =
        origin.as_ref().map(|origin| origin.provenance).filter(|kind| *kind != Provenance::Hardware)
    {
        ensure!(
            args.allow_emulated,
            "its disk was {}; --allow-emulated applies it all the same",
            kind.name()
        );
    }
    if origin.is_some_and(|origin| origin.profile.name.contains("quick")) {
        output::log(
            "warning: this is from a quick run, with short windows and few vrates; tune without --quick for production",
        );
    }
    let solution = solution_named(&result, name)?;
    if let Some(assurance) = isobench_report::assurance(&result, solution) {
        output::log(&format!(
            "{name} is at {:.1}% of the base model: {assurance}",
            100.0 * solution.scale_factor
        ));
    }
    if let Some(defect) = isobench_report::defect(&result, solution) {
        ensure!(force, "{name} {defect}; --force applies it all the same");
        output::log(&format!("warning: {name} {defect}"));
    }
    Ok(solution.params())
}

pub fn restore(cli: &Cli) -> Result<()> {
    let root = Path::new("/");
    let has_work = [Owner::Run, Owner::Apply].into_iter().any(|owner| Journal::is_pending(root, owner));
    let restored = match require_root("restore") {
        Ok(()) => apply::restore(&Journal::lock(root)?)?,
        Err(error) if has_work => return Err(error.into()),
        Err(_) => Vec::new(),
    };
    output::print(&match &restored[..] {
        _ if cli.json => format!("{:#}", json!({"restored": restored})),
        [] => "There was nothing to put back.".to_owned(),
        lines => lines.iter().map(|line| printable(line) + "\n").collect(),
    })
}
