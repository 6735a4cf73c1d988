//! `doctor`: what stands between this machine and a run.

use anyhow::{Result, ensure};
use isobench_host::RequiredResources;
use isobench_host::doctor::{self, Finding};
use isobench_model::extension::HostStorage;
use isobench_model::sysinfo::Drive;
use isobench_report::NextCommand;
use isobench_runner::{MachineChoice, Purpose, lab_offer};
use serde::Serialize;

use crate::output::Format;

#[derive(Serialize)]
struct Examination<'a> {
    can_run: bool,
    device: Option<&'a str>,
    model: Option<&'a str>,
    firmware: Option<&'a str>,
    mem_profile: u32,
    host: Option<HostStorage>,
    findings: &'a [Finding],
}

pub fn doctor(machine: &MachineChoice, force: bool, format: Format) -> Result<()> {
    let survey = machine.disk.survey();
    let origin = machine.profile.on_host(&survey)?;
    let findings = doctor::examine(&survey, &RequiredResources::of(&origin.profile));
    let can_run = findings.iter().all(|finding| !finding.blocks(force));
    let drive = survey.disk.as_ref().ok().map(|disk| disk.drive(&survey.root));
    let document = Examination {
        can_run,
        device: drive.as_ref().map(|drive| &*drive.device),
        model: drive.as_ref().map(Drive::model),
        firmware: drive.as_ref().map(Drive::firmware),
        mem_profile: origin.profile.memory.gib.unwrap_or(0),
        host: origin.host,
        findings: &findings,
    };
    let tune = NextCommand::new("tune").as_root().for_terminal();
    let next = if can_run { format!("\nThis machine can be measured: {tune}") } else { String::new() };
    let scope = "These checks are for a run that measures a disk, such as `tune`, and `-d` chooses that disk.\n\
                 `why` and `protect` need no such run, and check what they need themselves.";
    format.print(&document, &format!("{scope}\n\n{}{next}", doctor::table(&findings)))?;
    ensure!(can_run, "this machine cannot be measured as it is; {}", lab_offer(Purpose::Tune));
    Ok(())
}
