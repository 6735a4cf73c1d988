//! `protect`, on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use isobench_host::apply::{self, Assignment};
use isobench_host::protect::{Alternative, Arrangement, MemoryLow, Plan, UnitPath, UnitSettings, speed};
use isobench_linux::journal::Journal;
use isobench_linux::systemd;
use isobench_model::volume::Volume;
use isobench_report::printable;
use isobench_status::Snapshot;
use serde::Serialize;

use crate::apply::{Applied, ApplyArgs, Applying, Skipped};
use crate::host_run;
use crate::pick::{Deployment, Pick, Picks, heed, warn};
use crate::request::UsageError;
use crate::source::Source;
use crate::volume::CapsArgs;

pub const HELP: &str = "\
Give a volume's caps as they were provisioned. Without caps, -r or --database, a disk keeps the parameters that it has, or gets \
its entry in the database of `isobench db fetch`.";

const NO_PARAMETERS: &str = "measure it with `sudo isobench tune` and name the result with -r, look it up after \
                             `isobench db fetch`, or give a cloud volume's caps with --iops and --bps";
const DESKTOP: [&str; 2] = ["user.slice", "system.slice"];

#[derive(Debug, Args)]
pub struct ProtectArgs {
    /// The systemd units to protect
    #[arg(long = "service", value_name = "UNIT", num_args = 1.., value_delimiter = ',', required_unless_present = "desktop")]
    services: Vec<UnitPath>,

    /// The units that have to yield to them [default: everything else]
    #[arg(long, value_name = "UNIT", num_args = 1.., value_delimiter = ',')]
    background: Vec<UnitPath>,

    /// Protect the users' sessions from system services
    #[arg(long, conflicts_with = "services")]
    desktop: bool,

    /// The memory that each service keeps under pressure, such as 4G or 25% [default: 56% among them]
    #[arg(long, value_name = "SIZE")]
    memory_low: Option<MemoryLow>,

    /// Have systemd-oomd end a background unit that leaks memory
    #[arg(long, requires = "background", conflicts_with = "desktop")]
    kill_leaks: bool,

    /// Change nothing, and write the drop-ins and the udev rule under this folder
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,

    #[command(flatten)]
    pub apply: ApplyArgs,

    #[command(flatten)]
    caps: CapsArgs,
}

impl ProtectArgs {
    /// `place` says where a unit really is.
    pub fn arrangement(&self, mut place: impl FnMut(&UnitPath) -> Result<UnitPath>) -> Result<Arrangement> {
        let mut placed = |named: &[UnitPath], of_desktop: &str| -> Result<Vec<UnitPath>> {
            let of_desktop = self.desktop.then(|| Ok(of_desktop.parse()?));
            named.iter().map(&mut place).chain(of_desktop).collect()
        };
        let (services, background) =
            (placed(&self.services, DESKTOP[0])?, placed(&self.background, DESKTOP[1])?);
        let mut arrangement = Arrangement::of(&services, &background, self.memory_low)?;
        if self.kill_leaks {
            arrangement.kill_leaks();
        }
        Ok(arrangement)
    }

    pub fn volume(&self, request: &Applying<'_>) -> Result<Option<Volume>> {
        let (volume, args) = (self.caps.volume()?, &self.apply);
        let has_source = request.file.is_some()
            || args.database.is_some()
            || args.solution().is_some()
            || args.policy.is_given();
        ensure!(
            volume.is_none() || !has_source,
            UsageError(
                "the caps give the parameters, so leave -r, --database and any solution out".to_owned()
            )
        );
        Ok(volume)
    }
}

pub fn protect(args: &ProtectArgs, request: &Applying<'_>, asks: bool) -> Result<()> {
    let volume = args.volume(request)?;
    ensure!(
        systemd::is_running(Path::new("/")),
        "protect sets units up through systemd, which does not run here; -o DIR writes the files for another machine, \
         and `isobench apply` sets the parameters alone"
    );
    ensure!(
        !args.kill_leaks || systemd::runs_oomd(Path::new("/")),
        "--kill-leaks needs systemd-oomd, which does not run; install it, then run `systemctl enable --now systemd-oomd`"
    );
    let mut warnings = Vec::new();
    let mut arrangement = args.arrangement(|unit| Ok(unit.resolved(&mut warnings)?))?;
    let (journal, to_persist) = (request.open_journal("protect")?, args.apply.persist);
    let (Picks { served, skipped }, alternative) = picks(request, volume, arrangement.has_background())?;
    let assignments: Vec<Assignment> = served.iter().map(|pick| pick.assignment.clone()).collect();
    assignments.iter().try_for_each(|each| arrangement.limit_on(&each.disk, &each.recipe))?;
    arrangement.bound_leaks(&assignments)?;
    if let Some(alternative) = &alternative {
        alternative.check(to_persist).and_then(|()| alternative.arrange(&mut arrangement))?;
    }
    warnings.iter().chain(&arrangement.warnings).for_each(warn);
    let left: String = skipped.iter().map(|each| Skipped::text(each) + "\n").collect();
    ensure!(
        !served.is_empty() || alternative.is_some(),
        "{left}no disk has iocost parameters, and weights do nothing without them; {NO_PARAMETERS}"
    );
    served.iter().try_for_each(|pick| apply::check(&pick.assignment.disk, to_persist))?;

    let (plan, due) = (
        Plan::new(&arrangement, &assignments, alternative.as_ref(), to_persist)?,
        assignments.iter().map(|each| !each.is_done(to_persist)).collect::<Vec<_>>(),
    );
    let borrowed: Vec<&Pick> =
        served.iter().filter(|pick| pick.expected.is_some() && !pick.assignment.is_in_force()).collect();
    let checks = borrowed.iter().map(|pick| {
        format!(
            "read {} for five seconds, and stop unless it is about as fast as the drive measured",
            pick.assignment.disk.name
        )
    });
    let changes: Vec<String> = checks.chain(plan.changes.iter().cloned()).collect();
    let item = |change: &String| {
        format!("  - {}\n", change.split("\n  ").map(printable).collect::<Vec<_>>().join("\n  "))
    };
    let listed = format!("isobench will:\n{}", changes.iter().map(item).collect::<String>());

    let text = match &journal {
        _ if changes.is_empty() => "All of it is in force already. Nothing was changed.".to_owned(),
        None => listed + "Nothing was changed.",
        Some(journal) => {
            isobench_tui::log(listed.trim_end());
            if asks {
                host_run::ask()?;
            }
            borrowed.iter().try_for_each(|pick| check_speed(journal, pick, request))?;
            plan.carry_out(journal)?;
            conclusion(&plan, &assignments, alternative.as_ref(), to_persist)
        }
    };
    let applied = served
        .iter()
        .zip(due)
        .map(|(pick, is_due)| Applied::new(pick, to_persist, is_due, journal.is_some()))
        .collect();
    let outcome = Outcome {
        changed: !changes.is_empty(),
        in_force: journal.is_some(),
        changes,
        units: &plan.units,
        applied,
        skipped: Skipped::all(&skipped),
    };
    request.format.print(&outcome, &(left + &text))
}

/// Only a contest may choose another control than iocost.
fn picks(
    request: &Applying<'_>,
    volume: Option<Volume>,
    has_background: bool,
) -> Result<(Picks, Option<Alternative>)> {
    if let Some(volume) = volume {
        let disk = request.disk.named()?.map_or_else(apply::only_disk, Ok)?;
        return Ok((Pick::of_volume(disk, volume, has_background).into(), None));
    }
    let Some(path) = request.file else {
        return Ok((
            request.named_picks()?.map_or_else(|| unnamed_picks(request, has_background), Ok)?,
            None,
        ));
    };
    let contest = match Source::open(path)? {
        Source::Contest(contest) => contest,
        other => return Ok((request.picks_in(other, path)?, None)),
    };
    Ok(
        match request
            .picker()
            .of_contest(&contest, path)
            .with_context(|| format!("cannot deploy {}", path.display()))?
        {
            Deployment::Iocost(pick) => ((*pick).into(), None),
            Deployment::Other(alternative) => (Picks::default(), Some(*alternative)),
        },
    )
}

/// Each disk keeps what it has, or else gets its entry in the fetched database.
fn unnamed_picks(request: &Applying<'_>, has_background: bool) -> Result<Picks> {
    let (machine, mut disks) = (Snapshot::take(Path::new("/")), request.disk.disks()?);
    let chooses = request.args.solution().is_some() || request.args.policy.is_given();
    let mut kept = Vec::new();
    for reading in machine.disks.into_iter().filter(|_| !chooses) {
        let (Some(setting), Some(place)) =
            (reading.iocost.setting(), disks.iter().position(|disk| disk.number == reading.disk.number))
        else {
            continue;
        };
        let disk = disks.remove(place);
        if let Some(volume) = reading.volume() {
            kept.push(Pick::of_volume(disk, volume, has_background));
            continue;
        }
        if let Some(text) = setting.params().and_then(|params| params.qos.period_warning()) {
            warn(format!("{} keeps the parameters that it has, but {text}", disk.name));
        }
        let assignment = Assignment::new(disk, setting, reading.source.unwrap_or_default());
        kept.push(Pick { solution: "live".to_owned(), assignment, expected: None });
    }
    let mut picks = match isobench_db::fetch::fetched() {
        Some(database) if !disks.is_empty() => request.picks_of(&database, disks)?,
        None if chooses => {
            bail!("a solution is named, but nothing to take it from; add -r FILE or --database DIR")
        }
        _ => Picks {
            served: Vec::new(),
            skipped: disks.into_iter().map(|disk| (disk, "iocost is off for it".to_owned())).collect(),
        },
    };
    picks.served.splice(..0, kept);
    Ok(picks)
}

fn check_speed(
    journal: &Journal,
    Pick { solution, assignment, expected }: &Pick,
    request: &Applying<'_>,
) -> Result<()> {
    let Some(expected) = expected else { return Ok(()) };
    let ruling = expected.ruling(&assignment.disk.name, speed::measure(journal, &assignment.disk)?);
    heed(&ruling, solution, request.waivers()).context("nothing was changed")
}

fn conclusion(
    plan: &Plan,
    assignments: &[Assignment],
    alternative: Option<&Alternative>,
    to_persist: bool,
) -> String {
    let services: Vec<&str> =
        plan.units.iter().filter(|unit| unit.is_service).map(|unit| unit.path.name()).collect();
    let disks: Vec<&str> = assignments
        .iter()
        .map(|each| &each.disk)
        .chain(alternative.map(|own| &own.disk))
        .map(|disk| disk.name.as_str())
        .collect();
    let watching = if alternative.is_some() { "top" } else { "status" };
    format!(
        "The set-up for {} is in force on {}, {}.\n`isobench {watching}` shows it at work, and `sudo isobench restore` undoes it.",
        services.join(", "),
        disks.join(", "),
        if to_persist { "now and at each boot" } else { "until the next boot" }
    )
}

#[derive(Serialize)]
struct Outcome<'a> {
    changed: bool,
    in_force: bool,
    changes: Vec<String>,
    units: &'a [UnitSettings],
    applied: Vec<Applied>,
    skipped: Vec<Skipped<'a>>,
}
