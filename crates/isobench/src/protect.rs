//! `protect`, on this machine or as files for others.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use isobench_deploy::{
    Candidate, Change, Deployment, Machine, MemoryLow, Parameters, Request, Selection, UnitPath, carry_out,
    export, plan, speed,
};
use isobench_model::parse::UsageError;
use isobench_report::{NextCommand, printable};
use isobench_telemetry::pseudo_file::{name_of, under};
use isobench_tui::noting;
use serde::Serialize;

use crate::deploying::{Applied, ApplyArgs, Deploying, Skipped, skipped};
use crate::output;
use crate::volume::CapsArgs;

pub const HELP: &str = "\
Give a volume's caps as they were provisioned. Without caps, -r or --database, a disk keeps the parameters that it has, or gets \
its entry in the database of `isobench db fetch`.";

const NO_PARAMETERS: &str = "measure it with `sudo isobench tune` and name the result with -r, look it up after \
                             `isobench db fetch`, or give a cloud volume's caps with --iops and --bps";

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
    fn units(&self) -> Result<Request> {
        let (mut services, mut background) = (self.services.clone(), self.background.clone());
        if self.desktop {
            services.push("user.slice".parse()?);
            background.push("system.slice".parse()?);
        }
        Ok(Request { services, background, memory_low: self.memory_low, kills_leaks: self.kill_leaks })
    }

    fn parameters(&self, request: &Deploying<'_>) -> Result<Parameters> {
        let names_solution = self.apply.solution().is_some() || self.apply.policy.is_given();
        if let Some(volume) = self.caps.volume()? {
            ensure!(
                request.file.is_none() && self.apply.database.is_none() && !names_solution,
                UsageError(
                    "the caps give the parameters, so leave -r, --database and any solution out".to_owned()
                )
            );
            return Ok(Parameters::Candidates(vec![Candidate::Caps(volume)]));
        }
        let fetched = || isobench_db::fetch::fetched().map(|path| request.database(path));
        Ok(match (request.named_parameters()?, fetched()) {
            (Some(named), _) => named,
            (None, Some(database)) if names_solution => Parameters::Database(database),
            (None, None) if self.output.is_some() => bail!(UsageError(
                "name the parameters with -r FILE, --database DIR, or --iops and --bps, or run `isobench db fetch` first".to_owned()
            )),
            (None, None) if names_solution => {
                bail!("a solution is named, but nothing to take it from; add -r FILE or --database DIR")
            }
            (None, database) => Parameters::InForce(database),
        })
    }
}

#[derive(Serialize)]
struct Protected<'a> {
    changed: bool,
    in_force: bool,
    changes: &'a [String],
    units: Vec<Unit<'a>>,
    applied: Vec<Applied<'a>>,
    skipped: Vec<Skipped<'a>>,
}

pub fn protect(args: &ProtectArgs, request: &Deploying<'_>, asks: bool) -> Result<()> {
    let (parameters, units) = (args.parameters(request)?, args.units()?);
    let units = noting(|notes| units.resolved(notes))?;
    let (journal, machine) = (request.open_journal("protect")?, request.machine()?);
    let selection = request.choose(&parameters, &machine, units.has_background())?;
    let left: String = selection.skipped.iter().map(|each| printable(&each.to_string()) + "\n").collect();
    ensure!(
        !selection.chosen.is_empty(),
        "{left}no disk has iocost parameters, and weights do nothing without them; {NO_PARAMETERS}"
    );
    let wanted =
        noting(|notes| Deployment::protecting(&selection, &units, args.apply.lifetime(), &machine, notes))?;
    let changes = plan(&wanted, &machine);

    let to_check = selection.chosen.iter().filter(|(disk, choice)| {
        let is_new =
            |change: &Change| matches!(change, Change::Iocost { disk: target, .. } if target.number == disk.number);
        choice.expected.is_some() && changes.iter().any(is_new)
    });
    let checks = to_check.clone().map(|(disk, _)| {
        format!(
            "read {} for five seconds, and stop unless it is about as fast as the drive measured",
            disk.name
        )
    });
    let lines: Vec<String> = checks.chain(changes.iter().filter_map(Change::describe)).collect();
    let item = |line: &String| {
        format!("  - {}\n", line.split("\n  ").map(printable).collect::<Vec<_>>().join("\n  "))
    };
    let listed = format!("isobench will:\n{}", lines.iter().map(item).collect::<String>());
    if let Some(journal) = &journal {
        if !changes.is_empty() {
            isobench_tui::log(listed.trim_end());
            asks.then(output::ask).transpose()?;
        }
        for (_, choice) in to_check {
            noting(|notes| speed::check(choice, request.waivers(), &machine, journal, notes))
                .context("nothing was changed")?;
        }
        carry_out(&wanted, &changes, &machine, Some(journal))?;
    }
    let text = match &journal {
        _ if changes.is_empty() => "All of it is in force already. Nothing was changed.".to_owned(),
        None => listed + "Nothing was changed.",
        Some(_) => conclusion(&units, &selection, args.apply.persist),
    };
    let outcome = Protected {
        changed: !changes.is_empty(),
        in_force: journal.is_some(),
        changes: &lines,
        units: Unit::all_in(&wanted),
        applied: request.applied(&selection, &changes, &machine),
        skipped: skipped(&selection),
    };
    request.format.print(&outcome, &(left + &text))
}

fn conclusion(units: &Request, selection: &Selection, persists: bool) -> String {
    let services: Vec<&str> = units.services.iter().map(UnitPath::name).collect();
    let disks: Vec<&str> = selection.chosen.iter().map(|(disk, _)| disk.name.as_str()).collect();
    let has_iocost = selection.chosen.iter().all(|(_, choice)| choice.control.setting().is_some());
    format!(
        "The set-up for {} is in force on {}, {}.\n`{}` shows it at work, and `{}` undoes it.",
        services.join(", "),
        disks.join(", "),
        if persists { "now and at each boot" } else { "until the next boot" },
        NextCommand::new(if has_iocost { "status" } else { "top" }).for_terminal(),
        NextCommand::new("restore").as_root().for_terminal(),
    )
}

#[derive(Serialize)]
struct Exported<'a> {
    changed: bool,
    files: &'a [String],
    units: Vec<Unit<'a>>,
}

/// `folder` stands for `/`.
pub fn export(folder: &Path, args: &ProtectArgs, request: &Deploying<'_>) -> Result<()> {
    let named = request.disk.device.as_deref().map(export::disk_named).transpose()?;
    let (parameters, units) = (args.parameters(request)?, args.units()?);
    ensure!(
        matches!(parameters, Parameters::Candidates(_)) || (named.is_none() && !args.apply.any_firmware),
        UsageError("a database's rules go by model and firmware, so leave -D and --any-firmware out; `db lookup -r FILE` saves one entry".to_owned())
    );
    let chosen = request.wishing("export", name_of, units.has_background(), |wish, notes| {
        parameters.choose_elsewhere(named, wish, notes)
    })?;
    let (wanted, machine) =
        (noting(|notes| Deployment::exporting(&chosen, &units, notes))?, Machine::read(folder, None)?);
    let changes = plan(&wanted, &machine);
    if !request.is_dry_run {
        carry_out(&wanted, &changes, &machine, None)?;
    }
    let shown = |path: &PathBuf| under(folder, path).to_string_lossy().into_owned();
    let files: Vec<String> = export::paths(&wanted).iter().map(shown).collect();
    let mut lines: Vec<String> = wanted
        .protection
        .iter()
        .flat_map(|protection| &protection.units)
        .map(|unit| format!("{}: {}", unit.path, unit.summary()))
        .collect();
    lines.extend(chosen.iter().map(|(disks, choice)| format!("{disks}: {}", choice.source.text)));
    lines
        .extend([String::new(), if request.is_dry_run { "It would write:" } else { "It wrote:" }.to_owned()]);
    lines.extend(files.iter().map(|file| format!("  {file}")));
    for change in &changes {
        if let Change::StaleDropIn(file, _) = change {
            lines.push(format!("  and no longer {}", shown(&file.path)));
        }
    }
    let text = lines.iter().map(|line| printable(line) + "\n").collect::<String>()
        + "\nInstall them under / on each machine, then reboot it, or run this and restart the units:\n  \
           systemctl daemon-reload && udevadm control --reload && udevadm trigger --subsystem-match=block\n\
           A unit that lies in another slice than is shown here has to be named as SLICE/UNIT.";
    request
        .format
        .print(&Exported { changed: !changes.is_empty(), files: &files, units: Unit::all_in(&wanted) }, &text)
}

#[derive(Serialize)]
struct Unit<'a> {
    unit: &'a str,
    cgroup: String,
    io_weight: Option<u32>,
    cpu_weight: Option<u32>,
    memory_low: Option<String>,
}

impl<'a> Unit<'a> {
    fn all_in(deployment: &'a Deployment) -> Vec<Self> {
        let units = deployment.protection.iter().flat_map(|protection| &protection.units).map(|unit| {
            let (io_weight, cpu_weight) = unit.weights.map(|weights| (weights.io, weights.cpu)).unzip();
            let memory_low = unit.memory_low.map(|low| low.to_string());
            Self { unit: unit.path.name(), cgroup: unit.path.to_string(), io_weight, cpu_weight, memory_low }
        });
        units.collect()
    }
}
