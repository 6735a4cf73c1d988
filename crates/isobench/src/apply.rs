//! `apply` and `restore`.

use std::path::Path;

use anyhow::{Context, Result};
use isobench_deploy::{DeployError, Deployment, Machine, Selection, carry_out, plan, speed};
use isobench_host::require_root;
use isobench_linux::journal::Journal;
use isobench_model::iocost::IocostParams;
use isobench_model::parse::UsageError;
use isobench_report::printable;
use isobench_status::{Snapshot, mistakes};
use isobench_tui::{noting, warn};
use serde::Serialize;

use crate::deploying::{Applied, Deploying, Skipped, skipped};
use crate::output::{self, Format};

#[derive(Serialize)]
struct AppliedToAll<'a> {
    changed: bool,
    applied: &'a [Applied<'a>],
    skipped: Vec<Skipped<'a>>,
}

pub fn apply(request: &Deploying<'_>, weighs_pods: bool) -> Result<()> {
    let lack = "this command needs a result file; name one with -r FILE, a --database, or `auto` for the kernel's own model";
    let parameters = request.named_parameters()?.ok_or_else(|| UsageError(lack.to_owned()))?;
    let machine = request.machine()?;
    let (mut selection, lifetime) = (request.choose(&parameters, &machine, None)?, request.args.lifetime());
    // A disk that cannot take the parameters is refused before anything is locked or read.
    Deployment::applying(&selection, lifetime, &machine)?;
    let journal = if selection.chosen.is_empty() { None } else { request.open_journal("apply")? };
    let machine = request.machine()?;
    journal.iter().try_for_each(|journal| check_speeds(request, &mut selection, &machine, journal))?;
    let mut wanted = Deployment::applying(&selection, lifetime, &machine)?;
    if weighs_pods && !machine.has_pods() {
        warn("no pod gets a weight, since there is no kubepods cgroup at the top of /sys/fs/cgroup");
    }
    wanted.weighs_pods = weighs_pods && machine.has_pods() && !wanted.disks.is_empty();
    let changes = plan(&wanted, &machine);
    journal.iter().try_for_each(|journal| carry_out(&wanted, &changes, &machine, Some(journal)))?;
    let applied = request.applied(&selection, &changes, &machine);
    warn_if_inert(&selection, wanted.weighs_pods);

    if let (None, [only]) = (&request.args.database, &applied[..]) {
        return request.format.print(only, &describe(only));
    }
    let mut lines: Vec<String> = applied.iter().map(describe).collect();
    lines.extend(selection.skipped.iter().map(|each| printable(&each.to_string())));
    lines.extend(
        (wanted.weighs_pods && journal.is_some())
            .then(|| "The pods are weighted by their QoS classes.".into()),
    );
    let outcome =
        AppliedToAll { changed: !changes.is_empty(), applied: &applied, skipped: skipped(&selection) };
    request.format.print(&outcome, &lines.join("\n"))
}

/// A disk that a database's entry does not suit is no failure, unless it is named.
pub fn check_speeds(
    request: &Deploying<'_>,
    selection: &mut Selection,
    machine: &Machine,
    journal: &Journal,
) -> Result<()> {
    let mut unsuited = Vec::new();
    for check in speed::checks(selection, request.args.lifetime(), false, machine)? {
        match noting(|notes| check.run(request.waivers(), machine, journal, notes)) {
            Err(refusal @ DeployError::Guard(_))
                if request.args.database.is_some() && request.disk.device.is_none() =>
            {
                unsuited
                    .push(isobench_deploy::Skipped { disk: check.disk.clone(), reason: refusal.to_string() })
            }
            outcome => outcome.context("nothing was changed")?,
        }
    }
    selection.chosen.retain(|(disk, _)| unsuited.iter().all(|each| each.disk.number != disk.number));
    selection.skipped.extend(unsuited);
    Ok(())
}

fn warn_if_inert(selection: &Selection, weighs_pods: bool) {
    let machine = Snapshot::take(Path::new("/"));
    let ours = machine
        .disks
        .iter()
        .filter(|reading| selection.chosen.iter().any(|(disk, _)| disk.number == reading.disk.number));
    let mut reasons: Vec<String> = ours
        .flat_map(|reading| mistakes::keeping_iocost_inert(&machine, reading))
        .map(|found| found.text)
        .collect();
    reasons.sort();
    reasons.dedup();
    if !reasons.is_empty() {
        let cure = match weighs_pods {
            true => "`isobench status` has the fixes".to_owned(),
            false => format!("This sets the rest: {}", isobench_status::PROTECT),
        };
        warn(format!("the parameters protect nothing yet: {}. {cure}", reasons.join("; ")));
    }
}

fn describe(applied: &Applied<'_>) -> String {
    let lasting = match &applied.persisted_by {
        _ if !applied.in_force || !applied.changed => "Nothing was changed.".to_owned(),
        Some(file) => format!("{} sets it at each boot. `isobench restore` undoes both.", file.display()),
        None => "It holds until the next boot, or `isobench restore`.".to_owned(),
    };
    let state = match (applied.changed, applied.in_force) {
        (false, _) => "is already",
        (true, false) => "would be put",
        (true, true) => "is",
    };
    let title = printable(&format!("{} {state} in force on {}:", applied.solution, applied.disk));
    let lines = |IocostParams { model, qos }| format!("  io.cost.model: {model}\n  io.cost.qos:   {qos}\n");
    format!("{title}\n{}{lasting}", applied.params.map(lines).unwrap_or_default())
}

#[derive(Serialize)]
struct Restored<'a> {
    restored: &'a [String],
    would_restore: &'a [String],
}

pub fn restore(is_dry_run: bool, format: Format) -> Result<()> {
    let root = Path::new("/");
    if is_dry_run {
        let lines = isobench_deploy::preview_restore(root)?;
        let text = match lines.is_empty() {
            true => "There is nothing to put back.".to_owned(),
            false => format!("isobench would:\n{}Nothing was changed.", output::bullets(&lines)),
        };
        return format.print(&Restored { restored: &[], would_restore: &lines }, &text);
    }
    let has_work = || isobench_deploy::preview_restore(root).map_or(true, |lines| !lines.is_empty());
    let restored = match require_root("restore") {
        Ok(()) => isobench_deploy::restore(root)?,
        Err(error) if has_work() => return Err(error.into()),
        Err(_) => Vec::new(),
    };
    let text = match &restored[..] {
        [] => "There was nothing to put back.".to_owned(),
        lines => lines.iter().map(|line| printable(line) + "\n").collect(),
    };
    format.print(&Restored { restored: &restored, would_restore: &[] }, &text)
}
