//! Describes the machine, and says which requirements it meets.

use std::path::Path;

use isobench_linux::cgroup::{CONTROLLERS, Cgroup};
use isobench_model::environment::Environment;
use isobench_model::extension::BENCH_VERSION;
use isobench_model::iocost::IocostState;
use isobench_model::sysinfo::Requirement::*;
use isobench_model::sysinfo::{Enforce, SystemReport};
use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::memory::{self, Meminfo};
use isobench_telemetry::mounts::Mount;
use isobench_telemetry::stack::Stack;
use isobench_telemetry::{KernelError, counters, environment, pseudo_file};

use crate::site::Site;
use crate::tree::Tree;

/// The first kernel to have commit 51b8c1fe250d, and the first build of RHEL 9's 5.14 that has it, in 9.2.
const SHADOW_INODE_KERNEL: (u32, u32) = (5, 16);
const SHADOW_INODE_RHEL_BUILD: u32 = 284;
const SWAP_PER_MEMORY: f64 = 0.3;
pub const MIN_SWAPPINESS: u32 = 60;

/// `flaw` is what the self-check found.
pub(crate) fn report(
    tree: &Tree,
    disk: &Disk,
    site: &Site,
    iocost: Option<&IocostState>,
    enforce: Enforce,
    flaw: Option<&str>,
) -> Result<SystemReport, KernelError> {
    let meminfo = Meminfo::read()?;
    let kernel_version = pseudo_file::read("/proc/sys/kernel/osrelease")?;
    let scheduler = pseudo_file::current(disk.queue_file("scheduler"))?;
    let controllers = tree.root.get("cgroup.controllers")?;
    let (root, scratch) = (Path::new("/"), std::fs::canonicalize(&site.scratch).unwrap_or_default());
    let (cgroupfs, filesystem) = (Mount::holding(root, tree.root.path())?, Mount::holding(root, &scratch)?);
    let has_usage = IoCounters::on(disk.number, &tree.root.get("io.stat")?).usage.is_some();
    // The balloon leaves the same memory on a machine of any size, and a host's swap is sized to that.
    let swap_needed = meminfo
        .total
        .scaled(SWAP_PER_MEMORY)
        .min(site.host.map_or(Bytes::gib(31), |host| host.swap.scaled(0.5)));
    let areas = isobench_telemetry::swap::areas(root);
    let mut first_filled =
        areas.iter().filter(|area| areas.iter().all(|other| other.priority <= area.priority));
    let on_disk = |area: &isobench_telemetry::swap::Area| {
        Stack::holding(root, &area.path)
            .is_ok_and(|stack| stack.disks.iter().any(|holder| holder.number == disk.number))
    };

    let checks = [
        (
            Controllers,
            flaw.is_none()
                && CONTROLLERS.iter().all(|name| controllers.split(' ').any(|found| found == *name)),
            flaw.unwrap_or("cgroup2 lacks the cpu, io or memory controller"),
        ),
        (Freezer, tree.system.file("cgroup.freeze").exists(), "the kernel has no cgroup freezer"),
        (
            MemCgRecursiveProt,
            cgroupfs.has_option("memory_recursiveprot"),
            "cgroup2 is not mounted with memory_recursiveprot",
        ),
        (
            MemShadowInodeProt,
            keeps_shadow_entries(&kernel_version) != Some(false),
            "the kernel is older than 5.16",
        ),
        (IoCost, iocost.is_some(), "the kernel lacks CONFIG_BLK_CGROUP_IOCOST"),
        (
            IoCostVer,
            has_usage || iocost.is_some_and(|state| state.active().is_none()),
            "io.stat has no cost.usage",
        ),
        (
            NoOtherIoControllers,
            !tree.root.descendants().iter().any(has_io_limit),
            "a cgroup has io.max, io.low or io.latency set",
        ),
        (
            AnonBalance,
            counters::keyed(&pseudo_file::read(memory::VMSTAT)?, "pgscan_anon").is_some(),
            "the kernel does not balance anonymous reclaim",
        ),
        (Btrfs, filesystem.filesystem == "btrfs", "the work directory is not on btrfs"),
        (
            BtrfsAsyncDiscard,
            filesystem.has_option("space_cache=v2")
                && (disk.rotational || filesystem.has_option("discard=async")),
            "btrfs is not mounted with space_cache=v2 and discard=async",
        ),
        (
            NoCompositeStorage,
            !["md", "dm"].iter().any(|prefix| disk.name.starts_with(prefix)),
            "the disk is an md or dm device",
        ),
        (IoSched, scheduler == "none", "the IO scheduler is not none"),
        (
            NoWbt,
            pseudo_file::read_number(disk.queue_file("wbt_lat_usec")).unwrap_or(0) == 0,
            "writeback throttling is on",
        ),
        (SwapOnScratch, first_filled.all(on_disk), "some swap is on another disk"),
        (
            Swap,
            meminfo.swap_total >= swap_needed
                && meminfo.swap_free >= swap_needed
                && pseudo_file::read_number::<u32>(memory::SWAPPINESS)? >= MIN_SWAPPINESS,
            "free swap is under 30% of memory, or swappiness is under 60",
        ),
    ];
    Ok(SystemReport {
        satisfied: checks.iter().filter(|(_, met, _)| *met).map(|(requirement, ..)| *requirement).collect(),
        missed: checks
            .iter()
            .filter(|(_, met, _)| !met)
            .map(|(requirement, _, reason)| (*requirement, vec![(*reason).to_owned()]))
            .collect(),
        kernel_version,
        agent_version: BENCH_VERSION.to_owned(),
        hashd_version: BENCH_VERSION.to_owned(),
        nr_cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32),
        total_memory: meminfo.total,
        total_swap: meminfo.swap_total,
        scr_dev: disk.name.clone(),
        scr_devnr: (disk.number.0, disk.number.1),
        scr_dev_model: disk.model.clone(),
        scr_dev_fwrev: disk.firmware.clone(),
        scr_dev_size: disk.size,
        scr_dev_iosched: scheduler,
        enforce,
        scr_dev_udev: isobench_telemetry::block::udev::names_of(root, disk),
        scr_dev_fingerprint: disk.fingerprint(root),
        environment: Some(Environment {
            fill: site.host.map_or(0.0, |host| host.fill),
            trimmed: site.host.is_some_and(|host| host.is_trimmed),
            ..environment::read(root, disk)
        }),
    })
}

pub fn has_io_limit(cgroup: &Cgroup) -> bool {
    ["io.max", "io.low", "io.latency"]
        .iter()
        .any(|name| cgroup.get(name).is_ok_and(|limits| !limits.is_empty()))
}

/// Whether reclaiming an inode keeps the refault history of its pages. `None` for a name without a version.
pub fn keeps_shadow_entries(kernel_version: &str) -> Option<bool> {
    let mut numbers =
        kernel_version.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse::<u32>().ok());
    let (release, build) = ((numbers.next()??, numbers.next()??), numbers.nth(1).flatten());
    Some(
        release >= SHADOW_INODE_KERNEL
            || (kernel_version.contains(".el9") && build >= Some(SHADOW_INODE_RHEL_BUILD)),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fix_is_in_5_16_and_in_rhel_9_2() {
        let cases = [
            ("6.12.9+deb12-cloud", Some(true)),
            ("5.16-rc1", Some(true)),
            ("5.15.0-300-generic", Some(false)),
            ("5.14.0-162.6.1.el9_1.x86_64", Some(false)),
            ("5.14.0-427.13.1.el9_4.x86_64", Some(true)),
            ("next", None),
        ];
        for (name, keeps) in cases {
            assert_eq!(super::keeps_shadow_entries(name), keeps, "{name}");
        }
    }
}
