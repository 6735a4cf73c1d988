//! Whether anything will hold back a command under `isobench nice`.

use std::ffi::OsString;
use std::path::Path;

use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file;
use isobench_telemetry::stack::Stack;

use crate::machine::Machine;

/// The first arguments show a command's disks as well as all would.
const MOST_PATHS: usize = 32;

/// The disks of the paths among a command's arguments, or else that of the folder where it runs.
fn disks(machine: &Machine, arguments: &[OsString]) -> Vec<Disk> {
    let of = |path: &Path| {
        let is_named = |above: &&Path| *above == path || above.parent().is_some();
        let existing = path.ancestors().filter(is_named).find_map(|above| above.canonicalize().ok())?;
        Some(Stack::holding(&machine.root, &existing).ok()?.disks)
    };
    let named: Vec<Disk> =
        arguments.iter().take(MOST_PATHS).filter_map(|word| of(word.as_ref())).flatten().collect();
    if named.is_empty() { of(".".as_ref()).unwrap_or_default() } else { named }
}

/// What keeps the command from yielding, if anything does. It gets a cgroup of its own if it `has_scope`.
pub fn doubt(machine: &Machine, arguments: &[OsString], has_scope: bool) -> Option<String> {
    let user = rustix::process::geteuid();
    let manager = machine.cgroup(format!("user.slice/user-{0}.slice/user@{0}.service", user.as_raw()));
    let has_weight = has_scope
        && (user.is_root()
            || machine.runs_daemon()
            || manager
                .get("cgroup.controllers")
                .is_ok_and(|names| names.split(' ').any(|name| name == "io")));
    let has_bfq =
        |disk: &Disk| pseudo_file::current(disk.queue_file("scheduler")).is_ok_and(|name| name == "bfq");
    let has_iocost = |disk: &Disk| machine.iocost_state(disk).is_some_and(|state| state.active().is_some());
    let mut disks = disks(machine, arguments);
    if disks.is_empty() && !machine.usable_disks().any(|disk| has_bfq(disk) || has_iocost(disk)) {
        disks.extend(machine.usable_disks().cloned());
    }
    // BFQ also heeds the idle class, which a command without a scope gets.
    let open = disks
        .iter()
        .find(|disk| !(has_bfq(disk) && (has_weight || !has_scope)) && !(has_iocost(disk) && has_weight))?;
    Some(if has_iocost(open) || has_bfq(open) {
        let cause = if has_scope {
            "your session cannot set IO weights"
        } else {
            "systemd gave it no cgroup of its own"
        };
        format!(
            "on {}, this command yields no more than whatever started it, since {cause}; run it as root, or from a login on a machine that has `isobench protect --adapt`",
            open.name
        )
    } else {
        format!(
            "nothing on {} will hold this command back, since iocost is off for it; `sudo isobench protect --adapt --service UNIT` turns it on",
            open.name
        )
    })
}
