//! The parameters that a command names, and what each disk gets of them.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::slice;

use isobench_analysis::trust::Expected;
use isobench_analysis::tune::Solve;
use isobench_db::{Directory, Policy, Query};
use isobench_linux::udev::rule::Selector;
use isobench_model::hwdb;
use isobench_model::iocost::IocostParams;
use isobench_model::units::Seconds;
use isobench_telemetry::block::{self, Disk};

use crate::candidate::{Candidate, NAME_THE_DISK, Wish};
use crate::deployment::{Adaptive, Control, Deployment, DiskPolicy, Source};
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
    /// Each disk keeps what an earlier command gave it, and a named one that has nothing gets the same.
    Stored,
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

impl Selection {
    /// Adds each other disk that an earlier `protect` set up, so that the units keep their limits on it.
    pub fn keep_others(&mut self, machine: &Machine, wish: &Wish<'_>) -> Result<()> {
        let stored = machine.deployment()?;
        // Drop-ins that are read back do not tell which disks were `protect`'s.
        let takes_all = stored.protection.as_ref().is_some_and(|protection| protection.is_read_back);
        for policy in
            stored.disks.iter().filter(|policy| (takes_all || policy.queue.is_some()) && !policy.is_exported)
        {
            let is_new = |disk: &&Disk| self.chosen.iter().all(|(chosen, _)| chosen.number != disk.number);
            let Some(disk) = policy.disk_in(&machine.disks).filter(is_new) else { continue };
            let disks = Disks { root: &machine.root, all: &machine.disks, named: Some(disk) };
            let choice = select(
                &[Candidate::of_policy(policy)],
                Destination::Here(&disks),
                wish,
                &mut Notes::default(),
            )?;
            self.skipped.retain(|skipped| skipped.disk.number != disk.number);
            self.chosen.push((disk.clone(), choice));
        }
        self.chosen.sort_by(|one, other| one.0.name.cmp(&other.0.name));
        Ok(())
    }

    /// Hands the chosen disks to the governor, and the `wanted` ones that have no parameters. If no disk is wanted or
    /// chosen, it gets all, since it costs nothing on one where nobody competes.
    pub fn adapting(&self, wanted: &[Disk], target: Option<Seconds>, machine: &Machine) -> Self {
        let governed = |disk: &Disk, earlier: Option<&Choice>| {
            let start = earlier.and_then(Choice::starting_model);
            let kept = earlier.and_then(|choice| choice.control.adaptive());
            let text = match earlier.filter(|_| start.is_some()) {
                Some(choice) if kept.is_some() => choice.source.text.clone(),
                Some(choice) => format!("{GOVERNOR}, which starts from {}", choice.source.text),
                None => GOVERNOR.to_owned(),
            };
            let choice = Choice {
                index: 0,
                disk: Some(disk.clone()),
                control: Control::Adaptive(Adaptive {
                    start,
                    target: target.or(kept.and_then(|kept| kept.target)),
                }),
                source: Source { solution: "adapt".to_owned(), text, ..Source::default() },
                expected: None,
                is_waived: false,
            };
            (disk.clone(), choice)
        };
        let all = machine.usable_disks().filter(|_| wanted.is_empty() && self.chosen.is_empty());
        let new = wanted
            .iter()
            .chain(all)
            .filter(|disk| self.chosen.iter().all(|(chosen, _)| chosen.number != disk.number));
        let mut chosen: Vec<_> =
            self.chosen.iter().map(|(disk, choice)| governed(disk, Some(choice))).collect();
        chosen.extend(new.map(|disk| governed(disk, None)));
        chosen.sort_by(|one, other| one.0.name.cmp(&other.0.name));
        Self { chosen, skipped: Vec::new() }
    }
}

const GOVERNOR: &str = "the governor";

#[derive(derive_more::Display)]
#[display("{disk} is left as it is: {reason}")]
pub struct Skipped {
    pub disk: Disk,
    pub reason: String,
}

impl Parameters {
    /// A disk that a database cannot serve is no failure, unless it is `named`: most machines of a fleet have one.
    /// Without a name, candidates go to those of the `used` disks that they suit.
    pub fn choose(
        &self,
        machine: &Machine,
        named: &[Disk],
        used: &[Disk],
        wish: &Wish<'_>,
        notes: &mut Notes,
    ) -> Result<Selection> {
        let disks = Disks { root: &machine.root, all: &machine.disks, named: None };
        let eligible = if named.is_empty() { &machine.disks } else { named };
        let (mut selection, mut unserved) = (Selection::default(), Vec::new());
        let mut take = |candidates: &[Candidate], disks: &Disks<'_>, notes: &mut Notes| {
            let choice = select(candidates, Destination::Here(disks), wish, notes)?;
            selection.chosen.extend(choice.disk.clone().map(|disk| (disk, choice)));
            Ok::<_, DeployError>(())
        };
        let database = match self {
            Self::Candidates(candidates) => {
                let targets = if named.is_empty() {
                    suited(candidates, used, machine, notes)?
                } else {
                    named.iter().collect()
                };
                if targets.is_empty() {
                    take(candidates, &disks, notes)?;
                }
                for disk in targets {
                    take(candidates, &Disks { named: Some(disk), ..disks }, notes)?;
                }
                notes.dedup();
                None
            }
            Self::Stored => {
                let deployed = machine.deployment()?;
                for disk in named.iter().filter(|disk| deployed.policy_for(disk, &machine.disks).is_none()) {
                    let donor = deployed.donor(&machine.disks)?;
                    take(&[Candidate::of_policy(donor)], &Disks { named: Some(disk), ..disks }, notes)?;
                }
                None
            }
            Self::Database(database) => {
                unserved.extend(eligible);
                Some(database)
            }
            Self::InForce(database) => {
                let deployed = machine.deployment()?;
                for disk in eligible {
                    let state = machine.iocost_state(disk).filter(|_| disk.size.0 > 0).unwrap_or_default();
                    let policy = deployed.policy_for(disk, &machine.disks);
                    let (stored, is_governed) = (
                        policy.map(Candidate::of_policy),
                        policy.is_some_and(|policy| policy.control.adaptive().is_some()),
                    );
                    let in_force = state
                        .setting()
                        .filter(|_| !is_governed)
                        .zip(machine.source_of(disk, &state, &deployed));
                    let in_force = in_force.map(|(setting, source)| {
                        source.volume.map_or(Candidate::InForce(setting, source), Candidate::Caps)
                    });
                    let Some(candidate) = in_force.or(stored) else {
                        unserved.push(disk);
                        continue;
                    };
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
                Err(reason) if !named.is_empty() && opened.is_some() => {
                    refuse!("cannot apply to {disk}: {reason}")
                }
                Err(reason) => {
                    selection.skipped.push(Skipped { disk: disk.clone(), reason: reason.to_string() })
                }
            }
        }
        // Another disk's parameters protect only a disk that is as fast as they allow.
        for (_, choice) in selection.chosen.iter_mut().filter(|_| matches!(self, Self::Stored)) {
            let model =
                choice.control.setting().and_then(|setting| setting.params()).map(|params| params.model);
            choice.expected = model.filter(|_| choice.source.volume.is_none()).map(Expected::AtLeast);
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
            (Self::InForce(None) | Self::Stored, _) => Vec::new(),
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

/// The used disks that these candidates are for. Parameters that name no drive suit only disks that are all alike.
fn suited<'a>(
    candidates: &[Candidate],
    used: &'a [Disk],
    machine: &Machine,
    notes: &mut Notes,
) -> Result<Vec<&'a Disk>> {
    let fits = |disk: &Disk| {
        candidates.iter().map(|candidate| candidate.fits(&disk.drive(&machine.root))).max().flatten()
    };
    let suited: Vec<&Disk> = used.iter().filter(|disk| fits(disk) != Some(false)).collect();
    if suited.iter().any(|disk| fits(disk).is_none()) {
        // Two volumes of one size and name may have been given any speeds, unless they are a mirror's legs.
        if suited.iter().any(|disk| {
            (disk.size, &disk.model) != (suited[0].size, &suited[0].model)
                || !disk.shares_holder_with(suited[0])
        }) {
            refuse!(
                "the services have data on {}, and these parameters name no drive; name their disk with -D",
                block::list(used)
            );
        }
        notes.info(format!("The data is on {}.", block::list(used)));
    }
    Ok(suited)
}

impl Deployment {
    /// The policy for a disk that takes another's place or stands beside it: that of an absent disk, or else of all.
    fn donor(&self, disks: &[Disk]) -> Result<&DiskPolicy> {
        let (present, absent): (Vec<_>, Vec<_>) =
            self.disks.iter().partition(|policy| policy.disk_in(disks).is_some());
        match &(if absent.is_empty() { present } else { absent })[..] {
            [first, rest @ ..] if rest.iter().all(|policy| policy.control == first.control) => Ok(first),
            _ => refuse!(
                "the set-up has no one set of parameters to give that disk; add -r FILE, or --iops and --bps"
            ),
        }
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
