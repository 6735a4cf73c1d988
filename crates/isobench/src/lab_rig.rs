//! The rig inside a lab guest, which boots when it is first needed.

use std::time::Duration;

use isobench_lab::{Accel, Guest, GuestConfig, LabError};
use isobench_model::lab_disk::LabDisk;
use isobench_model::rig::{Inspection, Rig, RigError, RigEvent, Ticket};
use isobench_model::scenario::Scenario;
use isobench_model::units::Bytes;
use isobench_rig::remote::{Channel, RemoteRig};

use crate::cli::Cli;
use crate::internal::RIG_SUBCOMMAND;
use crate::progress::Logger;

pub struct LabRig {
    config: GuestConfig,
    logger: Logger,
    guest: Option<RemoteRig<GuestChannel>>,
}

struct GuestChannel(Guest);

fn lost(error: LabError) -> RigError {
    RigError::Lost(error.to_string())
}

impl Channel for GuestChannel {
    fn send(&mut self, line: &str) -> Result<(), RigError> {
        self.0.send(line).map_err(lost)
    }

    fn receive(&mut self, deadline: Duration) -> Result<String, RigError> {
        self.0.receive(deadline).map_err(lost)
    }
}

impl LabRig {
    pub fn new(cli: &Cli, disk: Option<LabDisk>, logger: Logger) -> Self {
        let config = GuestConfig {
            memory: Bytes::mib(256),
            cpus: 2,
            swap: Bytes::gib(2),
            disk_size: Bytes::gib(8),
            disk: disk.unwrap_or_default(),
            logical_block: Bytes(512),
            kernel: cli.lab_kernel.clone(),
            accel: cli.lab_accel.unwrap_or(Accel::Auto),
            args: vec![RIG_SUBCOMMAND.to_owned()],
        };
        Self { config, logger, guest: None }
    }

    pub fn fell_to_emulator_bug(&self) -> bool {
        self.guest.as_ref().is_some_and(|RemoteRig(GuestChannel(guest))| guest.fell_to_emulator_bug())
    }

    fn booted(&mut self) -> Result<&mut RemoteRig<GuestChannel>, RigError> {
        let guest = match self.guest.take() {
            Some(guest) => guest,
            None => {
                self.logger.line(&format!("booting the lab: the emulated disk is {}", self.config.disk));
                RemoteRig(GuestChannel(
                    Guest::boot(&self.config, &mut |notice| self.logger.line(notice)).map_err(lost)?,
                ))
            }
        };
        Ok(self.guest.insert(guest))
    }
}

impl Rig for LabRig {
    /// A virtio disk has no name, so its limits are its identity.
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        let mut inspection = self.booted()?.inspect()?;
        inspection.report.scr_dev_model = "QEMU lab disk".to_owned();
        inspection.report.scr_dev_fwrev = self.config.disk.to_string();
        Ok(inspection)
    }

    fn request(&mut self, wanted: &Scenario) -> Result<Ticket, RigError> {
        self.booted()?.request(wanted)
    }

    fn next_event(&mut self) -> Result<RigEvent, RigError> {
        self.booted()?.next_event()
    }
}
