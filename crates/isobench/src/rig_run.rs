//! Gives some work a rig: a lab guest, or this machine for as long as that takes.

use std::path::Path;

use anyhow::{Result, anyhow};
use isobench_host::Takeover;
use isobench_host::rig_process::RigProcess;
use isobench_lab::{LabChoice, LabRig};
use isobench_model::rig::Rig;
use isobench_tui::Logger;

use crate::host_run::Permit;

const EMULATOR_RETRIES: u32 = 2;

/// `work` must go on from where it stopped, if it is called again.
pub fn in_lab<T>(
    lab: &LabChoice,
    logger: &Logger,
    mut work: impl FnMut(&mut dyn Rig) -> Result<T>,
) -> Result<T> {
    let mut retries = 0..EMULATOR_RETRIES;
    loop {
        let log = logger.clone();
        let mut rig = LabRig::new(lab, move |line| log.line(line));
        match work(&mut rig) {
            Err(_) if rig.fell_to_emulator_bug() && retries.next().is_some() => {
                logger.line("the guest crashed on a known race in QEMU's emulation; resuming in a new one");
            }
            outcome => return outcome,
        }
    }
}

/// `file` is where the work leaves its result.
pub fn on_host<T>(
    Permit { journal, plan, .. }: &Permit,
    with_iocost_off: bool,
    logger: &Logger,
    file: Option<&Path>,
    work: impl FnOnce(&mut dyn Rig) -> Result<T>,
) -> Result<T> {
    let takeover = Takeover::begin(journal, plan, with_iocost_off)?;
    let outcome = RigProcess::start(&takeover).map_err(Into::into).and_then(|mut rig| work(&mut rig));
    logger.line("putting the machine back");
    match (takeover.end(), outcome, file) {
        (Ok(()), outcome, _) => outcome,
        (Err(undoing), Ok(_), Some(file)) => {
            Err(anyhow!("the result is in {}, but {undoing}", file.display()))
        }
        (Err(undoing), Ok(_), None) => Err(undoing.into()),
        (Err(undoing), Err(error), _) => Err(anyhow!("{error:#}\nAlso, {undoing}")),
    }
}
