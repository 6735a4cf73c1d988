//! Memory, swap, and what else acts when they run short.

use isobench_model::profile::MemoryProfile;
use isobench_telemetry::{memory, pseudo_file};

use super::{Check, Finding};
use crate::takeover::{MIN_SWAPPINESS, has_mglru, swappiness};
use crate::{Needs, Survey};

pub const MGLRU: Check = Check("MGLRU");
/// Each one's process name, as the kernel cuts it, and its units.
const OOM_KILLERS: [(&str, &str); 5] = [
    ("systemd-oomd", "systemd-oomd.socket systemd-oomd.service"),
    ("earlyoom", "earlyoom"),
    ("oomd", "oomd"),
    ("fb-oomd-cpp", "oomd"),
    ("nohang", "nohang"),
];

pub fn examine(survey: &Survey, needs: &Needs) -> Vec<Finding> {
    vec![
        amount(survey, needs),
        swap(survey, needs),
        eagerness(survey),
        zswap(survey),
        mglru(survey),
        oom_killers(survey),
    ]
}

fn amount(survey: &Survey, needs: &Needs) -> Finding {
    let check = Check("memory");
    let (MemoryProfile { gib, share, .. }, total, available) =
        (needs.memory, survey.meminfo.total, survey.meminfo.available);
    let reason = format!("the workloads need {share}, and {available} of {total} is available");
    let gib = gib.unwrap_or(0);
    if available < share && share != total {
        let smaller = if gib > 1 { format!(", or use -M {}", gib / 2) } else { String::new() };
        return check.blocker(reason, format!("stop programs that hold memory{smaller}"));
    }
    match gib {
        MemoryProfile::STANDARD_GIB => check.met(reason),
        _ if needs.is_tiny() => check.caveat(format!("so small a machine takes the lab's sizes: {share} for the workloads"), "give it 4G or more, or choose sizes with -M"),
        _ => check.caveat(
            format!("the workloads get {share} (memory profile {gib}), so results compare only with others of that profile"),
            "use a machine with 16G or more, without -M",
        ),
    }
}

fn swap(survey: &Survey, needs: &Needs) -> Finding {
    let check = Check("swap");
    if !survey.has("/proc/swaps") {
        return check.blocker("the kernel cannot swap", "boot one built with CONFIG_SWAP=y, or use --lab");
    }
    let on_disk = survey.swap_on_disk();
    if on_disk >= needs.swap {
        return check.met(format!("{on_disk} is free on this disk"));
    }
    let elsewhere: Vec<_> =
        survey.swaps.iter().filter(|(_, on_disk)| !on_disk).map(|(area, _)| area).collect();
    let names = elsewhere.iter().map(|area| area.path.display().to_string()).collect::<Vec<_>>().join(", ");
    let reason = match &elsewhere[..] {
        [] if survey.swaps.is_empty() => "there is none".to_owned(),
        [] => format!("only {on_disk} is free"),
        areas if areas.iter().any(|area| area.priority == i32::from(i16::MAX)) => {
            let fix = format!("swapoff {names}, and swapon with a lower priority");
            return check
                .blocker(format!("{names} is not on this disk, and has the highest priority there is"), fix);
        }
        _ if names.contains("zram") => format!("{names} would keep swap IO off this disk, as zram is memory"),
        _ => format!("{names} is on another disk"),
    };
    check.fixable(reason, format!("the run adds a swap file of {} that is filled first", needs.swap))
}

fn eagerness(survey: &Survey) -> Finding {
    match swappiness(survey) {
        low @ ..MIN_SWAPPINESS => Check("swappiness")
            .fixable(format!("{low} would spare the heap"), format!("the run uses {MIN_SWAPPINESS}")),
        enough => Check("swappiness").met(enough.to_string()),
    }
}

fn zswap(survey: &Survey) -> Finding {
    match survey.setting(memory::ZSWAP).as_deref() {
        Some("Y") => Check("zswap").fixable("it would keep swap IO off the disk", "the run turns it off"),
        _ => Check("zswap").met("off"),
    }
}

fn mglru(survey: &Survey) -> Finding {
    if !has_mglru(survey) {
        return MGLRU.met("off");
    }
    let ttl = survey.setting("/sys/kernel/mm/lru_gen/min_ttl_ms").unwrap_or_default();
    MGLRU.fixable(
        format!("this machine uses it (min_ttl_ms={ttl}), but it has not always kept to memory.low, so runs are without it"),
        "the run turns it off",
    )
}

fn oom_killers(survey: &Survey) -> Finding {
    let check = Check("OOM killer");
    let processes = pseudo_file::entries(&survey.path("/proc"));
    let names: Vec<String> =
        processes.iter().filter_map(|process| pseudo_file::read(process.join("comm")).ok()).collect();
    let (running, units): (Vec<&str>, Vec<&str>) =
        OOM_KILLERS.into_iter().filter(|(name, _)| names.iter().any(|found| found == name)).unzip();
    if running.is_empty() {
        return check.met("none runs in userspace");
    }
    check.caveat(
        format!(
            "{} may answer the run's memory pressure by killing its workloads, or your programs",
            running.join(" and ")
        ),
        format!("stop it for the run: systemctl stop {}", units.join(" ")),
    )
}
