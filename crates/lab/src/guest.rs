//! A running guest, as the host sees it.

use std::time::Duration;

use crate::cache::Cache;
use crate::channel::{Broken, Channel};
use crate::init::plan::{READY_LINE, Role};
use crate::qemu::{self, Machine, Qemu};
use crate::{Accel, GuestConfig, LabError, disk, initramfs, kernel, kvm};

const EMULATED_BOOT_DEADLINE: Duration = Duration::from_secs(120);
const KVM_BOOT_DEADLINE: Duration = Duration::from_secs(30);
const BOOT_RETRIES: u32 = 2;
const SEND_DEADLINE: Duration = Duration::from_secs(30);
/// How long QEMU may take to exit once it has closed the channel.
const EXIT_DEADLINE: Duration = Duration::from_secs(5);

/// Dropping a guest kills and reaps QEMU. Its files have no names, so they go too.
pub struct Guest {
    qemu: Qemu,
    channel: Channel,
    accel: Accel,
}

impl Guest {
    /// Returns once init has prepared the guest and handed the channel to the child. `notice`
    /// hears of downloads and fallbacks.
    pub fn boot(config: &GuestConfig, notice: &mut dyn FnMut(&str)) -> Result<Self, LabError> {
        if !cfg!(target_arch = "x86_64") {
            return Err(LabError::Architecture(std::env::consts::ARCH));
        }
        config.check()?;
        let (qemu, mkfs) = (qemu::find()?, disk::find_mkfs()?);
        let cache = Cache::of_user()?;
        let kernel = kernel::find(config.kernel.as_deref(), &kernel::LAB, &cache, notice)?;
        let modules = kernel.read_modules(&kernel::LAB, notice)?;
        let accel = kvm::choose(config.accel, &qemu, &kernel, &cache, notice)?;
        let mut retries = 0..BOOT_RETRIES;
        loop {
            let (channel, far_end) =
                Channel::open(SEND_DEADLINE).map_err(LabError::system("open a channel to the lab guest"))?;
            let mut machine = Machine::new(&kernel, accel, config.memory, config.cpus)?;
            let role = Role::Lab { swap: config.swap };
            machine.initramfs(initramfs::build(&cache, role, config.args.clone(), &modules, &[])?);
            machine.disk(disk::create(&mkfs, &cache, config.disk_size)?, config)?;
            machine.channel(far_end);
            let mut guest = Self { qemu: machine.start(&qemu)?, channel, accel };
            match guest.await_init() {
                Err(_) if guest.fell_to_emulator_bug() && retries.next().is_some() => {
                    notice("the guest crashed on a known race in QEMU's emulation; booting it again");
                }
                outcome => return outcome.map(|()| guest),
            }
        }
    }

    /// While the kernel patches its own code, older QEMUs now and then leave the other emulated CPU
    /// with a stale breakpoint. That says nothing about the kernel or the measurement.
    pub fn fell_to_emulator_bug(&self) -> bool {
        self.accel == Accel::Tcg && self.qemu.console.hit_breakpoint()
    }

    /// Sends one line to the child's stdin, or fails if the guest has stopped reading.
    pub fn send(&mut self, line: &str) -> Result<(), LabError> {
        if line.contains('\n') {
            return Err(LabError::LineBreak);
        }
        self.channel.send(line).map_err(|broken| self.explain(broken, "took no input for", SEND_DEADLINE))
    }

    /// The next line of the child's stdout. A guest that was merely silent can be asked again.
    pub fn receive(&mut self, deadline: Duration) -> Result<String, LabError> {
        self.channel.receive(deadline).map_err(|broken| self.explain(broken, "was silent for", deadline))
    }

    /// The accelerator in use: never [`Accel::Auto`].
    pub fn accel(&self) -> Accel {
        self.accel
    }

    fn await_init(&mut self) -> Result<(), LabError> {
        let deadline = if self.accel == Accel::Kvm { KVM_BOOT_DEADLINE } else { EMULATED_BOOT_DEADLINE };
        match self.channel.receive(deadline) {
            Ok(line) if line == READY_LINE => Ok(()),
            Ok(line) => Err(self.failure(format!("began with {line:?} instead of its init's greeting"))),
            Err(broken) => {
                Err(self.explain(broken, &format!("did not boot under {} in", self.accel), deadline))
            }
        }
    }

    fn explain(&mut self, broken: Broken, stalled: &str, deadline: Duration) -> LabError {
        let status = if broken == Broken::Closed { self.qemu.wait(EXIT_DEADLINE) } else { None };
        self.failure(match (self.qemu.console.panic(), status, broken) {
            (Some(panic), ..) => format!("crashed ({panic})"),
            (_, Some(status), _) if status.success() => "stopped".to_owned(),
            (_, Some(status), _) => format!("was lost when QEMU ended ({status})"),
            (.., Broken::Closed) => "broke the channel".to_owned(),
            (.., Broken::TimedOut) => format!("{stalled} {deadline:?}"),
        })
    }

    fn failure(&self, what: String) -> LabError {
        LabError::Guest { what, console: self.qemu.console.tail() }
    }
}
