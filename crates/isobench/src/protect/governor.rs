//! The parts of `protect` that are the governor's: its disks, `--watch` and `--learned`.

use anyhow::{Context, Result, ensure};
use isobench_daemon::DiskReport;
use isobench_daemon::learned_file::LearnedFile;
use isobench_deploy::{DiskPolicy, Machine, Selection, Usage};
use isobench_model::iocost::{IocostParams, Qos, Setting};
use isobench_model::units::Seconds;
use isobench_report::{printable, quoted};
use isobench_status::governor;
use isobench_telemetry::block::Disk;
use isobench_tui::noting;
use serde::Serialize;

use super::args::ProtectArgs;
use crate::deploying::Deploying;

/// The governor gets the named disks, or else those that the services use.
pub fn governed(
    latency: Option<Seconds>,
    request: &Deploying<'_>,
    fixed: &Selection,
    usage: &Usage,
    machine: &Machine,
) -> Result<Selection> {
    let wanted = Some(request.disk.all_named()?).filter(|named| !named.is_empty());
    Ok(fixed.adapting(&wanted.unwrap_or_else(|| usage.disks()), latency, machine))
}

#[derive(Serialize)]
struct Watched {
    disks: Vec<DiskReport>,
}

pub fn watch(args: &ProtectArgs, request: &Deploying<'_>, time: Seconds) -> Result<()> {
    let machine = request.machine()?;
    let order = args.order(request.force)?;
    let units = noting(|notes| order.settle(&machine, notes))?
        .request
        .context("name the unit to protect with --service")?;
    let usage = noting(|notes| Usage::find(&units, &machine, request.force, notes))?;
    let fixed = request.choose(&args.parameters(request)?, &machine, Some((&units, &usage)))?;
    let chosen = governed(args.latency, request, &fixed, &usage, &machine)?.chosen;
    let disks: Vec<_> =
        chosen.into_iter().filter_map(|(disk, choice)| Some((disk, choice.control.adaptive()?))).collect();
    let unit = units.units().next().map(|unit| quoted(unit.name())).unwrap_or_default();
    isobench_tui::log(&format!(
        "Nothing is changed. For {:.0} s, these are the decisions that the governor would make.",
        time.0
    ));
    let tell = |disk: &Disk, logged: &isobench_daemon::Logged| {
        isobench_tui::log(&format!("{}: {}", disk.name, logged.text))
    };
    let disks = isobench_daemon::watch(&machine, units, &disks, time, tell)?.with_context(|| {
        format!("the kernel does not count the IO of {unit}; start it, and run `sudo systemctl set-property --runtime {unit} IOAccounting=yes`")
    })?;
    let paragraph = |report: &DiskReport| match &governor::knowledge(report)[..] {
        [] => format!("No neighbour filled {}, so the governor would have held nobody back.", report.device),
        known => known.iter().fold(
            format!("On {}, it would allow this beside a neighbour:", report.device),
            |text, (_, line)| text + "\n  " + line,
        ),
    };
    let text = disks.iter().map(paragraph).collect::<Vec<_>>().join("\n");
    request.format.print(&Watched { disks }, &text)
}

#[derive(Serialize)]
struct Fixed<'a> {
    device: &'a str,
    #[serde(flatten)]
    params: IocostParams,
}

pub fn learned(request: &Deploying<'_>) -> Result<()> {
    let (machine, named) = (request.machine()?, request.disk.all_named()?);
    let (stored, file) = (machine.deployment()?, LearnedFile::load(&machine.root)?);
    let adaptive = |policy: &DiskPolicy| policy.disk_in(&machine.disks).zip(policy.control.adaptive());
    let mut disks: Vec<_> = stored.disks.iter().filter_map(adaptive).collect();
    disks.retain(|(disk, _)| named.is_empty() || named.iter().any(|other| other.number == disk.number));
    ensure!(
        !disks.is_empty(),
        "the governor has no such disk; `sudo isobench protect --adapt --service UNIT` starts it"
    );
    let (mut all, mut text) = (Vec::new(), String::new());
    for (disk, adaptive) in disks {
        let learned = file.of(&machine.root, disk, &machine.disks, adaptive);
        let Some(model) = learned.model() else { continue };
        if let Some(kinds) = governor::listed(&learned.measured(), false) {
            isobench_tui::warn(format!(
                "on {}, the governor has yet to measure {kinds}, so these parameters may not hold back a neighbour that does those",
                disk.name
            ));
        }
        let params = IocostParams { model, qos: Qos::PINNED };
        text += &printable(&format!("# {disk}"));
        text.extend(Setting::User(params).lines().map(|line| format!("\n{} {line}", disk.number)));
        text += "\n";
        all.push(Fixed { device: &disk.name, params });
    }
    ensure!(
        !all.is_empty(),
        "the governor has learned nothing yet, since no neighbour has filled a disk; try again after a backup"
    );
    request.format.print(&all, &text)
}
