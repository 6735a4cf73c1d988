//! The kernel, its cgroups, and who else has a say in them.

use isobench_linux::cgroup::CONTROLLERS;
use isobench_linux::journal::{Journal, Owner};
use isobench_rig::{has_io_limit, keeps_shadow_entries};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::iocost;
use isobench_telemetry::mounts::Mount;

use super::{Check, Finding};
use crate::{RequiredResources, Survey};

const LAB: &str = "or measure an emulated disk with --lab";

pub fn examine(survey: &Survey, needs: &RequiredResources) -> Vec<Finding> {
    let has_v2 = survey.cgroups().file("cgroup.controllers").exists();
    let mut findings = vec![container(survey), cgroups(survey, has_v2)];
    findings.extend(needs.features.service.then(|| version(survey)));
    // iocost's files are in the root of cgroup2, so the check needs that root in view.
    findings.extend((has_v2 && !is_nested(survey)).then(|| controller(survey, needs)));
    findings.extend(needs.features.service.then(|| [pressure(survey), btf(survey)]).into_iter().flatten());
    findings.extend([io_uring(survey), manager(survey)]);
    findings.extend(has_v2.then(|| other_limits(survey)));
    findings.extend(Journal::is_pending(&survey.root, Owner::Run).then(|| {
        let fix = "if none is running, `sudo isobench restore` puts them back, as does the next run";
        Check("earlier run").fixable("another run's changes are in force", fix)
    }));
    findings
}

/// The true root of cgroup2 has no `cgroup.type`.
fn is_nested(survey: &Survey) -> bool {
    survey.cgroups().file("cgroup.type").exists()
}

fn container(survey: &Survey) -> Finding {
    let check = Check("container");
    let marks = ["/.dockerenv", "/run/.containerenv", "/run/systemd/container"];
    let sees_root = survey.cgroups().file(iocost::QOS).exists();
    let is_read_only =
        Mount::holding(&survey.root, MOUNT_POINT.as_ref()).is_ok_and(|mount| mount.has_option("ro"));
    let is_marked = marks.iter().any(|mark| survey.has(mark));
    if is_nested(survey) || (is_marked && (is_read_only || !sees_root)) {
        let reason = "this is a container, and iocost is set only in the machine's root cgroup";
        return check.blocker(reason, format!("run isobench on the machine itself, {LAB}"));
    }
    check.met("the machine's own cgroups are in view")
}

fn cgroups(survey: &Survey, has_v2: bool) -> Finding {
    let check = Check("cgroups");
    let to_v2 = format!("boot with systemd.unified_cgroup_hierarchy=1 cgroup_no_v1=all, {LAB}");
    if !has_v2 {
        return match (
            survey.has("/sys/fs/cgroup/unified"),
            ["memory", "blkio", "cpu"].iter().any(|name| survey.cgroups().file(name).is_dir()),
        ) {
            (true, _) => check.blocker(
                "the layout is hybrid: the controllers are on cgroup v1, and iocost needs v2",
                to_v2,
            ),
            (_, true) => check.blocker("the controllers are on cgroup v1, and iocost needs v2", to_v2),
            _ => check
                .blocker("cgroup v2 is not mounted", format!("mount -t cgroup2 none {MOUNT_POINT}, {LAB}")),
        };
    }
    let present = survey.cgroups().get("cgroup.controllers").unwrap_or_default();
    let absent: Vec<_> =
        CONTROLLERS.into_iter().filter(|name| present.split(' ').all(|found| found != *name)).collect();
    if absent.is_empty() {
        return check.met("cgroup v2 has the cpu, io and memory controllers");
    }
    let reason = format!("cgroup v2 lacks {}: disabled at boot, or held by cgroup v1", absent.join(" and "));
    check.blocker(reason, format!("boot with cgroup_no_v1=all and without cgroup_disable=, {LAB}"))
}

fn version(survey: &Survey) -> Finding {
    let check = Check("kernel");
    let name = survey.setting("/proc/sys/kernel/osrelease").unwrap_or_default();
    match keeps_shadow_entries(&name) {
        Some(true) => check.met(name),
        Some(false) => check.objection(
            format!("{name} is older than 5.16, and may lose the refault history that sizing relies on"),
            "boot a later kernel, or use --force if this one has that fix (`isobench doc shadow-inode`)",
        ),
        None => check
            .caveat(format!("{name:?} does not start with a version"), "make sure that it is 5.16 or later"),
    }
}

fn controller(survey: &Survey, needs: &RequiredResources) -> Finding {
    match survey.cgroups().file(iocost::QOS).exists() {
        true => Check("iocost").met("the kernel has the controller"),
        false if needs.features.comparison => {
            Check("iocost").met("the kernel has none, so the other controls are tried")
        }
        false => Check("iocost").blocker(
            "the kernel has no iocost",
            format!("boot one built with CONFIG_BLK_CGROUP_IOCOST=y, {LAB}"),
        ),
    }
}

fn pressure(survey: &Survey) -> Finding {
    match survey.setting("/proc/pressure/memory") {
        Some(_) => Check("PSI").met("pressure can be read"),
        None => Check("PSI").blocker(
            "pressure stall information is absent or off",
            format!("boot with psi=1 on a kernel with CONFIG_PSI=y, {LAB}"),
        ),
    }
}

fn btf(survey: &Survey) -> Finding {
    let check = Check("BTF");
    if survey.setting("/sys/kernel/security/lockdown").as_deref() == Some("confidentiality") {
        return check.blocker(
            "kernel lockdown forbids the IO latency probe",
            format!("boot with lockdown=integrity, {LAB}"),
        );
    }
    match survey.has("/sys/kernel/btf/vmlinux") {
        true => check.met("the IO latency probe has the kernel's types"),
        false => check.blocker(
            "the kernel has no BTF, which the IO latency probe needs",
            format!("boot one built with CONFIG_DEBUG_INFO_BTF=y, {LAB}"),
        ),
    }
}

fn io_uring(survey: &Survey) -> Finding {
    match survey.setting("/proc/sys/kernel/io_uring_disabled").as_deref() {
        Some("2") => Check("io_uring").caveat(
            "it is disabled, so the IO generator uses threads, which may not keep up with a fast drive",
            "allow it for root alone during the run: sysctl kernel.io_uring_disabled=1",
        ),
        _ => Check("io_uring").met("not disabled"),
    }
}

fn manager(survey: &Survey) -> Finding {
    Check("systemd").met(match survey.runs_systemd() {
        true => "workloads will run in a delegated unit, isobench.scope",
        false => "not running; workloads will run in /sys/fs/cgroup/isobench",
    })
}

fn other_limits(survey: &Survey) -> Finding {
    let check = Check("IO limits");
    match survey.cgroups().descendants().iter().filter(|cgroup| has_io_limit(cgroup)).count() {
        0 => check.met("no cgroup has io.max, io.low or io.latency"),
        count => check.caveat(
            format!("io.max, io.low or io.latency is set in {count} of the cgroups, and can throttle beside iocost"),
            "find them with: grep -r . /sys/fs/cgroup --include=io.max --include=io.low --include=io.latency",
        ),
    }
}
