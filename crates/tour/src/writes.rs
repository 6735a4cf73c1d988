//! What the rig writes to the kernel to get from one scenario to the next, as shell commands.

use isobench_model::control::{IoControl, bfq_weight};
use isobench_model::scenario::{Program, Role, Scenario};

/// A file, and what it is given.
type Write = (String, String);

/// Paths start from isobench's cgroup, but `io.cost.*` is the root's and `queue` is the disk's.
pub fn between(old: &Scenario, new: &Scenario, (major, minor): (u32, u32)) -> Vec<String> {
    let device = format!("{major}:{minor}");
    let (before, after) = (state(old, &device), state(new, &device));
    let changed = after.into_iter().filter(|write| !before.contains(write));
    let line = |(file, value): Write| match value.contains(' ') {
        true => format!("echo '{value}' > {file}"),
        false => format!("echo {value} > {file}"),
    };
    let leak_of = |scenario: &Scenario| {
        let mut workloads = scenario.workloads.iter();
        workloads
            .find(|(_, workload)| matches!(workload.program, Program::MemoryHog(_)))
            .map(|(name, _)| name.clone())
    };
    let leak = match (leak_of(old), leak_of(new)) {
        (None, Some(name)) => Some(format!("echo PID > system/{name}/cgroup.procs")),
        (Some(name), None) => Some(format!("echo 1 > system/{name}/cgroup.kill")),
        _ => None,
    };
    changed.map(line).chain(leak).collect()
}

fn state(Scenario { setup, workloads }: &Scenario, device: &str) -> Vec<Write> {
    let mut writes = Vec::new();
    let mut write = |file: &str, value: String| writes.push((file.to_owned(), value));
    match setup.control.iocost_setting().map(|setting| setting.lines()) {
        Some([model, qos]) => {
            write("io.cost.model", format!("{device} {model}"));
            write("io.cost.qos", format!("{device} {qos}"));
        }
        None => write("io.cost.qos", format!("{device} enable=0")),
    }
    write("queue/scheduler", setup.control.scheduler().to_owned());
    let (mut limits, mut target) = (Default::default(), "max".to_owned());
    match setup.control {
        IoControl::Max(max) => limits = max,
        IoControl::Latency(latency) => target = latency.0.to_string(),
        IoControl::Bfq(weights) => {
            write("workload/io.bfq.weight", bfq_weight(weights.service).to_string());
            write("system/io.bfq.weight", bfq_weight(weights.neighbour).to_string());
        }
        IoControl::None | IoControl::Cost(_) | IoControl::CostWithFlushes { .. } => {}
    }
    write("system/io.max", format!("{device} {limits}"));
    write("workload/io.latency", format!("{device} target={target}"));
    write("workload/memory.low", setup.protected.0.to_string());
    for (cgroup, weights) in [("workload", setup.shares.protected), ("system", setup.shares.neighbours)] {
        write(&format!("{cgroup}/io.weight"), weights.io.to_string());
        write(&format!("{cgroup}/cpu.weight"), weights.cpu.to_string());
    }
    for (name, workload) in workloads {
        match (workload.role, &workload.program) {
            (Role::Protected, _) => {
                let limit = workload.memory.map_or("max".to_owned(), |limit| limit.0.to_string());
                write(&format!("workload/{name}/memory.high"), limit);
            }
            (Role::Neighbour, Program::Noise(_)) => {
                write(&format!("system/{name}/cgroup.freeze"), u8::from(workload.is_paused).to_string())
            }
            (Role::Neighbour, _) => {}
        }
    }
    writes
}
