//! `apply` and `restore`: which solution may go onto which disk, and what is said about it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_host::{apply, find_disk, require_root};
use isobench_linux::block::Disk;
use isobench_linux::journal::{Journal, Owner};
use isobench_model::annex::Provenance;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Drive;
use isobench_report::printable;
use isobench_resctl::file::ResultFile;
use serde_json::{Value, json};

use crate::cli::{ApplyArgs, Cli, UsageError};
use crate::stored::{solution_named, tuned};
use crate::{apply_all, host_run, output};

pub fn apply(cli: &Cli, args: &ApplyArgs) -> Result<()> {
    ensure!(!cli.lab, UsageError("apply changes this machine, not the lab; leave --lab out".to_owned()));
    if let Some(database) = &args.database {
        return apply_all::apply_all(cli, args, database);
    }
    let stored = ResultFile::open(cli.required_result()?)?;
    let (disk, name, wanted) =
        choose(cli, args, &stored).with_context(|| format!("cannot apply {}", stored.path.display()))?;
    apply::check(&disk, &wanted, args.persist)?;
    let applied = Applied::to(&disk, &name, &wanted, args, open_journal(cli)?.as_ref())?;
    output::print(&if cli.json { format!("{:#}", applied.json()) } else { applied.text() })
}

/// `None` in a dry run. Undoing a run that was cut off may change what is in force, so this comes first.
pub fn open_journal(cli: &Cli) -> Result<Option<Journal>> {
    if cli.dry_run {
        return Ok(None);
    }
    require_root("apply")?;
    host_run::lock_and_recover().map(Some)
}

/// What became of one disk.
pub struct Applied {
    solution: String,
    disk: Disk,
    params: IocostParams,
    is_dry_run: bool,
    pub changed: bool,
    persisted_by: Option<PathBuf>,
}

impl Applied {
    /// Without a journal, it only looks.
    pub fn to(
        disk: &Disk,
        name: &str,
        wanted: &IocostParams,
        args: &ApplyArgs,
        journal: Option<&Journal>,
    ) -> Result<Self> {
        let changed = !apply::is_applied(disk, wanted, args.persist);
        let (mut params, mut persisted_by) =
            (*wanted, apply::persisted(disk).filter(|_| args.persist && !changed));
        if let Some(journal) = journal.filter(|_| changed) {
            params = apply::put_in_force(journal, disk, wanted)?;
            persisted_by = args.persist.then(|| apply::persist(journal, disk, &params)).transpose()?;
        }
        if let Some(earlier) = apply::persisted(disk).filter(|_| !args.persist) {
            output::notice(&format!(
                "{} sets the earlier parameters again at the disk's next udev event; --persist replaces it",
                earlier.display()
            ));
        }
        let (solution, disk) = (name.to_owned(), disk.clone());
        Ok(Self { solution, disk, params, is_dry_run: journal.is_none(), changed, persisted_by })
    }

    pub fn json(&self) -> Value {
        json!({
            "solution": self.solution,
            "device": self.disk.name,
            "model": self.params.model,
            "qos": self.params.qos,
            "in_force": !self.is_dry_run,
            "changed": self.changed,
            "persisted_by": self.persisted_by,
        })
    }

    pub fn text(&self) -> String {
        let lasting = match &self.persisted_by {
            _ if self.is_dry_run || !self.changed => "Nothing was changed.".to_owned(),
            Some(file) => format!("{} sets it at each boot. `isobench restore` undoes both.", file.display()),
            None => "It holds until the next boot, or `isobench restore`.".to_owned(),
        };
        let state = match (self.changed, self.is_dry_run) {
            (false, _) => "is already",
            (true, true) => "would be put",
            (true, false) => "is",
        };
        let title = printable(&format!("{} {state} in force on {}:", self.solution, self.disk));
        let IocostParams { model, qos } = self.params;
        format!("{title}\n  io.cost.model: {model}\n  io.cost.qos:   {qos}\n{lasting}")
    }
}

fn choose(cli: &Cli, args: &ApplyArgs, stored: &ResultFile) -> Result<(Disk, String, IocostParams)> {
    let named = cli.inherited.dev.as_deref().map(find_disk).transpose().map_err(|reason| anyhow!(reason))?;
    let mut jobs: Vec<Job> = stored
        .find(&JobSpec::new(Kind::IocostTune))?
        .into_iter()
        .map(|place| stored.jobs[place].read())
        .collect::<Result<_, _>>()?;
    let root = Path::new("/");
    let disks = named.clone().map_or_else(|| Disk::all(root), |disk| vec![disk]);
    let here: Vec<Drive> = disks.iter().map(|disk| disk.drive(root)).collect();
    for by_firmware in [false, true] {
        let fits = |drive: Drive| {
            here.iter()
                .any(|disk| drive.is_same_model(disk) && (!by_firmware || drive.covers_firmware_of(disk)))
        };
        if jobs.len() > 1 {
            jobs.retain(|job| drive_of(job).is_ok_and(fits));
        }
    }
    let [job] = &jobs[..] else {
        bail!(
            "it has several tuning results, and {} are for a drive and firmware here; name the disk with -D, or merge them into one",
            jobs.len()
        );
    };
    let ((name, params), measured) = (solution_of(job, args, cli.force)?, drive_of(job)?);
    let alike: Vec<&Disk> = disks.iter().filter(|disk| measured.is_same_model(&disk.drive(root))).collect();
    let disk = match (named, &alike[..]) {
        (Some(disk), _) => disk,
        (None, [only]) => (*only).clone(),
        (None, _) => apply::disk_for(&measured.sysfs_model)?,
    };
    let found = disk.drive(root);
    if !measured.is_same_model(&found) {
        ensure!(
            cli.force,
            "it is for a {:?} of {}, not for {}, a {:?} of {}; --force applies it all the same",
            measured.model(),
            measured.size,
            disk.name,
            found.model(),
            found.size
        );
    } else if !measured.covers_firmware_of(&found) {
        output::log(&format!(
            "warning: it was measured with firmware {:?}, and this disk has {:?}",
            measured.firmware(),
            found.firmware()
        ));
    }
    Ok((disk, name, params))
}

fn drive_of(job: &Job) -> Result<Drive> {
    Ok(job.system().context("it does not name its drive")?.drive())
}

fn solution_of(job: &Job, args: &ApplyArgs, force: bool) -> Result<(String, IocostParams)> {
    let (result, origin) = (tuned(job)?, job.origin());
    let name = args.solution().unwrap_or(result.default_solution());
    if let Some(kind) =
        origin.as_ref().map(|origin| origin.provenance).filter(|kind| *kind != Provenance::Hardware)
    {
        ensure!(
            args.allow_emulated,
            "its disk was {}; --allow-emulated applies it all the same",
            kind.name()
        );
    }
    if origin.is_some_and(|origin| origin.profile.is_quick()) {
        output::log(
            "warning: this is from a quick run, with short windows; tune without --quick for production",
        );
    }
    let solution = solution_named(result, name)?;
    if let Some(assurance) = isobench_report::assurance(result, solution) {
        output::log(&format!(
            "{name} is at {:.1}% of the base model: {assurance}",
            100.0 * solution.scale_factor
        ));
    }
    if let Some(defect) = isobench_report::defect(result, solution) {
        ensure!(force, "{name} {defect}; --force applies it all the same");
        output::log(&format!("warning: {name} {defect}"));
    }
    Ok((name.to_owned(), solution.params()))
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
