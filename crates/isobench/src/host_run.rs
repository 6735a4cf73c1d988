//! The steps around a run on this machine's own disk: checks, the list of changes, and consent.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use isobench_host::doctor::{self, Finding, Status};
use isobench_host::{Needs, TakeoverPlan, likely_writes, require_root};
use isobench_linux::journal::{Journal, Owner};
use isobench_model::annex::{Origin, Warning};
use isobench_model::units::{Bytes, Seconds};
use serde_json::json;

use crate::cli::{Cli, Command, UsageError};
use crate::doctor::{LAB_OFFER, table};
use crate::{output, setting};

/// A run that may begin.
pub struct Permit {
    pub journal: Journal,
    pub plan: TakeoverPlan,
    pub caveats: Vec<Warning>,
}

/// What is known beforehand of a run's size.
pub struct Forecast {
    pub time: Seconds,
    pub generating: Seconds,
    pub wbps: Option<Bytes>,
}

pub fn lock_and_recover() -> Result<Journal> {
    let root = Path::new("/");
    let journal = Journal::lock(root)?;
    if Journal::is_pending(root, Owner::Run) {
        output::log("An earlier run was cut off. Putting back what it changed:");
        journal.undo(Owner::Run)?.iter().for_each(|line| output::log(&format!("  {line}")));
    }
    Ok(journal)
}

/// `None` after a dry run.
pub fn permit(cli: &Cli, origin: &Origin, forecast: &Forecast) -> Result<Option<Permit>> {
    let privilege = require_root("measuring this machine");
    let journal = (privilege.is_ok() && !cli.dry_run).then(lock_and_recover).transpose()?;
    let (survey, needs) = (setting::survey(cli), Needs::of(&origin.profile));
    let findings = doctor::examine(&survey, &needs);
    let blocks =
        |finding: &&Finding| finding.status == Status::Blocker && !(cli.force && finding.can_be_forced);
    let blockers = table(findings.iter().filter(blocks));
    ensure!(blockers.is_empty(), "this machine cannot be measured as it is:\n{blockers}{LAB_OFFER}");
    if let (Err(error), false) = (privilege, cli.dry_run) {
        bail!("{error}. {LAB_OFFER}");
    }

    let plan = TakeoverPlan::new(&survey, &needs, cli.inherited.swappiness)?;
    let disk = survey.disk.as_ref().map_err(|reason| anyhow!(reason.clone()))?;
    let (writes, wbps) = likely_writes(disk, &needs, forecast.wbps, forecast.time, forecast.generating);
    let caveats = doctor::caveats(&findings);
    let items = |lines: &[String]| lines.iter().map(|line| format!("  - {line}\n")).collect::<String>();
    let text = format!(
        "To measure {disk}, isobench will:\n{}All of that is put back afterwards. Until the next boot:\n{}{}\
         It takes about {}, and writes about {writes} if the disk writes {wbps}/s.",
        items(&plan.changes),
        items(&plan.lasting),
        table(findings.iter().filter(|finding| finding.status >= Status::Caveat)),
        duration(forecast.time),
    );
    let Some(journal) = journal else {
        let document = json!({"changes": plan.changes, "lasting": plan.lasting, "warnings": caveats, "seconds": forecast.time, "writes": writes});
        let lines: Vec<String> = text.lines().map(isobench_report::printable).collect();
        output::print(&if cli.json { format!("{document:#}") } else { lines.join("\n") })?;
        return Ok(None);
    };
    output::log(&text);
    if !cli.yes && !matches!(cli.command, Some(Command::Run(_))) {
        ask()?;
    }
    // Read again, since the answer may have been long in coming.
    let plan = TakeoverPlan::new(&setting::survey(cli), &needs, cli.inherited.swappiness)?;
    Ok(Some(Permit { journal, plan, caveats }))
}

fn ask() -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        UsageError("there is no terminal to ask on; add --yes to go on".to_owned())
    );
    output::log("Go on? [y/N]");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "stopped; nothing was changed");
    Ok(())
}

pub fn duration(Seconds(seconds): Seconds) -> String {
    match seconds / 60.0 {
        minutes if minutes < 1.5 => "a minute".to_owned(),
        minutes if minutes < 100.0 => format!("{minutes:.0} minutes"),
        minutes => format!("{:.1} hours", minutes / 60.0),
    }
}
