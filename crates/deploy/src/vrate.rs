//! Brings a disk's vrate into new bounds, which the kernel does only while the disk is busy.

use std::process;

use isobench_linux::cgroup::OUR_DIRECTORY;

use isobench_linux::journal::{Change, Journal, Owner};
use isobench_model::iocost::{IocostParams, Qos, Setting};
use isobench_telemetry::block::Disk;

use isobench_workloads::iogen;

use crate::error::{DeployError, Result};
use crate::machine::Machine;

/// `setting` is in force before and after. If vrate is outside its bounds, this reads the disk for about a second.
pub(crate) fn bring_within(
    journal: &Journal,
    machine: &Machine,
    disk: &Disk,
    setting: &Setting,
) -> Result<()> {
    let iocost = machine.iocost(disk);
    let state = iocost.state()?;
    let Some((params, vrate)) = state.active().zip(state.stray_vrate()) else { return Ok(()) };
    let nearest = Qos { max: vrate.clamp(params.qos.min, params.qos.max), ..params.qos };
    let read = |job| {
        iogen::read_device(&machine.path("/dev").join(&disk.name), &job, disk.logical_block)
            .map(drop)
            .map_err(|cause| {
                DeployError::Refused(format!(
                    "cannot read {} to move its vrate from {vrate}%: {cause}",
                    disk.name
                ))
            })
    };
    in_a_cgroup(journal, machine, || {
        iocost.steer_vrate(IocostParams { qos: nearest, ..params }, DeployError::from, read)
    })?;
    Ok(iocost.set(setting)?)
}

/// Runs `work` where its IO is not the root cgroup's, and leaves the cgroups as they were.
fn in_a_cgroup(journal: &Journal, machine: &Machine, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let root = machine.cgroup("");
    let lists =
        |file, word: &str| root.get(file).map(|text| text.split_whitespace().any(|listed| listed == word));
    let prepared = || {
        if !lists("cgroup.subtree_control", "io")? {
            journal.record(Owner::Run, &[Change::Controller { name: "io".to_owned() }])?;
            root.set("cgroup.subtree_control", "+io")?;
        }
        if !lists("cgroup.procs", &process::id().to_string())? {
            return work();
        }
        journal.record(Owner::Run, &[Change::Cgroup { systemd: false }])?;
        root.bare_child(OUR_DIRECTORY)?.enter()?;
        let outcome = work();
        root.enter()?;
        outcome
    };
    let outcome = prepared();
    journal.undo(Owner::Run)?;
    outcome
}
