//! `apply --database`: each disk of this machine gets its own entry's solution.

use std::path::Path;

use anyhow::{Result, bail};
use isobench_analysis::tune::Solve;
use isobench_db::{Choice, Directory, Grant, Policy, Query};
use isobench_host::apply;
use isobench_model::iocost::IocostParams;
use isobench_report::printable;
use isobench_telemetry::block::Disk;
use serde::Serialize;

use crate::apply::{Applied, Applying};
use crate::db;

/// A disk that the database cannot serve is no failure: most machines of a fleet have one.
pub fn apply_all(
    database: &Path,
    solve: Solve,
    request @ &Applying { args, .. }: &Applying<'_>,
) -> Result<()> {
    let (directory, mut policy) = (db::open(database, solve)?, args.policy.policy());
    policy.choices.splice(..0, args.solution().map(|name| Choice { model: None, solution: name.to_owned() }));
    policy.check(database, &directory.index.drives)?;
    let (mut served, mut skipped) = (Vec::new(), Vec::new());
    for disk in request.disk.disks()? {
        match params_for(&disk, &directory, &policy, request) {
            Ok((name, params)) => served.push((disk, name, params)),
            Err(reason) if request.disk.device.is_some() => bail!("cannot apply to {disk}: {reason}"),
            Err(reason) => skipped.push((disk, reason)),
        }
    }
    // All are checked before any is changed.
    served.iter().try_for_each(|(disk, ..)| apply::check(disk, args.persist))?;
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
    policy: &Policy,
    request: &Applying<'_>,
) -> Result<(String, IocostParams), String> {
    apply::obstacle(disk).map_or(Ok(()), Err)?;
    let drive = disk.drive(Path::new("/"));
    let answer =
        directory.find(&Query::Disk(&drive), request.args.any_firmware).pop().ok_or("it has no entry")?;
    let Grant { solution, params, warnings } = answer.grant(policy, request.waivers())?;
    warnings
        .iter()
        .for_each(|text| isobench_tui::log(&printable(&format!("warning: {}: {text}", disk.name))));
    Ok((solution, params))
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
