//! What an admin has set on the units. A stronger setting stays, and a weaker one that would override ours is named.

use std::path::PathBuf;

use isobench_linux::systemd::DROP_IN;
use isobench_linux::unit_files::{self, Assignment};
use isobench_model::parse;
use isobench_model::units::Bytes;
use isobench_report::quoted;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::pseudo_file::name_of;

use super::settings::{DEVICE_WEIGHT, Knob, UnitSettings};
use super::target::Target;
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;

/// A line of an admin's that systemd takes instead of ours, and that protects less.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{} has {key}={value}, which overrides what {unit} needs", file.display())]
pub struct Override {
    pub unit: String,
    pub file: PathBuf,
    pub key: String,
    pub value: String,
}

impl Override {
    /// A shell's command that makes a comment of the line.
    pub fn cure(&self) -> String {
        format!(r"sudo sed -i 's/^\s*{}\s*=/#&/' {}", self.key, quoted(&self.file.to_string_lossy()))
    }
}

impl Machine {
    /// What a unit's files set, but for our own drop-in.
    pub(crate) fn assignments(&self, unit: &Target) -> Vec<Assignment> {
        if !unit.is_unit() {
            return Vec::new();
        }
        let mut all = unit_files::assignments(&self.root, unit.name());
        all.retain(|each| name_of(&each.file) != DROP_IN);
        all
    }

    /// A setting's value as systemd writes it in a file, as the kernel would have it.
    pub(super) fn value_of(&self, knob: Knob, text: &str) -> Option<u64> {
        let percent = text.strip_suffix('%').and_then(|percent| percent.parse::<f64>().ok());
        match (knob, text, percent) {
            (Knob::MemoryLow, "", _) | (Knob::CpuWeight, "idle", _) => Some(0),
            (Knob::MemoryLow, "infinity", _) => Some(u64::MAX),
            (Knob::MemoryLow, _, Some(percent)) => {
                Some(Meminfo::under(&self.root).ok()?.total.scaled(percent / 100.0).0)
            }
            (Knob::MemoryLow, ..) => parse::size(text).ok().map(|Bytes(bytes)| bytes),
            (_, "" | "[not set]", _) => Some(knob.default_value()),
            _ => text.parse().ok(),
        }
    }
}

impl UnitSettings {
    /// Leaves out each setting for which the admin has one that protects more.
    pub(crate) fn keep_stronger(&mut self, machine: &Machine, notes: &mut Notes) {
        let theirs = machine.assignments(&self.path);
        for (knob, ours) in self.bounds() {
            let last = theirs.iter().rfind(|each| each.key == knob.setting());
            let Some((value, last)) =
                last.and_then(|last| Some((machine.value_of(knob, &last.value)?, last)))
            else {
                continue;
            };
            if value != ours && self.is_met(knob, ours, value) {
                notes.info(format!(
                    "{} keeps its own {}={}, which is stronger than {}.",
                    self.path.name(),
                    last.key,
                    last.value,
                    knob.show(ours)
                ));
                self.kept.insert(knob, value);
            }
        }
    }

    /// The admin's lines that come after our drop-in, and give the unit less than it needs.
    pub(crate) fn overrides(&self, machine: &Machine) -> Vec<Override> {
        let (theirs, mut all) = (machine.assignments(&self.path), Vec::new());
        let is_later = |each: &&Assignment| each.is_drop_in && name_of(&each.file).as_str() > DROP_IN;
        for (knob, ours) in self.bounds() {
            let is_weaker = |text: &str| {
                machine.value_of(knob, text).is_some_and(|value| !self.is_met(knob, ours, value))
            };
            all.extend(
                theirs
                    .iter()
                    .rfind(|each| each.key == knob.setting())
                    .filter(is_later)
                    .filter(|last| is_weaker(&last.value)),
            );
            let of_disks =
                theirs.iter().rev().filter(|each| knob == Knob::IoWeight && each.key == DEVICE_WEIGHT);
            let weaker =
                |each: &&Assignment| each.value.rsplit_once(' ').is_some_and(|(_, weight)| is_weaker(weight));
            all.extend(of_disks.take_while(|each| !each.value.is_empty()).find(weaker));
        }
        // An empty value wipes all earlier limits of its kind.
        let wipes = |each: &&Assignment| {
            each.value.is_empty() && self.limits.iter().any(|limit| limit.kind.setting() == each.key)
        };
        all.extend(theirs.iter().filter(is_later).filter(wipes));
        let named = |each: &Assignment| Override {
            unit: self.path.name().to_owned(),
            file: each.file.clone(),
            key: each.key.clone(),
            value: each.value.clone(),
        };
        all.into_iter().map(named).collect()
    }

    pub(crate) fn check_overrides(&self, machine: &Machine) -> Result<()> {
        match self.overrides(machine).first() {
            Some(found) => refuse!("{found}; nothing was changed. This takes the line out: {}", found.cure()),
            None => Ok(()),
        }
    }
}
