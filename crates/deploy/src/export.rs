//! A deployment as files, for configuration management to install on other machines.

use std::path::PathBuf;

use isobench_linux::systemd::UNIT_FOLDERS;
use isobench_linux::udev::rule::{self, Selector};
use isobench_report::printable;

use crate::deployment::{Deployment, DiskName, DiskPolicy};
use crate::error::{Result, refuse};
use crate::units::EXPORT_NOTE;

/// This name sorts after the rule of systemd's iocost helper, and so has the last word.
const RULES: &str = "/etc/udev/rules.d/99-isobench.rules";

/// A disk of another machine: its kernel name, or a link under `/dev`.
pub fn disk_named(name: &str) -> Result<Selector> {
    let short = name.trim().trim_start_matches("/dev/");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:+/=@".contains(c);
    if short.is_empty() || short.starts_with('/') || !short.chars().all(is_plain) {
        refuse!(
            "{name:?} is not a disk's name; give -D one such as nvme0n1, or a link such as /dev/disk/by-id/NAME"
        );
    }
    Ok(if short.contains('/') {
        Selector::Link(short.to_owned())
    } else {
        Selector::Kernel(short.to_owned())
    })
}

/// All the files of an export, whether or not they have changed.
pub fn paths(deployment: &Deployment) -> Vec<PathBuf> {
    let units = deployment.protection.iter().flat_map(|protection| &protection.units);
    units.map(|unit| unit.drop_in(UNIT_FOLDERS[0], true).0).chain([RULES.into()]).collect()
}

/// The file with the rules for the disks that are elsewhere, if there are any.
pub(crate) fn rules(deployment: &Deployment) -> Option<(PathBuf, String)> {
    let rule = |policy: &DiskPolicy| {
        let DiskName::Elsewhere(disks) = &policy.disk else { return None };
        let lines = rule::exported(disks, &policy.control.setting()?, &policy.queue?);
        // A backslash at a comment's end would join the next line to it.
        Some(format!("\n# {}.\n{lines}", printable(&format!("For {disks}, from {}", policy.source.text))))
    };
    let text: String = deployment.disks.iter().filter_map(rule).collect();
    (!text.is_empty()).then(|| (RULES.into(), EXPORT_NOTE.to_owned() + &text))
}
