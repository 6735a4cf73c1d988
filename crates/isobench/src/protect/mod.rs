//! `protect` on this machine.

mod args;
mod export;
mod governor;
mod show;
mod unit;

use anyhow::{Context, Result, ensure};
use isobench_daemon::learned_file::LearnedFile;
use isobench_deploy::{
    Change, Deployment, DiskPolicy, Lifetime, Machine, Settled, Target, Usage, Whereabouts, carry_out,
    plan_with_stopped_units, speed,
};
use isobench_report::{NextCommand, printable, quoted};
use isobench_tui::noting;
use serde::Serialize;

pub use self::args::{HELP, ProtectArgs, latency};
pub use self::export::export;
pub use self::governor::{governed, learned, watch};
pub use self::show::show;
use self::unit::Unit;
use crate::deploying::{Applied, Deploying, Skipped, skipped};
use crate::output;

const NO_PARAMETERS: &str = "add --adapt, and a governor learns them while the machine works. For fixed ones, give a cloud \
                             volume's caps with --iops and --bps, look the drive up after `isobench db fetch`, or measure it \
                             with `sudo isobench tune` and name the result with -r";

#[derive(Serialize)]
struct Protected<'a> {
    changed: bool,
    in_force: bool,
    changes: &'a [String],
    units: Vec<Unit<'a>>,
    applied: Vec<Applied<'a>>,
    /// The disks that the governor has.
    governed: Vec<&'a str>,
    skipped: Vec<Skipped<'a>>,
    uncovered: &'a [Uncovered<'a>],
}

#[derive(Serialize)]
struct Uncovered<'a> {
    unit: &'a str,
    device: &'a str,
}

pub fn protect(args: &ProtectArgs, request: &Deploying<'_>, asks: bool) -> Result<()> {
    let (parameters, order) = (args.parameters(request)?, args.order(request.force)?);
    let (journal, machine) = (request.open_journal("protect")?, request.machine()?);
    let order = noting(|notes| order.settle(&machine, notes))?;
    let find_usage = |units| noting(|notes| Usage::find(units, &machine, request.force || args.again, notes));
    let usage = order.request.as_ref().map(find_usage).transpose()?.unwrap_or_default();
    let fixed = request.choose(&parameters, &machine, order.request.as_ref().map(|units| (units, &usage)))?;
    ensure!(
        !args.adapt || order.request.is_some(),
        "--adapt needs to know whom to protect; add --service UNIT"
    );
    let governed = args
        .adapt
        .then(|| governor::governed(args.latency, request, &fixed, &usage, &machine))
        .transpose()?;
    let selection = governed.as_ref().unwrap_or(&fixed);
    let left: String = selection.skipped.iter().map(|each| printable(&each.to_string()) + "\n").collect();
    let wanted = noting(|notes| Deployment::protecting(selection, &order, &usage, &machine, notes))?;
    ensure!(
        !wanted.disks.is_empty(),
        "{left}no disk has iocost parameters, and weights do nothing without them; {NO_PARAMETERS}"
    );
    let changes = plan_with_stopped_units(&wanted, &machine)?;
    let checks = speed::checks(&fixed, order.lifetime, true, &machine)?;
    let lines: Vec<String> = checks
        .iter()
        .map(speed::Check::describe)
        .chain(changes.iter().filter_map(Change::describe))
        .collect();
    let listed = format!("isobench will:\n{}", output::bullets(&lines));
    if let Some(journal) = &journal {
        if !changes.is_empty() {
            isobench_tui::log(listed.trim_end());
            (asks && !args.again).then(output::ask).transpose()?;
        }
        noting(|notes| {
            checks.iter().try_for_each(|check| check.run(request.waivers(), &machine, journal, notes))
        })
        .context("nothing was changed")?;
        carry_out(&wanted, &changes, &machine, Some(journal))?;
    }
    let uncovered: Vec<_> = usage
        .uncovered(&wanted, &machine)
        .map(|(unit, disk)| Uncovered { unit, device: &disk.name })
        .collect();
    let gaps: String = gaps(&wanted, &uncovered, &machine, journal.is_some())
        .iter()
        .map(|line| printable(line) + "\n")
        .collect();
    let text = match &journal {
        _ if changes.is_empty() => format!("All of it is in force already. Nothing was changed.\n{gaps}"),
        None => format!("{listed}{gaps}Nothing was changed."),
        Some(_) => format!(
            "{}\n{gaps}`{}` shows it at work, and `{}` undoes it.",
            conclusion(&order, &wanted, &machine),
            NextCommand::new("status").for_terminal(),
            NextCommand::new("restore").as_root().for_terminal(),
        ),
    };
    let outcome = Protected {
        changed: !changes.is_empty(),
        in_force: journal.is_some(),
        changes: &lines,
        units: Unit::all_in(&wanted),
        applied: request.applied(selection, &changes, &machine),
        governed: (selection.chosen.iter())
            .filter_map(|(disk, choice)| choice.control.adaptive().and(Some(disk.name.as_str())))
            .collect(),
        skipped: skipped(selection),
        uncovered: &uncovered,
    };
    request.format.print(&outcome, &(left + &text))
}

fn conclusion(order: &Settled, wanted: &Deployment, machine: &Machine) -> String {
    let named = order
        .request
        .iter()
        .flat_map(|units| if units.services.is_empty() { &units.background } else { &units.services });
    let units: Vec<&str> = named.map(Target::name).collect();
    let disks: Vec<&str> = wanted
        .disks
        .iter()
        .filter_map(|policy| Some(policy.disk_in(&machine.disks)?.name.as_str()))
        .collect();
    format!(
        "The set-up{} is in force on {}, {}.",
        if units.is_empty() { String::new() } else { format!(" for {}", units.join(", ")) },
        disks.join(", "),
        show::lasting(order.lifetime == Lifetime::Persistent),
    )
}

/// What the set-up does not reach.
fn gaps(wanted: &Deployment, uncovered: &[Uncovered<'_>], machine: &Machine, is_made: bool) -> Vec<String> {
    let of_disk = |Uncovered { unit, device }: &Uncovered<'_>| {
        format!(
            "{unit} is not protected on {device}, where it has data. If the same parameters suit that disk: sudo isobench protect --again -D {device}"
        )
    };
    let mut lines: Vec<String> = uncovered.iter().map(of_disk).collect();
    let learned = LearnedFile::load(&machine.root).unwrap_or_default();
    let is_unknown = |policy: &DiskPolicy| {
        policy.disk_in(&machine.disks).zip(policy.control.adaptive()).is_some_and(|(disk, adaptive)| {
            learned.of(&machine.root, disk, &machine.disks, adaptive).model().is_none()
        })
    };
    if is_made && wanted.disks.iter().any(is_unknown) {
        lines.push("A neighbour gets through until the governor has learned the disk, which takes some seconds of its work.".to_owned());
    }
    let Some(protection) = &wanted.protection else { return lines };
    for unit in
        protection.units.iter().filter(|unit| protection.request.units().any(|named| *named == unit.path))
    {
        let name = unit.path.name();
        lines.extend(match unit.whereabouts(machine) {
            Whereabouts::Stopped if !unit.path.is_unit() => {
                Some(format!("Nothing runs as {name} now. It gets its settings within seconds of each start."))
            }
            Whereabouts::Stopped if is_made && protection.request.services.contains(&unit.path) => {
                Some(format!("{name} does not run. systemd will give it its settings when it starts."))
            }
            Whereabouts::AwaitingRestart(found) | Whereabouts::Moved(found) => Some(format!(
                "{name} runs as {found} until it is restarted, and its weight counts only there: sudo systemctl restart {}",
                quoted(name)
            )),
            _ => None,
        });
    }
    lines
}
