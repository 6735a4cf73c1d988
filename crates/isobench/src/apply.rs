//! `apply` and `restore`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use isobench_analysis::trust::Waivers;
use isobench_analysis::tune::Solve;
use isobench_db::{Choice, Directory, Policy};
use isobench_host::{DiskChoice, apply, require_root};
use isobench_linux::journal::{Journal, Owner};
use isobench_model::iocost::{IocostParams, Setting};
use isobench_report::printable;
use isobench_status::{Snapshot, mistakes};
use isobench_telemetry::block::Disk;
use serde::Serialize;

use crate::db::{self, PolicyArgs};
use crate::host_run;
use crate::output::Format;
use crate::pick::{Pick, Picker, Picks, warn};
use crate::request::UsageError;
use crate::source::Source;

/// What `apply` and `protect` share.
pub struct Applying<'a> {
    pub args: &'a ApplyArgs,
    pub file: Option<&'a Path>,
    pub disk: DiskChoice,
    pub solve: Solve,
    pub force: bool,
    pub is_dry_run: bool,
    pub format: Format,
}

impl Applying<'_> {
    pub fn waivers(&self) -> Waivers {
        Waivers { force: self.force, allow_emulated: self.args.allow_emulated }
    }

    /// `None` in a dry run. Undoing a run that was cut off may change what is in force, so this comes first.
    pub fn open_journal(&self, command: &str) -> Result<Option<Journal>> {
        if self.is_dry_run {
            return Ok(None);
        }
        require_root(command)?;
        host_run::lock_and_recover().map(Some)
    }

    pub fn picker(&self) -> Picker<'_> {
        Picker { disk: &self.disk, solution: self.args.solution(), waivers: self.waivers() }
    }

    pub fn asks_for_auto(&self) -> bool {
        self.file.is_none()
            && self.args.database.is_none()
            && self.args.solution().is_some_and(|name| name.eq_ignore_ascii_case(Setting::AUTO))
    }

    pub fn open_database(&self, database: &Path) -> Result<(Directory, Policy)> {
        let (directory, mut policy) = (db::open(database, self.solve)?, self.args.policy.policy());
        policy
            .choices
            .splice(..0, self.args.solution().map(|name| Choice { model: None, solution: name.to_owned() }));
        policy.check(database, &directory.index.drives)?;
        Ok((directory, policy))
    }

    pub fn picks_of(&self, database: &Path, disks: Vec<Disk>) -> Result<Picks> {
        let (directory, policy) = self.open_database(database)?;
        self.picker().of_database(&directory, &policy, self.args.any_firmware, disks)
    }

    pub fn picks_in(&self, source: Source, path: &Path) -> Result<Picks> {
        let pick = self.picker().of_file(&source.for_its_parameters()?, path);
        Ok(pick.with_context(|| format!("cannot apply {}", path.display()))?.into())
    }

    /// `None` if the command line names no parameters.
    pub fn named_picks(&self) -> Result<Option<Picks>> {
        Ok(Some(match (self.file, &self.args.database) {
            (Some(path), _) => self.picks_in(Source::open(path)?, path)?,
            (None, Some(database)) => self.picks_of(database, self.disk.disks()?)?,
            (None, None) if self.asks_for_auto() => self.picker().auto()?.into(),
            (None, None) => return Ok(None),
        }))
    }
}

pub fn apply(request @ &Applying { args, .. }: &Applying<'_>, weighs_pods: bool) -> Result<()> {
    let lack = "this command needs a result file; name one with -r FILE, a --database, or `auto` for the kernel's own model";
    let Picks { served, skipped } = request.named_picks()?.ok_or_else(|| UsageError(lack.to_owned()))?;
    // All are checked before any is changed.
    served.iter().try_for_each(|pick| apply::check(&pick.assignment.disk, args.persist))?;
    if weighs_pods && !apply::has_pods() {
        warn("no pod gets a weight, since there is no kubepods cgroup at the top of /sys/fs/cgroup");
    }
    let weighs_pods = weighs_pods && apply::has_pods() && !served.is_empty();
    let mut changed = weighs_pods && apply::weigh_pods(None)?;
    let journal = if served.is_empty() { None } else { request.open_journal("apply")? };
    let mut applied = Vec::new();
    for pick in &served {
        let is_due = !pick.assignment.is_done(args.persist);
        if let Some(journal) = journal.as_ref().filter(|_| is_due) {
            pick.assignment.carry_out(journal, args.persist)?;
        }
        applied.push(Applied::new(pick, args.persist, is_due, journal.is_some()));
        changed |= is_due;
    }
    if weighs_pods {
        apply::weigh_pods(journal.as_ref())?;
    }
    warn_if_inert(&served, weighs_pods);

    if let (None, [only]) = (&args.database, &applied[..]) {
        return request.format.print(only, &only.text());
    }
    let mut lines: Vec<String> =
        applied.iter().map(Applied::text).chain(skipped.iter().map(Skipped::text)).collect();
    lines.extend(
        weighs_pods
            .then(|| "The pods are weighted by their QoS classes.".to_owned())
            .filter(|_| journal.is_some()),
    );
    request
        .format
        .print(&Outcome { changed, applied: &applied, skipped: Skipped::all(&skipped) }, &lines.join("\n"))
}

fn warn_if_inert(served: &[Pick], weighs_pods: bool) {
    let machine = Snapshot::take(Path::new("/"));
    let ours = machine
        .disks
        .iter()
        .filter(|reading| served.iter().any(|pick| pick.assignment.disk.number == reading.disk.number));
    let mut reasons: Vec<String> = ours
        .flat_map(|reading| mistakes::keeping_iocost_inert(&machine, reading))
        .map(|found| found.text)
        .collect();
    reasons.sort();
    reasons.dedup();
    if !reasons.is_empty() {
        let cure = if weighs_pods {
            "`isobench status` has the fixes".to_owned()
        } else {
            format!("This sets the rest: {}", mistakes::PROTECT)
        };
        warn(format!("the parameters protect nothing yet: {}. {cure}", reasons.join("; ")));
    }
}

/// What became of one disk.
#[derive(Serialize)]
pub struct Applied {
    solution: String,
    device: String,
    #[serde(skip)]
    disk: Disk,
    /// The kernel's own are not known until they are in force.
    #[serde(flatten)]
    params: Option<IocostParams>,
    in_force: bool,
    changed: bool,
    persisted_by: Option<PathBuf>,
}

impl Applied {
    /// `in_force` is false for a dry run.
    pub fn new(
        Pick { solution, assignment, .. }: &Pick,
        to_persist: bool,
        changed: bool,
        in_force: bool,
    ) -> Self {
        let (disk, is_done) = (assignment.disk.clone(), in_force || !changed);
        let shown = apply::state_of(&disk).and_then(|state| state.active()).filter(|_| is_done);
        if let Some(earlier) = apply::persisted(&disk).filter(|_| !to_persist && changed) {
            isobench_tui::notice(&format!(
                "{} sets the earlier parameters again at the disk's next udev event; --persist replaces it",
                earlier.display()
            ));
        }
        let (params, persisted_by) = (
            shown.or(assignment.setting.params()),
            apply::persisted(&disk).filter(|_| to_persist && is_done),
        );
        Self {
            solution: solution.clone(),
            device: disk.name.clone(),
            disk,
            params,
            in_force,
            changed,
            persisted_by,
        }
    }

    fn text(&self) -> String {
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
        let lines = self
            .params
            .map(|IocostParams { model, qos }| format!("  io.cost.model: {model}\n  io.cost.qos:   {qos}\n"));
        format!("{title}\n{}{lasting}", lines.unwrap_or_default())
    }
}

#[derive(Serialize)]
struct Outcome<'a> {
    changed: bool,
    applied: &'a [Applied],
    skipped: Vec<Skipped<'a>>,
}

#[derive(Serialize)]
pub struct Skipped<'a> {
    device: &'a str,
    reason: &'a str,
}

impl<'a> Skipped<'a> {
    pub fn all(skipped: &'a [(Disk, String)]) -> Vec<Self> {
        skipped.iter().map(|(disk, reason)| Self { device: &disk.name, reason }).collect()
    }

    pub fn text((disk, reason): &(Disk, String)) -> String {
        printable(&format!("{disk} is left as it is: {reason}"))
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
    /// The solution's name, or auto for the kernel's own model [default: the one that the file or the drive's entry recommends]
    solution: Option<String>,

    /// Keep it across reboots
    #[arg(long)]
    pub persist: bool,

    /// Take a result from an emulated or simulated disk
    #[arg(long)]
    pub allow_emulated: bool,

    /// Instead of a result: give each disk its entry in a database, a build of one, a build's index.json, or an hwdb file
    #[arg(long, value_name = "DIR")]
    pub database: Option<PathBuf>,

    /// Where a firmware was not measured, take the model's best entry
    #[arg(long)]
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
