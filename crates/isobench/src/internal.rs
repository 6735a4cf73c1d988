//! The subcommands by which isobench starts its own parts. They are in no help or completion.

use std::ffi::OsStr;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::{env, fs};

use anyhow::{Result, anyhow, ensure};
use isobench_daemon::Cluster;
use isobench_deploy::daemon;
use isobench_host::rig_process;
use isobench_lab::RIG_SUBCOMMAND;
use isobench_live_usb::{self as stick, Stick};
use isobench_rig::worker;
use isobench_tui::log;

/// Runs an internal subcommand, or returns `None` if the command line is a user's.
pub fn run() -> Option<Result<()>> {
    let args: Vec<_> = env::args_os().skip(1).collect();
    match &args[..] {
        [name] if name == RIG_SUBCOMMAND => Some(require_lab().and_then(|()| Ok(isobench_lab::serve_rig()?))),
        [name] if name == rig_process::SUBCOMMAND => Some(rig_process::serve().map_err(Into::into)),
        [name] if name == daemon::SERVE => Some(
            isobench_daemon::serve(Path::new("/"), &Cluster::default(), &|| false, log).map_err(Into::into),
        ),
        // The benchmark measures the daemon on a made-up machine.
        [name, root] if name == daemon::SERVE => Some(
            isobench_daemon::serve(root.as_ref(), &Cluster::default(), &|| false, log).map_err(Into::into),
        ),
        [name] if name == daemon::LEAVE => {
            Some(isobench_daemon::leave_fixed(Path::new("/"), log).map_err(Into::into))
        }
        [name] if name == isobench_live_trial::GUARD => Some(isobench_live_trial::guard()),
        [name, order] if name == worker::SUBCOMMAND => {
            Some(worker::main(order.as_ref()).map_err(|error| anyhow!(error.to_string())))
        }
        [name, serial] if name == stick::SUBCOMMAND => Some(serve_stick(serial)),
        [name] if name == isobench_micro::lab::GUEST_SUBCOMMAND => {
            Some(require_lab().and_then(|()| Ok(isobench_micro::lab::serve_host()?)))
        }
        [name, order, folder] if name == isobench_micro::worker::SUBCOMMAND => {
            Some(isobench_micro::worker::main(order, folder).map_err(Into::into))
        }
        _ => None,
    }
}

fn is_child_of_our_init() -> bool {
    let init = fs::read_link("/proc/1/exe").ok();
    parent_id() == 1 && init.as_deref() == Some(Path::new("/init")) && init == env::current_exe().ok()
}

/// The stick's menu assumes that no disk is mounted, so it runs only where init is ours.
fn serve_stick(serial: &OsStr) -> Result<()> {
    ensure!(is_child_of_our_init(), "this runs only on a stick that `isobench image` built");
    stick::main(Stick(serial.to_string_lossy().parse()?), crate::cli::stick_options);
    Ok(())
}

/// A rig undoes nothing, so it runs only where init is the lab's.
fn require_lab() -> Result<()> {
    ensure!(is_child_of_our_init(), "this runs only inside the lab's guest; use --lab");
    Ok(())
}
