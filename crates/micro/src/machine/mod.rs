//! What the kernel and the firmware say of this machine.

mod dmi;
mod hypervisor;
mod load;
mod placement;
mod room;
mod topology;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use isobench_model::extension::{Warning, WarningKind};
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::mounts::Mount;
use isobench_telemetry::pseudo_file::{self, entries, name_of};
use isobench_telemetry::stack::Stack;

pub use self::load::CpuTimes;
use self::placement::Layout;
pub use self::room::memory_room;
pub use self::topology::Topology;
use crate::error::MicroError;
use crate::os;
use crate::result::Conditions;
use crate::settings::Settings;

const CPUS: &str = "/sys/devices/system/cpu";
const NOTABLY_SHARED: f64 = 0.2;
const SHARED_CORE: &str = "had another hardware thread on their core; they are left out where others exist, so real \
                           work here runs slower than these figures say";

fn read(path: impl AsRef<Path>) -> Option<String> {
    pseudo_file::read(path).ok()
}

/// `folder` is where files will be measured, if any will.
pub fn conditions(settings: &Settings, folder: Option<&Path>) -> Result<Conditions, MicroError> {
    let allowed =
        os::allowed_cpus().map_err(|cause| MicroError::System { action: "list the CPUs", cause })?;
    let layout = Layout::read(Path::new("/sys/devices"));
    let (pinned_cpu, cpus) = layout.choose(settings, allowed)?;
    let core_kind = layout.kind_of(pinned_cpu);
    let alike: Vec<usize> = cpus.iter().copied().filter(|cpu| layout.kind_of(*cpu) == core_kind).collect();
    let (topology, hypervisor) = (Topology::of_machine(), hypervisor::name());
    let mount =
        folder.and_then(|folder| Mount::holding(Path::new("/"), &fs::canonicalize(folder).ok()?).ok());
    let system = rustix::system::uname();
    Ok(Conditions {
        cpu: read("/proc/cpuinfo").and_then(|text| cpu_model(&text)),
        architecture: system.machine().to_string_lossy().into_owned(),
        kernel: system.release().to_string_lossy().into_owned(),
        pinned_cpu,
        partner_cpu: topology.partner_of(pinned_cpu, &alike).or(topology.partner_of(pinned_cpu, &cpus)),
        cpus,
        numa_nodes: layout.node_count(),
        memory_node: settings.node,
        cpu_node: layout.node_of(pinned_cpu).filter(|_| layout.node_count() > 1),
        core_kind,
        governor: read(format!("{CPUS}/cpu{pinned_cpu}/cpufreq/scaling_governor")),
        smt: read(format!("{CPUS}/smt/active")).map(|active| active == "1"),
        shared_core: None,
        clocksource: read("/sys/devices/system/clocksource/clocksource0/current_clocksource"),
        huge_pages: read("/sys/kernel/mm/transparent_hugepage/enabled")
            .and_then(|modes| Some(modes.split(['[', ']']).nth(1)?.to_owned())),
        mitigations: mitigations(),
        caches: topology.caches_of(pinned_cpu),
        memory: Meminfo::read().unwrap_or_default().total,
        // A hypervisor makes its modules up.
        memory_peak: hypervisor.is_none().then(dmi::memory_peak).flatten(),
        hypervisor,
        filesystem: mount.map(|mount| mount.filesystem),
    })
}

/// Arm's kernels give numbers instead of a name.
fn cpu_model(cpuinfo: &str) -> Option<String> {
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    let numbers = || Some(format!("implementer {} part {}", field("CPU implementer")?, field("CPU part")?));
    field("model name").map(str::to_owned).or_else(numbers)
}

fn mitigations() -> BTreeMap<String, String> {
    let files = entries(&Path::new(CPUS).join("vulnerabilities"));
    let states = files.iter().filter_map(|file| Some((name_of(file), read(file)?)));
    states.filter(|(_, state)| state != "Not affected").collect()
}

/// Whether the CPU, or the disk under `folder`, names itself QEMU.
pub fn is_emulated(conditions: &Conditions, folder: Option<&Path>) -> bool {
    let stack =
        folder.and_then(|folder| Stack::holding(Path::new("/"), &fs::canonicalize(folder).ok()?).ok());
    conditions.hypervisor.as_deref() == Some(hypervisor::QEMU_EMULATION)
        || stack.is_some_and(|stack| stack.disks.iter().any(|disk| disk.is_emulated()))
}

pub fn caveats(conditions: &Conditions, is_emulated: bool) -> Vec<Warning> {
    let governor = conditions.governor.as_ref().filter(|governor| *governor != "performance");
    let shared_core = conditions.shared_core.filter(|share| *share > NOTABLY_SHARED && !is_emulated);
    let texts = [
        is_emulated
            .then(|| "the CPU or the disk is emulated, and its figures say nothing of hardware".to_owned()),
        cfg!(debug_assertions).then(|| "this is a debug build; measure with a release build".to_owned()),
        governor.map(|name| format!("the {name} governor moves the clock rate; `performance` is steadier")),
        shared_core
            .map(|share| format!("{:.0}% of the CPU's and caches' samples {SHARED_CORE}", 100.0 * share)),
        (conditions.hypervisor.is_some() && conditions.filesystem.is_some()).then(|| {
            "this virtual machine's host may cache files, so reads, writes and syncs may not reach a disk"
                .to_owned()
        }),
    ];
    texts.into_iter().flatten().map(|text| Warning { kind: WarningKind::Caveat, text }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_is_named_on_x86_and_on_arm() {
        assert_eq!(cpu_model("model\t\t: 17\nmodel name\t: AMD EPYC\n").unwrap(), "AMD EPYC");
        assert_eq!(
            cpu_model("CPU implementer\t: 0x41\nCPU part\t: 0xd0c").unwrap(),
            "implementer 0x41 part 0xd0c"
        );
        assert_eq!(cpu_model(""), None);
    }
}
