//! `apply --database`: each disk of this machine gets its own entry's solution.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use isobench_analysis::tune::Solve;
use isobench_db::{Directory, Query};
use isobench_host::apply;
use isobench_model::iocost::IocostParams;
use isobench_model::tune::Certainty;
use isobench_report::printable;
use isobench_telemetry::block::Disk;
use serde::Serialize;

use crate::apply::{Applied, ApplyArgs, Applying};
use crate::db;

/// A disk that the database cannot serve is no failure: most machines of a fleet have one.
pub fn apply_all(
    database: &Path,
    solve: Solve,
    request @ &Applying { args, force, .. }: &Applying<'_>,
) -> Result<()> {
    let directory = db::open(database, solve)?;
    // A mistyped name would otherwise skip every disk of a fleet, and succeed.
    if let Some(name) = args.solution() {
        ensure!(
            directory.index.drives.iter().any(|entry| entry.solutions.contains_key(name)),
            "no drive in {} has a safe solution {name:?}; `isobench --json db lookup` lists those of a drive",
            database.display()
        );
    }
    let (mut served, mut skipped) = (Vec::new(), Vec::new());
    for disk in request.disk.disks()? {
        match params_for(&disk, &directory, args, force) {
            Ok((name, params)) => served.push((disk, name, params)),
            Err(reason) if request.disk.device.is_some() => bail!("cannot apply to {disk}: {reason}"),
            Err(reason) => skipped.push((disk, reason)),
        }
    }
    // All are checked before any is changed.
    served.iter().try_for_each(|(disk, _, params)| apply::check(disk, params, args.persist))?;
    let journal = if served.is_empty() { None } else { request.open_journal()? };
    let applied =
        served.iter().map(|(disk, name, params)| Applied::to(disk, name, params, args, journal.as_ref()));
    let applied = applied.collect::<Result<Vec<_>>>()?;

    let left_alone = skipped.iter().map(|(disk, reason)| Skipped { device: &disk.name, reason }).collect();
    let document =
        Outcome { changed: applied.iter().any(|each| each.changed), applied: &applied, skipped: left_alone };
    let left = skipped.iter().map(|(disk, reason)| printable(&format!("{disk} is left as it is: {reason}")));
    request
        .format
        .print(&document, &applied.iter().map(Applied::text).chain(left).collect::<Vec<_>>().join("\n"))
}

fn params_for(
    disk: &Disk,
    directory: &Directory,
    args: &ApplyArgs,
    force: bool,
) -> Result<(String, IocostParams), String> {
    let drive = disk.drive(Path::new("/"));
    let answer = directory.find(&Query::Disk(&drive), args.any_firmware).pop().ok_or("it has no entry")?;
    let (name, offer) = answer.offer(args.solution(), args.allow_emulated, force)?;
    let doubt = (offer.verdict == Some(Certainty::NeedsMoreData))
        .then(|| format!("{name} is at {}", offer.assurance()));
    for note in answer.notes.iter().chain(answer.entry.iter().flat_map(|entry| &entry.warnings)).chain(&doubt)
    {
        isobench_tui::log(&printable(&format!("warning: {}: {note}", disk.name)));
    }
    Ok((name.to_owned(), IocostParams { model: offer.model, qos: offer.qos }))
}

#[derive(Serialize)]
struct Outcome<'a> {
    changed: bool,
    applied: &'a [Applied],
    skipped: Vec<Skipped<'a>>,
}

#[derive(Serialize)]
struct Skipped<'a> {
    device: &'a str,
    reason: &'a str,
}
