//! The parameters that a command names, and what each disk gets of them.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::slice;

use isobench_analysis::tune::Solve;
use isobench_db::{Directory, Policy, Query};
use isobench_linux::udev::rule::Selector;
use isobench_model::hwdb;
use isobench_model::iocost::IocostParams;
use isobench_telemetry::block::Disk;

use crate::candidate::{Candidate, NAME_THE_DISK, Wish};
use crate::deployment::Control;
use crate::error::{DeployError, Result, refuse};
use crate::imported::Imported;
use crate::machine::{Disks, Machine};
use crate::notes::Notes;
use crate::select::{Choice, Destination, select};

pub enum Parameters {
    /// The candidates of one file, a volume's caps or the kernel's own model. One disk gets them.
    Candidates(Vec<Candidate>),
    /// Each disk gets its entry.
    Database(Database),
    /// Each disk keeps what it has, or else gets its entry.
    InForce(Option<Database>),
}

/// A database is opened only once a disk needs it.
pub struct Database {
    pub path: PathBuf,
    pub policy: Policy,
    pub any_firmware: bool,
    pub solve: Solve,
}

#[derive(Default)]
pub struct Selection {
    pub chosen: Vec<(Disk, Choice)>,
    pub skipped: Vec<Skipped>,
}

#[derive(derive_more::Display)]
#[display("{disk} is left as it is: {reason}")]
pub struct Skipped {
    pub disk: Disk,
    pub reason: String,
}

impl Parameters {
    /// A disk that a database cannot serve is no failure, unless it is `named`: most machines of a fleet have one.
    pub fn choose(
        &self,
        machine: &Machine,
        named: Option<&Disk>,
        wish: &Wish<'_>,
        notes: &mut Notes,
    ) -> Result<Selection> {
        let disks = Disks { root: &machine.root, all: &machine.disks, named };
        let (mut selection, mut unserved) = (Selection::default(), Vec::new());
        let mut take = |candidates: &[Candidate], disks: &Disks<'_>, notes: &mut Notes| {
            let choice = select(candidates, Destination::Here(disks), wish, notes)?;
            selection.chosen.extend(choice.disk.clone().map(|disk| (disk, choice)));
            Ok::<_, DeployError>(())
        };
        let database = match self {
            Self::Candidates(candidates) => take(candidates, &disks, notes).map(|()| None)?,
            Self::Database(database) => {
                unserved.extend(disks.eligible());
                Some(database)
            }
            Self::InForce(database) => {
                let deployed = machine.deployment()?;
                for disk in disks.eligible() {
                    let state = machine.iocost_state(disk).filter(|_| disk.size.0 > 0).unwrap_or_default();
                    let Some((setting, source)) =
                        state.setting().zip(machine.source_of(disk, &state, &deployed))
                    else {
                        unserved.push(disk);
                        continue;
                    };
                    let candidate =
                        source.volume.map_or(Candidate::InForce(setting, source), Candidate::Caps);
                    take(&[candidate], &Disks { named: Some(disk), ..disks }, notes)?;
                }
                database.as_ref().filter(|_| !unserved.is_empty())
            }
        };
        let opened = database
            .map(|database| database.open(notes).map(|directory| (database, directory)))
            .transpose()?;
        for disk in unserved {
            let mut disk_notes = Notes::default();
            let outcome = match &opened {
                Some((database, directory)) => (database.entry_for(directory, disk, machine))
                    .and_then(|entry| take(&[entry], &Disks { named: Some(disk), ..disks }, &mut disk_notes)),
                None => Err(DeployError::Refused("iocost is off for it".to_owned())),
            };
            match outcome {
                Ok(()) => notes.add_about(&disk.name, disk_notes),
                Err(reason) if named.is_some() && opened.is_some() => {
                    refuse!("cannot apply to {disk}: {reason}")
                }
                Err(reason) => {
                    selection.skipped.push(Skipped { disk: disk.clone(), reason: reason.to_string() })
                }
            }
        }
        Ok(selection)
    }

    /// Chooses parameters for the disks of other machines, each with its udev rule's selector.
    pub fn choose_elsewhere(
        &self,
        named: Option<Selector>,
        wish: &Wish<'_>,
        notes: &mut Notes,
    ) -> Result<Vec<(Selector, Choice)>> {
        let chosen = match (self, named) {
            (Self::Candidates(all), Some(disk)) => {
                vec![(disk, select(all, Destination::NamedElsewhere, wish, notes)?)]
            }
            (Self::Candidates(all), None) => {
                let mut chosen = Vec::new();
                for candidate in all.iter().flat_map(one_for_each_drive) {
                    chosen.extend(rules_by_name(&candidate, all.len() > 1, wish, notes)?);
                }
                chosen
            }
            (Self::Database(database) | Self::InForce(Some(database)), _) => {
                database.rules_by_name(wish, notes)?
            }
            (Self::InForce(None), _) => Vec::new(),
        };
        if let Some((_, other)) =
            chosen.iter().find(|(_, choice)| matches!(choice.control, Control::Other(_)))
        {
            refuse!(
                "-o exports only iocost, and the choice is {}; run protect without -o on each machine, or name iocost after protect",
                other.source.solution
            );
        }
        Ok(chosen)
    }
}

fn one_for_each_drive(candidate: &Candidate) -> Vec<Candidate> {
    let Candidate::Imported(Imported { form, sets, job }) = candidate else { return vec![candidate.clone()] };
    let alone = |set| Candidate::Imported(Imported { form: *form, sets: vec![set], job: job.clone() });
    sets.iter().cloned().map(alone).collect()
}

/// A selector for each pair of patterns that names the candidate's drives.
fn rules_by_name(
    candidate: &Candidate,
    by_firmware: bool,
    wish: &Wish<'_>,
    notes: &mut Notes,
) -> Result<Vec<(Selector, Choice)>> {
    let choice = select(slice::from_ref(candidate), Destination::EveryLikeDrive, wish, notes)?;
    let with_selector = |line: &String| {
        let Some((model, firmware)) = hwdb::patterns_of(line) else {
            refuse!("{line:?} names no model; {NAME_THE_DISK}")
        };
        Ok((Selector::Names { model: model.to_owned(), firmware: firmware.to_owned() }, choice.clone()))
    };
    candidate.match_lines(by_firmware)?.iter().map(with_selector).collect()
}

impl Database {
    fn open(&self, notes: &mut Notes) -> Result<Directory> {
        let directory = Directory::open(&self.path, self.solve)?;
        directory.index.rejections().filter(|_| !directory.is_built()).for_each(|text| notes.warn(text));
        self.policy.check(&self.path, &directory.index.drives)?;
        Ok(directory)
    }

    fn entry_for(&self, directory: &Directory, disk: &Disk, machine: &Machine) -> Result<Candidate> {
        if let Some(obstacle) = disk.iocost_obstacle() {
            refuse!("{obstacle}");
        }
        let answers = directory.find(&Query::Disk(&disk.drive(&machine.root)), self.any_firmware);
        match answers.last().map(|answer| answer.entry.ok_or_else(|| answer.notes.join("; "))) {
            Some(Ok(entry)) => Ok(Candidate::Listed(Box::new(entry.clone()), self.policy.clone())),
            Some(Err(reason)) => refuse!("{reason}"),
            None => refuse!("it has no entry"),
        }
    }

    fn rules_by_name(&self, wish: &Wish<'_>, notes: &mut Notes) -> Result<Vec<(Selector, Choice)>> {
        let (mut entries, mut chosen) = (self.open(notes)?.index.drives, Vec::new());
        // A later rule has the last word.
        entries.sort_by_key(|entry| Reverse(entry.rank));
        for entry in entries {
            let (drive, mut entry_notes) = (format!("{} {}", entry.model, entry.firmware), Notes::default());
            match rules_by_name(
                &Candidate::Listed(Box::new(entry), self.policy.clone()),
                true,
                wish,
                &mut entry_notes,
            ) {
                Ok(rules) => {
                    notes.add_about(&drive, entry_notes);
                    chosen.extend(rules);
                }
                Err(reason) => notes.warn(format!("{drive} gets no rule: {reason}")),
            }
        }
        if chosen.is_empty() {
            refuse!("{} has no entry that is safe to export; name a result with -r", self.path.display());
        }
        notes.warn(
            "a rule cannot check that a disk is as fast as the one measured; run `isobench verify --live` on one machine of each kind",
        );
        Ok(chosen)
    }

    /// All the solutions that a database has for the named disk, if `apply` would take one of them.
    pub fn solutions_for(directory: &Directory, disks: &Disks<'_>) -> Option<Vec<IocostParams>> {
        let entry = directory.find(&Query::Disk(&disks.named?.drive(disks.root)), false).pop()?.entry?;
        let mut wish = Wish::default();
        wish.waivers.allow_emulated = true;
        let candidate = Candidate::Listed(Box::new(entry.clone()), Policy::default());
        select(&[candidate], Destination::Here(disks), &wish, &mut Notes::default()).ok()?;
        Some(entry.solutions.values().map(|listed| listed.params()).collect())
    }
}
