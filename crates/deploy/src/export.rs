//! A deployment as files, for configuration management to install on other machines.

use std::path::PathBuf;

use isobench_linux::systemd::UNIT_FOLDERS;
use isobench_linux::udev::rule::{self, Selector};
use isobench_report::printable;
use isobench_telemetry::block::DeviceNumber;

use crate::daemon;
use crate::deployment::{Deployment, DiskName, DiskPolicy};
use crate::error::{Result, refuse};
use crate::stored::Exported;
use crate::units::EXPORT_NOTE;

/// This name sorts after the rule of systemd's iocost helper, and so has the last word.
const RULES: &str = "/etc/udev/rules.d/99-isobench.rules";
const LASTING: &str = "give -D the whole disk's link under /dev/disk/by-id or /dev/disk/by-path";

/// A disk of another machine, by a link under `/dev`. Only a user who `trusts_kernel_names` may give such a name.
pub fn disk_named(name: &str, trusts_kernel_names: bool) -> Result<Selector> {
    let short = name.trim().trim_start_matches("/dev/");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:+/=@".contains(c);
    let is_number = DeviceNumber::parse(short).is_some();
    if short.is_empty() || short.starts_with('/') || !short.chars().all(is_plain) || is_number {
        refuse!("{name:?} is not a disk's name; {LASTING}");
    }
    let starts = |starts: &[&str]| starts.iter().any(|start| short.starts_with(start));
    let stem = short.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_partition = stem != short
        && (stem.ends_with("-part")
            || starts(&["sd", "vd", "xvd", "hd"])
            || (starts(&["nvme", "mmcblk"]) && stem.ends_with('p')));
    let cause = if is_partition || starts(&["disk/by-part", "disk/by-uuid/", "disk/by-label/"]) {
        "names a partition or a filesystem"
    } else if starts(&["md", "dm-", "loop", "disk/by-id/dm-", "disk/by-id/md-", "disk/by-id/lvm-"])
        || (short.contains('/') && !starts(&["disk/"]))
    {
        "names a device that lies on other disks"
    } else if short.contains('/') && !starts(&["disk/by-diskseq/"]) {
        return Ok(Selector::Link(short.to_owned()));
    } else if trusts_kernel_names && !short.contains('/') {
        return Ok(Selector::Kernel(short.to_owned()));
    } else {
        refuse!(
            "{name} may be another disk's name after a boot; {LASTING}. For a machine with one disk, --waive drive takes {name}"
        );
    };
    refuse!("{name} {cause}, and iocost is set on whole disks, so the rule would never match; {LASTING}")
}

/// All the files of an export, whether or not they have changed.
pub fn paths(deployment: &Deployment) -> Vec<PathBuf> {
    let units = deployment.protection.iter().flat_map(|protection| &protection.units);
    let follows = deployment.protection.as_ref().is_some_and(|protection| protection.request.follows());
    let of_daemon =
        daemon::paths_in(UNIT_FOLDERS[0]).into_iter().chain([Exported::PATH.into()]).filter(|_| follows);
    let drop_ins = units.filter(|unit| unit.path.is_unit()).map(|unit| unit.drop_in(UNIT_FOLDERS[0], true).0);
    drop_ins.chain(of_daemon).chain([RULES.into()]).collect()
}

/// The file with the rules for the disks that are elsewhere, if there are any.
pub(crate) fn rules(deployment: &Deployment) -> Option<(PathBuf, String)> {
    let rule = |policy: &DiskPolicy| {
        let DiskName::Elsewhere(disks) = &policy.disk else { return None };
        let units = deployment.protection.iter().flat_map(|protection| &protection.units);
        let is_named = matches!(disks, Selector::Kernel(_) | Selector::Link(_));
        let of_units: Vec<_> = units.flat_map(|unit| unit.cgroup_lines(false, |_| is_named)).collect();
        let lines = rule::exported(disks, &policy.control.setting()?, &policy.queue?, &of_units);
        // A backslash at a comment's end would join the next line to it.
        Some(format!("\n# {}.\n{lines}", printable(&format!("For {disks}, from {}", policy.source.text))))
    };
    let text: String = deployment.disks.iter().filter_map(rule).collect();
    (!text.is_empty()).then(|| (RULES.into(), EXPORT_NOTE.to_owned() + &text))
}
