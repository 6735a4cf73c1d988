//! The steps around a run on this machine's own disk: checks, the list of changes, and consent.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use isobench_host::doctor::{self, Status};
use isobench_host::{Needs, TakeoverPlan, likely_writes, require_root};
use isobench_linux::journal::{Journal, Owner};
use isobench_model::annex::{Origin, Warning};
use isobench_model::rig::Demands;
use isobench_model::units::{Bytes, Seconds};
use serde::Serialize;

use crate::doctor::lab_offer;
use crate::request::{Consent, Measuring, Purpose, UsageError};

/// What a dry run prints.
#[derive(Default, Serialize)]
pub struct Rehearsal {
    pub changes: Vec<String>,
    pub lasting: Vec<String>,
    pub warnings: Vec<Warning>,
    pub seconds: Seconds,
    pub writes: Option<Bytes>,
}

/// A run that may begin.
pub struct Permit {
    pub journal: Journal,
    pub plan: TakeoverPlan,
    pub caveats: Vec<Warning>,
    /// As `doctor` prints them.
    pub findings: String,
}

/// What is known beforehand of a run's size.
pub struct Forecast {
    pub demands: Demands,
    pub time: Seconds,
    pub generating: Seconds,
    pub wbps: Option<Bytes>,
}

pub fn lock_and_recover() -> Result<Journal> {
    let root = Path::new("/");
    let journal = Journal::lock(root)?;
    if Journal::is_pending(root, Owner::Run) {
        isobench_tui::log("An earlier run was cut off. Putting back what it changed:");
        journal.undo(Owner::Run)?.iter().for_each(|line| isobench_tui::log(&format!("  {line}")));
    }
    Ok(journal)
}

/// `None` after a dry run.
pub fn permit(request: &Measuring, origin: &Origin, forecast: &Forecast) -> Result<Option<Permit>> {
    let privilege = require_root("measuring this machine");
    let is_dry_run = request.consent == Consent::DryRun;
    let journal = (privilege.is_ok() && !is_dry_run).then(lock_and_recover).transpose()?;
    let offer = match request.purpose {
        Purpose::Try | Purpose::Tour | Purpose::Demo => lab_offer(&request.purpose.to_string()),
        Purpose::Tune | Purpose::Verify | Purpose::Run => lab_offer("tune"),
    };
    let (survey, needs) = (request.machine.disk.survey(), Needs::only_for(&origin.profile, forecast.demands));
    let findings = doctor::examine(&survey, &needs);
    let blockers = doctor::table(findings.iter().filter(|finding| finding.blocks(request.force)));
    ensure!(blockers.is_empty(), "this machine cannot be measured as it is:\n{blockers}{offer}");
    if let (Err(error), false) = (privilege, is_dry_run) {
        bail!("{error}. {offer}");
    }

    let plan = TakeoverPlan::new(&survey, &needs, request.overrides.swappiness)?;
    let disk = survey.disk.as_ref().map_err(|reason| anyhow!(reason.clone()))?;
    let (writes, wbps) = likely_writes(disk, &needs, forecast.wbps, forecast.time, forecast.generating);
    let caveats = doctor::caveats(&findings);
    let items = |lines: &[String]| lines.iter().map(|line| format!("  - {line}\n")).collect::<String>();
    let text = format!(
        "To measure {disk}, isobench will:\n{}All of that is put back afterwards. Until the next boot:\n{}{}\
         It takes about {}, and writes about {writes} if the disk writes {wbps}/s.",
        items(&plan.changes),
        items(&plan.lasting),
        doctor::table(findings.iter().filter(|finding| finding.status >= Status::Caveat)),
        duration(forecast.time),
    );
    let Some(journal) = journal else {
        let document = Rehearsal {
            changes: plan.changes,
            lasting: plan.lasting,
            warnings: caveats,
            seconds: forecast.time,
            writes: Some(writes),
        };
        let lines: Vec<String> = text.lines().map(isobench_report::printable).collect();
        request.format.print(&document, &lines.join("\n"))?;
        return Ok(None);
    };
    isobench_tui::log(&text);
    if request.consent == Consent::Ask {
        ask()?;
    }
    // Read again, since the answer may have been long in coming.
    let plan = TakeoverPlan::new(&request.machine.disk.survey(), &needs, request.overrides.swappiness)?;
    Ok(Some(Permit { journal, plan, caveats, findings: doctor::table(&findings) }))
}

/// The dry run of what needs no host.
pub fn rehearse_elsewhere(request: &Measuring, time: Seconds) -> Result<()> {
    let text = format!("This changes nothing on this machine, and takes about {}.", duration(time));
    request.format.print(&Rehearsal { seconds: time, ..Rehearsal::default() }, &text)
}

pub fn ask() -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        UsageError("there is no terminal to ask on; add --yes to go on".to_owned())
    );
    isobench_tui::log("Go on? [y/N]");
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
