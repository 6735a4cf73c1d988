//! `protect -o`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use isobench_analysis::trust::Guard;
use isobench_deploy::{Change, Deployment, Machine, Parameters, carry_out, export, plan};
use isobench_model::parse::UsageError;
use isobench_report::printable;
use isobench_telemetry::pseudo_file::{name_of, under};
use isobench_tui::noting;
use serde::Serialize;

use super::args::ProtectArgs;
use super::unit::Unit;
use crate::deploying::Deploying;

#[derive(Serialize)]
struct Exported<'a> {
    changed: bool,
    files: &'a [String],
    units: Vec<Unit<'a>>,
}

/// `folder` stands for `/`.
pub fn export(folder: &Path, args: &ProtectArgs, request: &Deploying<'_>) -> Result<()> {
    let trusts_kernel_names = request.force || args.apply.waive.contains(&Guard::Drive);
    let named = request
        .disk
        .device
        .as_deref()
        .map(|name| export::disk_named(name, trusts_kernel_names))
        .transpose()?;
    let (parameters, units, here) =
        (args.parameters(request)?, args.order(request.force)?.request, Machine::bare(Path::new("/")));
    let units =
        noting(|notes| units.resolved_for_export(&here, request.force, notes))?.with_background_moved(&here);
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
           A unit that lies in another slice than is shown here has to be named as SLICE/UNIT."
        + if units.follows() {
            "\nisobench.service runs isobench, which has to be in /usr/bin or /usr/local/bin there."
        } else {
            ""
        };
    request
        .format
        .print(&Exported { changed: !changes.is_empty(), files: &files, units: Unit::all_in(&wanted) }, &text)
}
