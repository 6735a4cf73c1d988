//! `apply` and `restore`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use isobench_analysis::trust::{self, Judged, Params, Pedigree, Route, Waivers, judge};
use isobench_host::{DiskChoice, apply, require_root};
use isobench_linux::journal::{Journal, Owner};
use isobench_model::iocost::IocostParams;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Likeness;
use isobench_report::printable;
use isobench_resctl::file::ResultFile;
use isobench_telemetry::block::Disk;
use serde::Serialize;

use crate::db::PolicyArgs;
use crate::host_run;
use crate::output::Format;
use crate::stored::tuned;

pub struct Applying<'a> {
    pub args: &'a ApplyArgs,
    pub disk: DiskChoice,
    pub force: bool,
    pub is_dry_run: bool,
    pub format: Format,
}

impl Applying<'_> {
    pub fn waivers(&self) -> Waivers {
        Waivers { force: self.force, allow_emulated: self.args.allow_emulated }
    }

    /// `None` in a dry run. Undoing a run that was cut off may change what is in force, so this comes first.
    pub fn open_journal(&self) -> Result<Option<Journal>> {
        if self.is_dry_run {
            return Ok(None);
        }
        require_root("apply")?;
        host_run::lock_and_recover().map(Some)
    }
}

pub fn apply(path: &Path, request: &Applying<'_>) -> Result<()> {
    let (disk, name, wanted) = choose(&ResultFile::open(path)?, request)
        .with_context(|| format!("cannot apply {}", path.display()))?;
    apply::check(&disk, request.args.persist)?;
    let applied = Applied::to(&disk, &name, &wanted, request.args, request.open_journal()?.as_ref())?;
    request.format.print(&applied, &applied.text())
}

fn choose(
    stored: &ResultFile,
    request @ Applying { args, disk, .. }: &Applying<'_>,
) -> Result<(Disk, String, IocostParams)> {
    let (is_named, disks, drive) =
        (disk.device.is_some(), disk.disks()?, |disk: &Disk| disk.drive(Path::new("/")));
    let jobs =
        stored.find(&JobSpec::new(Kind::IocostTune))?.into_iter().map(|place| stored.jobs[place].read());
    let job = trust::job_for(jobs.collect::<Result<_, _>>()?, &disks.iter().map(drive).collect::<Vec<_>>())?;
    let (result, pedigree) = (tuned(&job)?, Pedigree::of(&job));
    let name = args.solution().unwrap_or(result.default_solution());
    let solution = trust::solution_named(result, name)?;
    let fitting = disks.iter().filter(|disk| is_named || pedigree.likeness(&drive(disk)) == Likeness::Same);
    let disk = match fitting.collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        _ => apply::disk_for(&pedigree.drive.sysfs_model),
    };

    let found = disk.as_ref().ok().map(drive);
    let ruling = judge(Params::Solved(result, solution), Route::Disk(&pedigree, found.as_ref()));
    let warn = |text: &String| isobench_tui::log(&printable(&format!("warning: {text}")));
    ruling.warnings.iter().for_each(warn);
    ruling.overridden(name, request.waivers())?.iter().for_each(warn);
    if let Some(assurance) = isobench_report::assurance(result, solution) {
        let scale = 100.0 * solution.scale_factor;
        isobench_tui::log(&format!("{name} is at {scale:.1}% of the base model: {assurance}"));
    }
    ruling
        .doubt
        .iter()
        .filter(|_| result.defect(solution).is_none())
        .for_each(|doubt| warn(&format!("{name} {doubt}")));
    Ok((disk?, name.to_owned(), solution.params()))
}

/// What became of one disk.
#[derive(Serialize)]
pub struct Applied {
    solution: String,
    device: String,
    #[serde(skip)]
    disk: Disk,
    #[serde(flatten)]
    params: IocostParams,
    in_force: bool,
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
            isobench_tui::notice(&format!(
                "{} sets the earlier parameters again at the disk's next udev event; --persist replaces it",
                earlier.display()
            ));
        }
        let (solution, device, disk) = (name.to_owned(), disk.name.clone(), disk.clone());
        Ok(Self { solution, device, disk, params, in_force: journal.is_some(), changed, persisted_by })
    }

    pub fn text(&self) -> String {
        let lasting = match &self.persisted_by {
            _ if !self.in_force || !self.changed => "Nothing was changed.".to_owned(),
            Some(file) => format!("{} sets it at each boot. `isobench restore` undoes both.", file.display()),
            None => "It holds until the next boot, or `isobench restore`.".to_owned(),
        };
        let state = match (self.changed, !self.in_force) {
            (false, _) => "is already",
            (true, true) => "would be put",
            (true, false) => "is",
        };
        let title = printable(&format!("{} {state} in force on {}:", self.solution, self.disk));
        let IocostParams { model, qos } = self.params;
        format!("{title}\n  io.cost.model: {model}\n  io.cost.qos:   {qos}\n{lasting}")
    }
}

pub fn restore(format: Format) -> Result<()> {
    let root = Path::new("/");
    let has_work = [Owner::Run, Owner::Apply].into_iter().any(|owner| Journal::is_pending(root, owner));
    let restored = match require_root("restore") {
        Ok(()) => apply::restore(&Journal::lock(root)?)?,
        Err(error) if has_work => return Err(error.into()),
        Err(_) => Vec::new(),
    };
    format.print(
        &Restored { restored: &restored },
        &match &restored[..] {
            [] => "There was nothing to put back.".to_owned(),
            lines => lines.iter().map(|line| printable(line) + "\n").collect(),
        },
    )
}

#[derive(Debug, Args)]
pub struct ApplyArgs {
    /// The solution's name [default: the one that the file or the drive's entry recommends]
    solution: Option<String>,

    /// Keep it across reboots, through udev
    #[arg(long)]
    pub persist: bool,

    /// Take a result from an emulated or simulated disk
    #[arg(long)]
    pub allow_emulated: bool,

    /// Instead of a result: give each disk its entry in a database, a build of one, or a build's index.json
    #[arg(long, value_name = "DIR")]
    pub database: Option<PathBuf>,

    /// Where a firmware was not measured, take the model's best entry
    #[arg(long, requires = "database")]
    pub any_firmware: bool,

    #[command(flatten)]
    pub policy: PolicyArgs,
}

impl ApplyArgs {
    /// A playbook passes an empty name for the default.
    pub fn solution(&self) -> Option<&str> {
        self.solution.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Serialize)]
struct Restored<'a> {
    restored: &'a [String],
}
