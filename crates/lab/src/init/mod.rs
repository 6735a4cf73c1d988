//! PID 1 of the guest: prepares it, runs the child, and powers off when that ends.

pub mod plan;
mod storage;
mod system;
mod terminal;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{self, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};

use isobench_telemetry::pseudo_file::entries;
use plan::{BootPlan, INIT_MARKER, INIT_PATH, PLAN_PATH, READY_LINE, Role};
use rustix::process::{WaitOptions, wait};
use rustix::system::{RebootCommand, reboot};

use crate::LabError;

/// Where the guest mounts the throttled disk.
pub const SCRATCH_DIR: &str = "/scratch";

const DEVICE_DEADLINE: Duration = Duration::from_secs(15);
/// Time for the last output to leave the console's and the channel's queues.
const DRAIN_TIME: Duration = Duration::from_millis(300);
/// The stick waits this long after a failure, since powering off takes the error off the screen.
const READING_TIME: Duration = Duration::from_secs(120);

/// Whether this is PID 1 of a guest that this crate booted, as opposed to PID 1 of a container.
pub fn is_guest_init() -> bool {
    process::id() == 1
        && env::args_os().next().is_some_and(|name| name == INIT_PATH)
        && env::var_os(INIT_MARKER).is_some()
        && Path::new(PLAN_PATH).exists()
}

/// Acts as the guest's init. Anywhere else it exits at once and touches nothing.
pub fn run_init() -> ! {
    if !is_guest_init() {
        report("this process is not the init of a lab guest");
        process::exit(1);
    }
    // The port stays open to the end, because closing it would discard what is still queued.
    let mut port = None;
    let plan = read_plan();
    let is_stick = matches!(plan, Ok(BootPlan { role: Role::Stick, .. }));
    let outcome = plan.and_then(|plan| {
        prepare(&plan)?;
        let mut child = Command::new(INIT_PATH);
        child.args(&plan.args).env_remove(INIT_MARKER);
        match plan.role {
            Role::Lab { .. } => attach_port(&mut child, port.insert(open_port()?)),
            Role::Stick => terminal::attach(&mut child),
        }
        .and_then(|()| run_child(&mut child))
        .map_err(LabError::system("run the child"))
    });
    let has_failed = !outcome.as_ref().is_ok_and(ExitStatus::success);
    match outcome {
        Ok(status) => report(&format!("the child ended ({status})")),
        Err(error) => report(&error.to_string()),
    }
    thread::sleep(if is_stick && has_failed { READING_TIME } else { DRAIN_TIME });
    let _ = reboot(RebootCommand::PowerOff);
    // If that failed, init's exit is a panic, which also ends QEMU.
    process::exit(1)
}

fn report(message: &str) {
    let _ = writeln!(io::stderr(), "init: {message}");
}

fn read_plan() -> Result<BootPlan, LabError> {
    fs::read(PLAN_PATH)
        .and_then(|json| Ok(serde_json::from_slice(&json)?))
        .map_err(LabError::file("read", PLAN_PATH.as_ref()))
}

fn prepare(plan: &BootPlan) -> Result<(), LabError> {
    system::mount_kernel_interfaces()?;
    system::load_modules(&plan.modules)?;
    if let Role::Lab { swap } = plan.role {
        system::configure_memory()?;
        // Only the network microbenchmarks need loopback, and they say so when it is down.
        let _ = system::raise_loopback();
        storage::mount_scratch()?;
        storage::enable_swap(swap)?;
    }
    system::lock_memory()
}

fn open_port() -> Result<File, LabError> {
    let open = || {
        let ports = entries(Path::new("/sys/class/virtio-ports"));
        let name = ports.first().and_then(|port| port.file_name()).ok_or(io::ErrorKind::NotFound)?;
        File::options().read(true).write(true).open(Path::new("/dev").join(name))
    };
    await_device(open).map_err(LabError::system("open the channel (has the kernel virtio_console?)"))
}

/// Drivers announce their devices in their own time.
fn await_device<T>(attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < DEVICE_DEADLINE => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
}

fn attach_port(child: &mut Command, port: &mut File) -> io::Result<()> {
    // This blocks until the port is connected; before that, the child would read an EOF.
    port.write_all(format!("{READY_LINE}\n").as_bytes())?;
    child.stdin(port.try_clone()?).stdout(port.try_clone()?);
    Ok(())
}

fn run_child(child: &mut Command) -> io::Result<ExitStatus> {
    let child = child.spawn()?.id();
    // Orphans are init's to reap as well.
    loop {
        if let Some((pid, status)) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))?
            && u32::try_from(pid.as_raw_pid()) == Ok(child)
        {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
    }
}
