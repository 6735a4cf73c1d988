//! Memory, swap, and what else acts when they run short.

use isobench_linux::cgroup::Cgroup;
use isobench_model::profile::MemoryProfile;
use isobench_rig::MIN_SWAPPINESS;
use isobench_telemetry::{memory, processes};

use super::{Check, Finding};
use crate::takeover::swappiness;
use crate::{RequiredResources, Survey};

const MGLRU: Check = Check("MGLRU");
const NEAR_LIMIT: f64 = 0.9;
/// Each userspace OOM killer's process name, as the kernel truncates it, and its units.
const OOM_KILLERS: [(&str, &str); 5] = [
    ("systemd-oomd", "systemd-oomd.socket systemd-oomd.service"),
    ("earlyoom", "earlyoom"),
    ("oomd", "oomd"),
    ("fb-oomd-cpp", "oomd"),
    ("nohang", "nohang"),
];

pub fn examine(survey: &Survey, needs: &RequiredResources) -> Vec<Finding> {
    if !needs.features.service {
        return Vec::new();
    }
    vec![
        amount(survey, needs),
        swap(survey, needs),
        eagerness(survey),
        zswap(survey),
        mglru(survey, needs),
        oom_killers(survey),
    ]
}

fn amount(survey: &Survey, needs: &RequiredResources) -> Finding {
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

fn swap(survey: &Survey, needs: &RequiredResources) -> Finding {
    let check = Check("swap");
    if !survey.has("/proc/swaps") {
        return check.blocker("the kernel cannot swap", "boot one built with CONFIG_SWAP=y, or use --lab");
    }
    let on_disk = survey.swap_on_disk();
    if on_disk >= needs.swap {
        return check.met(format!("{on_disk} is free on this disk"));
    }
    let copies: Vec<String> =
        survey.btrfs_data_profiles().into_iter().filter(|profile| profile != "single").collect();
    let unfit = match &copies[..] {
        [profile, ..] => Some(format!("whose data profile is {profile}")),
        [] => {
            (survey.filesystem() == "btrfs" && survey.stack.disks.len() > 1 && survey.stack.layers.is_empty())
                .then(|| "of several devices".to_owned())
        }
    };
    if let Some(unfit) = unfit {
        return check.blocker(
            format!("the run needs a swap file, and there can be none on a btrfs {unfit}"),
            format!(
                "add a swap partition of {} on this disk, or use -d with a folder on another filesystem",
                needs.swap
            ),
        );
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

fn mglru(survey: &Survey, needs: &RequiredResources) -> Finding {
    if !memory::has_mglru(&survey.root) {
        return MGLRU.met("off");
    }
    if needs.keeps_mglru {
        return MGLRU.caveat(
            "it does not keep to memory.low, so a leak in the run gets the memory.high that `protect` gives a background unit",
            "name each unit that may leak with `protect --background`, or measure without MGLRU by --no-mglru",
        );
    }
    if let Some(full) = survey.cgroups().descendants().iter().find(|cgroup| is_at_its_limit(cgroup)) {
        return MGLRU.objection(
            format!(
                "turning it off can get the programs in {} killed, since that is at its memory.max",
                full.path().display()
            ),
            "stop them, or measure with MGLRU on by --keep-mglru, or take the risk with --force",
        );
    }
    let ttl = survey.setting("/sys/kernel/mm/lru_gen/min_ttl_ms").unwrap_or_default();
    MGLRU.fixable(
        format!("this machine uses it (min_ttl_ms={ttl}), and this run is to be without it"),
        "the run turns it off, unless you add --keep-mglru",
    )
}

/// A full cgroup is at risk: while turning MGLRU off moves pages between lists, reclaim may find none.
fn is_at_its_limit(cgroup: &Cgroup) -> bool {
    let size = |name| cgroup.get(name).ok()?.parse::<f64>().ok();
    size("memory.max").zip(size("memory.current")).is_some_and(|(limit, used)| used >= NEAR_LIMIT * limit)
}

fn oom_killers(survey: &Survey) -> Finding {
    let check = Check("OOM killer");
    let names = processes::names(&survey.root);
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
