//! The rig inside a lab guest, which boots when it is first needed.

use std::time::Duration;

use isobench_model::rig::{Inspection, Rig, RigError, RigEvent, Ticket};
use isobench_model::scenario::Scenario;
use isobench_model::units::{Bytes, Seconds};
use isobench_rig::remote::{Channel, RemoteRig};

use crate::{Guest, GuestConfig, LabChoice, LabError};

/// The guest's hidden subcommand, which leads to [`serve_rig`].
pub const RIG_SUBCOMMAND: &str = "rig";

pub struct LabRig {
    config: GuestConfig,
    log: Box<dyn FnMut(&str)>,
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
    pub fn new(lab: &LabChoice, log: impl FnMut(&str) + 'static) -> Self {
        Self { config: lab.guest(RIG_SUBCOMMAND, Bytes::gib(2)), log: Box::new(log), guest: None }
    }

    pub fn fell_to_emulator_bug(&self) -> bool {
        self.guest.as_ref().is_some_and(|RemoteRig(GuestChannel(guest))| guest.fell_to_emulator_bug())
    }

    fn booted(&mut self) -> Result<&mut RemoteRig<GuestChannel>, RigError> {
        let guest = match self.guest.take() {
            Some(guest) => guest,
            None => {
                (self.log)(&format!("booting the lab: the emulated disk is {}", self.config.disk));
                RemoteRig(GuestChannel(Guest::boot(&self.config, &mut self.log).map_err(lost)?))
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

    fn event_within(&mut self, patience: Seconds) -> Result<Option<RigEvent>, RigError> {
        self.booted()?.event_within(patience)
    }

    fn diagnose(&mut self, time: Seconds) -> Result<String, RigError> {
        self.booted()?.diagnose(time)
    }
}

/// Serves the rig inside the guest, and undoes none of its changes.
pub fn serve_rig() -> std::io::Result<()> {
    isobench_rig::remote::serve(isobench_rig::Site { scratch: crate::SCRATCH_DIR.into(), host: None })
}
