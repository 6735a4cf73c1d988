//! `doctor`: what stands between this machine and a run.

use anyhow::{Result, ensure};
use isobench_host::Needs;
use isobench_host::doctor::{self, Finding, Status};
use isobench_model::sysinfo::Drive;
use isobench_report::printable;
use serde_json::json;

use crate::cli::{Cli, UsageError};
use crate::{output, setting};

pub const LAB_OFFER: &str =
    "`isobench tune --lab` measures an emulated disk in a QEMU guest instead, without root";

pub fn doctor(cli: &Cli) -> Result<()> {
    ensure!(!cli.lab, UsageError("doctor examines this machine, not the lab; leave --lab out".to_owned()));
    let (survey, origin) = (setting::survey(cli), setting::origin(cli, cli.quick)?);
    let findings = doctor::examine(&survey, &Needs::of(&origin.profile));
    let can_run = findings.iter().all(|finding| finding.status != Status::Blocker);
    if cli.json {
        let drive = survey.disk.as_ref().ok().map(|disk| disk.drive(&survey.root));
        output::print(&format!(
            "{:#}",
            json!({
                "can_run": can_run,
                "device": drive.as_ref().map(|drive| &drive.device),
                "model": drive.as_ref().map(Drive::model),
                "firmware": drive.as_ref().map(Drive::firmware),
                "mem_profile": origin.profile.memory.gib.unwrap_or(0),
                "host": origin.host,
                "findings": findings,
            })
        ))?;
    } else {
        let next = if can_run { "\nThis machine can be measured: sudo isobench tune" } else { "" };
        output::print(&format!("{}{next}", table(&findings)))?;
    }
    ensure!(can_run, "this machine cannot be measured as it is; {LAB_OFFER}");
    Ok(())
}

pub fn table<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let row = |Finding { name, status, reason, fix, .. }: &Finding| {
        let fix = fix.as_ref().map(|fix| format!("{:22}fix: {}\n", "", printable(fix)));
        format!("{:9}{name:13}{}\n{}", status.name(), printable(reason), fix.unwrap_or_default())
    };
    findings.into_iter().map(row).collect()
}
