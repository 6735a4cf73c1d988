//! Writes `90-iocost-tune.hwdb`.
//!
//! A lookup collects the properties of every entry that matches, and a later one overrides an earlier.

use std::collections::BTreeSet;

use isobench_analysis::trust::{IntendedUse, Waivers};
use isobench_model::hwdb::{match_lines, properties_of_all};
use isobench_report::printable;

use crate::catalog::Merged;
use crate::index::Offer;

const HEAD: &str = "\
# iocost parameters by drive, from `isobench db build`.
#
# Copy this into /etc/udev/hwdb.d and run `systemd-hwdb update`. systemd 254 and later then applies
# `naive`, which promises no isolation, unless iocost.conf has TargetSolution=isolated-bandwidth
# under [IOCost].
";

#[derive(Clone, Copy, Debug, Default)]
pub struct HwdbOptions {
    /// Let a model's best entry serve the firmware versions that have none.
    pub any_firmware: bool,
    pub allow_emulated: bool,
    /// Publish solutions that need more data, and are not verified.
    pub takes_doubtful: bool,
}

impl HwdbOptions {
    fn doubts(self, drive: &Merged, solution: &str) -> bool {
        !self.takes_doubtful && drive.entry.solutions.get(solution).is_some_and(Offer::is_doubtful)
    }

    fn properties(self, drive: &Merged) -> Vec<String> {
        let mut solutions = drive.safe_solutions.clone();
        solutions.retain(|name, _| !self.doubts(drive, name));
        properties_of_all(&solutions)
    }
}

/// A comment, the keys and the properties.
struct Record {
    notes: Vec<String>,
    keys: Vec<String>,
    properties: Vec<String>,
}

pub fn render(drives: &[Merged], options: HwdbOptions) -> String {
    let mut ranked: Vec<(usize, &Merged)> = drives.iter().enumerate().collect();
    ranked.sort_by_key(|(_, drive)| drive.entry.rank);
    let (mut taken, mut records) = (BTreeSet::new(), Vec::new());
    for (index, drive) in ranked {
        let general = options.any_firmware.then(|| Record::of(drive, false, options, &mut taken));
        let mut exact = Record::of(drive, true, options, &mut taken);
        if options.any_firmware {
            exact.blank_what_it_lacks(drive, drives, options);
        }
        records
            .extend(general.filter(|record| !record.keys.is_empty()).map(|record| ((false, index), record)));
        records.push(((true, index), exact));
    }
    records.sort_by_key(|(order, _)| *order);
    records.iter().fold(HEAD.to_owned(), |text, (_, record)| text + "\n" + &record.text())
}

/// Why a drive gets no keys, if it gets none.
fn barrier(drive @ Merged { entry, .. }: &Merged, by_firmware: bool, options: HwdbOptions) -> Option<String> {
    let waivers = Waivers::new(false, options.allow_emulated);
    let refusal = IntendedUse::Hwdb(&entry.measured_on()).safety_report().overridden("", waivers).err();
    let is_unsure = if by_firmware { entry.drive.has_short_names() } else { entry.drive.model_may_be_cut() };
    let unsure =
        is_unsure.then(|| "its result has only a part of the names by which udev knows it".to_owned());
    let doubtful = entry.recommended.as_ref().filter(|name| options.doubts(drive, name));
    let doubt = doubtful.map(|name| format!("its {name} needs more data, and is not verified"));
    refusal.map(|refusal| refusal.to_string()).or(unsure).or(doubt)
}

/// The name of each drive that systemd will not find, and why.
pub fn without_entry(drives: &[Merged], options: HwdbOptions) -> Vec<(String, String)> {
    let why = |drive: &Merged| {
        let is_empty = options.properties(drive).is_empty();
        barrier(drive, !options.any_firmware, options)
            .or(is_empty.then(|| "it has no solution to offer".to_owned()))
    };
    let name = |drive: &Merged| printable(&format!("{} {}", drive.entry.model, drive.entry.firmware));
    drives.iter().filter_map(|drive| Some((name(drive), why(drive)?))).collect()
}

impl Record {
    /// A record gets the keys that no better entry has `taken`.
    fn of(drive: &Merged, by_firmware: bool, options: HwdbOptions, taken: &mut BTreeSet<String>) -> Self {
        let entry = &drive.entry;
        let barrier = barrier(drive, by_firmware, options);
        let mut keys = if barrier.is_some() { Vec::new() } else { match_lines(&entry.drive, by_firmware) };
        keys.retain(|key| taken.insert(key.clone()));

        let scope = if by_firmware { "firmware" } else { "any firmware, as measured with" };
        let mut notes = vec![format!("{}, {scope} {}: {}", entry.model, entry.firmware, entry.basis())];
        notes.extend(entry.recommendation().map(|(name, offer)| format!("{name}: {}", offer.assurance())));
        notes.extend(entry.warnings.iter().map(|warning| format!("warning: {warning}")));
        notes.extend(barrier);
        Self { notes, keys, properties: options.properties(drive) }
    }

    /// Without blanks, another firmware's solution would show through from the model's general entry.
    fn blank_what_it_lacks(&mut self, drive: &Merged, all: &[Merged], options: HwdbOptions) {
        let model = drive.entry.drive.udev_names().model;
        let siblings = all.iter().filter(|other| other.entry.drive.udev_names().model == model);
        let blank = |property: String| property.split_inclusive('=').next().map(str::to_owned);
        let mut lacking: BTreeSet<String> =
            siblings.flat_map(|sibling| options.properties(sibling)).filter_map(blank).collect();
        lacking.retain(|name| !self.properties.iter().any(|property| property.starts_with(name)));
        self.properties.extend(lacking);
    }

    fn text(&self) -> String {
        let mut lines: Vec<String> = self.notes.iter().map(|note| format!("# {}", printable(note))).collect();
        if self.keys.is_empty() || self.properties.is_empty() {
            lines.push("# no entry".to_owned());
        } else {
            lines.extend(self.keys.iter().cloned());
            lines.extend(self.properties.iter().map(|property| format!("  {property}")));
        }
        lines.join("\n") + "\n"
    }
}
