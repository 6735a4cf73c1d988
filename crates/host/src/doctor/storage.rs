//! The disk, what lies between it and the files, and the room on it.

use isobench_model::environment::PcieLinks;
use isobench_model::extension::LUKS_CURE;
use isobench_model::extension::Provenance;
use isobench_telemetry::block::Disk;
use isobench_telemetry::block::MULTIPATH_CURE;
use isobench_telemetry::pseudo_file;
use isobench_telemetry::stack::Layer;

use super::{Check, Finding, seeks};

use crate::{RequiredResources, Survey};

const BARE_DISK: &str = "for the disk's own figures, use -d with a folder on a plain partition";
const USE_BTRFS: &str = "btrfs has no known inversion; otherwise measure on what production uses";

pub fn examine(survey: &Survey, needs: &RequiredResources) -> Vec<Finding> {
    let mut findings = vec![disk(survey)];
    findings.extend(survey.stack.layers.iter().map(layer));
    findings.extend([filesystem(survey), space(survey, needs)]);
    if let Ok(disk) = &survey.disk {
        findings.push(queue(disk));
        findings.extend(disk.pcie_links().map(link));
        findings
            .extend((disk.rotational && needs.features.tuning).then(|| seeks::examine(survey, disk, needs)));
    }
    findings
}

fn disk(survey: &Survey) -> Finding {
    let check = Check("disk");
    match &survey.disk {
        Err(reason) if survey.stack.disks.iter().any(Disk::is_multipath_head) => {
            check.blocker(reason, MULTIPATH_CURE)
        }
        Err(reason) if survey.stack.disks.len() > 1 => {
            check.blocker(reason, "use -d with a folder on one disk, or name a member with -D")
        }
        Err(reason) => check.blocker(reason, "use -d with a folder on the disk to measure"),
        Ok(disk) if survey.stack.disks.len() > 1 => check.caveat(
            format!(
                "only {disk} is controlled, while the files span {} disks, so the model describes them all",
                survey.stack.disks.len()
            ),
            BARE_DISK,
        ),
        Ok(disk) if disk.is_emulated() => check.caveat(
            format!("{disk} is emulated, and results will say so"),
            "measure on the machine that has the real disk",
        ),
        Ok(disk) if disk.provenance() == Provenance::Virtual => check.met(format!(
            "{} is on {disk}, a virtual or cloud disk, so results will hold for this volume alone",
            survey.work_dir.display()
        )),
        Ok(disk) => check.met(format!("{} is on {disk}", survey.work_dir.display())),
    }
}

fn link(links @ PcieLinks { current, most }: PcieLinks) -> Finding {
    match links.limits_drive() {
        true => Check("PCIe link").caveat(
            format!("it runs at {current}, and the drive can do {most}, so the model may describe this slot and not the drive"),
            "use a slot with that speed and as many lanes, or apply the result only to machines like this one",
        ),
        false => Check("PCIe link").met(format!("{current}, which is the drive's best")),
    }
}

fn layer(layer: &Layer) -> Finding {
    let reason = match layer {
        Layer::Lvm | Layer::Mapper => {
            "iocost cannot attach to a device-mapper volume such as LVM's, so it is set on the disk beneath and covers all its \
             volumes; thin pools and snapshots add IO that it cannot charge to a cgroup"
                .to_owned()
        }
        Layer::Luks => {
            let reason = "iocost cannot attach to LUKS, so it is set on the disk beneath; unless they are off, all cgroups \
                          share dm-crypt's work queues, where one throttled write holds up the others";
            return Check("stack").caveat(reason, LUKS_CURE);
        }
        Layer::Md(level) => format!(
            "iocost cannot attach to md ({level}), only to each member; it cannot charge parity or resync IO to a cgroup"
        ),
    };
    Check("stack").caveat(reason, BARE_DISK)
}

fn filesystem(survey: &Survey) -> Finding {
    let check = Check("filesystem");
    let has = |option| survey.mount.as_ref().is_some_and(|mount| mount.has_option(option));
    let is_rotational = survey.disk.as_ref().is_ok_and(|disk| disk.rotational);
    match (survey.filesystem(), survey.journal_mode().as_deref()) {
        _ if has("ro") => check.blocker("it is mounted read-only", "use -d with a folder on a writable one"),
        ("btrfs", _) if has("discard") || has("discard=sync") => {
            check.caveat("btrfs discards synchronously, which iocost does not control", "mount it with discard=async")
        }
        ("btrfs", _) if !is_rotational && !has("discard=async") => {
            check.caveat("btrfs does not discard, so an SSD may slow down as the run goes on", "mount it with discard=async")
        }
        ("btrfs", _) => check.met("btrfs, with no known priority inversion"),
        ("ext4", Some("journal")) => check.blocker(
            "ext4 with data=journal has neither direct IO nor writeback by cgroup",
            "mount it with data=ordered, or use -d with a folder on another filesystem",
        ),
        ("ext4", Some("none")) => check.met("ext4 without a journal"),
        ("ext4", _) => check.caveat(
            "ext4 has a priority inversion: writeback holds a journal handle while iocost makes it sleep, and every commit waits for that",
            "`isobench protect --background` removes most of that wait on a slow disk; xfs and btrfs do not have it",
        ),
        ("xfs", _) => check.caveat("xfs has one log for all cgroups, so a priority inversion through it is possible", USE_BTRFS),
        (other, _) => check.blocker(format!("{other} is not btrfs, ext4 or xfs"), "use -d with a folder on one of those"),
    }
}

fn space(survey: &Survey, needs: &RequiredResources) -> Finding {
    let (needed, free) = (needs.space(survey.swap_on_disk()), survey.free_space);
    let reason = format!("the run needs {needed}, and {free} is free");
    match free >= needed {
        true => Check("free space").met(reason),
        false => Check("free space")
            .blocker(reason, format!("free {} more, or use -d with a folder that has room", needed - free)),
    }
}

fn queue(disk: &Disk) -> Finding {
    let setting = |name| pseudo_file::current(disk.queue_file(name)).ok();
    let scheduler = setting("scheduler").unwrap_or_else(|| "none".to_owned());
    let throttles = setting("wbt_lat_usec").is_some_and(|target| target != "0");
    let reason = format!(
        "the scheduler is {scheduler}, and writeback throttling is {}",
        if throttles { "on" } else { "off" }
    );
    match scheduler == "none" && !throttles {
        true => Check("IO queue").met(reason),
        false => {
            Check("IO queue").fixable(reason, "the run uses scheduler none, without writeback throttling")
        }
    }
}
