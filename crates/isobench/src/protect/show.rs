//! `protect --show`.

use anyhow::Result;
use isobench_deploy::{Control, DiskPolicy, Lifetime, Machine, Target};
use isobench_report::printable;
use serde::Serialize;

use super::unit::Unit;
use crate::deploying::Deploying;

#[derive(Serialize)]
struct Shown<'a> {
    services: Vec<&'a str>,
    background: Vec<&'a str>,
    persist: bool,
    units: Vec<Unit<'a>>,
    disks: Vec<ShownDisk<'a>>,
}

#[derive(Serialize)]
struct ShownDisk<'a> {
    /// An absent disk has no device.
    device: Option<&'a str>,
    identity: String,
    source: &'a str,
    persist: bool,
    #[serde(skip)]
    control: Control,
}

impl<'a> ShownDisk<'a> {
    fn of(policy: &'a DiskPolicy, machine: &'a Machine) -> Self {
        Self {
            device: policy.disk_in(&machine.disks).map(|disk| disk.name.as_str()),
            identity: policy.known_as().map(ToString::to_string).unwrap_or_default(),
            source: &policy.source.text,
            persist: policy.outlasts_boot(),
            control: policy.control,
        }
    }
}

pub(super) fn lasting(persists: bool) -> &'static str {
    if persists { "now and at each boot" } else { "until the next boot" }
}

pub fn show(request: &Deploying<'_>) -> Result<()> {
    let machine = request.machine()?;
    let stored = machine.deployment()?;
    let protection = stored.protection.as_ref();
    let shown = Shown {
        services: protection.iter().flat_map(|each| &each.request.services).map(Target::name).collect(),
        background: protection.iter().flat_map(|each| &each.request.background).map(Target::name).collect(),
        persist: protection.is_some_and(|each| each.lifetime == Lifetime::Persistent),
        units: Unit::all_in(&stored),
        disks: stored.disks.iter().map(|policy| ShownDisk::of(policy, &machine)).collect(),
    };
    let mut lines = Vec::new();
    if let Some(protection) = protection {
        let list =
            |names: &[&str]| if names.is_empty() { "everything else".to_owned() } else { names.join(", ") };
        lines.extend([
            format!("Protected:  {}", list(&shown.services)),
            format!("Background: {}", list(&shown.background)),
        ]);
        lines.extend([String::new(), format!("The units have these settings {}:", lasting(shown.persist))]);
        lines.extend(
            protection.units.iter().map(|unit| format!("  {}: {}", unit.path, unit.summary_with_kept())),
        );
    }
    for ShownDisk { device, identity, source, persist, control } in &shown.disks {
        lines.extend([
            String::new(),
            format!(
                "{} ({identity}) has {source}, {}.",
                device.unwrap_or("An absent disk"),
                lasting(*persist)
            ),
        ]);
        if let Some(params) = control.setting().and_then(|setting| setting.params()) {
            lines.extend([
                format!("  io.cost.model: {}", params.model),
                format!("  io.cost.qos:   {}", params.qos),
            ]);
        }
    }
    let text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    request.format.print(&shown, if text.is_empty() { "Nothing is set up." } else { text.trim_start() })
}
