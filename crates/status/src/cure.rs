//! The commands that put a deployment in force again.

use isobench_deploy::{Change, Whereabouts};
use isobench_report::quoted;

use crate::snapshot::{DiskReading, Snapshot};

pub const PROTECT: &str = "sudo isobench protect --service UNIT --background UNIT";

impl Snapshot {
    /// Whatever would make `protect --again` fail is cleared first, so that one paste mends all drift.
    pub(crate) fn again_with(&self, flags: &str) -> String {
        let overrides = self.changes().flat_map(|change| {
            if let Change::Unit { overrides, .. } = change { &overrides[..] } else { &[] }
        });
        let mut commands: Vec<String> = overrides.map(|found| found.cure()).collect();
        commands.dedup();
        let gone: Vec<_> =
            self.units().filter(|(_, whereabouts)| *whereabouts == Whereabouts::Gone).collect();
        let removals: String = gone
            .iter()
            .filter(|(unit, _)| unit.is_favoured())
            .map(|(unit, _)| format!(" --remove {}", quoted(unit.path.name())))
            .collect();
        commands.push(match self.protection() {
            Some(protection) if protection.is_exported => {
                "sudo systemctl daemon-reload && sudo udevadm trigger --settle --subsystem-match=block"
                    .to_owned()
            }
            Some(_) if gone.len() == self.units().count() => "sudo isobench restore".to_owned(),
            _ => format!("sudo isobench protect --again{removals}{flags}"),
        });
        let leaving = self.units().filter(|(_, whereabouts)| matches!(whereabouts, Whereabouts::Leaving(_)));
        commands.extend(leaving.map(|(unit, _)| {
            format!("sudo systemctl restart {}", quoted(&unit.path.name().replace("@.", "@*.")))
        }));
        commands.join(" && ")
    }

    pub(crate) fn again(&self) -> String {
        self.again_with("")
    }

    /// The cure for a disk's own settings, if isobench has set them.
    pub(crate) fn again_on(&self, reading: &DiskReading) -> Option<String> {
        Some(match reading.policy.as_ref()?.is_exported {
            true => {
                format!("sudo udevadm trigger --settle {}", quoted(&format!("/dev/{}", reading.disk.name)))
            }
            false => self.again(),
        })
    }

    /// The cure for the units' weights.
    pub(crate) fn again_or_protect(&self) -> String {
        if self.protection().is_some() { self.again() } else { PROTECT.to_owned() }
    }
}

/// A command that changes one setting of a cgroup, through systemd if the cgroup is one of its units.
pub(crate) fn set(cgroup: &str, property: &str, file: &str, line: &str) -> String {
    let (slices, name) = cgroup.rsplit_once('/').unwrap_or((".slice", cgroup));
    let is_unit = slices.split('/').all(|slice| slice.ends_with(".slice"))
        && [".slice", ".service", ".scope"].iter().any(|end| name.ends_with(end));
    match is_unit {
        true => format!("sudo systemctl set-property {} {property}", quoted(name)),
        false => format!("echo {line} | sudo tee {}", quoted(&format!("/sys/fs/cgroup/{cgroup}/{file}"))),
    }
}
