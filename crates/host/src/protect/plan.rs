//! What `protect` has to change on this machine. It is empty where all is as it should be.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use isobench_linux::cgroup::Cgroup;
use isobench_linux::iocost::DEBUG_STATS;
use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_linux::limits::{self, BFQ_LOW_LATENCY, SWAP_BIOS};
use isobench_linux::settings;
use isobench_linux::systemd::{self, DROP_IN, DropIn, UNIT_FOLDERS};
use isobench_linux::udev::Persistence;
use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::{KernelError, pseudo_file};

use super::alternative::Alternative;
use super::arrangement::{Arrangement, MemoryLow, UnitControl, UnitSettings};
use super::queue_limits::QueueLimit;
use super::{export, stacked_swap};
use crate::HostError;
use crate::apply::{self, Assignment, holds, install, root};
use crate::queue::{self, SCHEDULER, WBT};

const NOTE: &str = "# Written by `isobench protect`; `isobench restore` removes it.\n";
const NO_SCHEDULER: &str = "none";

/// What a control is measured with.
fn queue_settings(scheduler: &'static str) -> [(&'static str, &'static str); 3] {
    [(SCHEDULER, scheduler), (BFQ_LOW_LATENCY, "0"), (WBT, "0")]
}

enum Step {
    /// Before the parameters, since a new scheduler resets the other settings.
    Scheduler(Disk, &'static str),
    Parameters(Box<Assignment>),
    /// After them, since iocost may have suspended it by itself.
    Writeback(Disk),
    QueueLimit(QueueLimit),
    QueueRule(Persistence),
    ShowWaits,
    SwapBios(u64),
    /// Then systemd is reloaded.
    DropIns {
        new: Vec<(PathBuf, String)>,
        stale: Vec<PathBuf>,
    },
}

pub struct Plan {
    /// With their memory in bytes.
    pub units: Vec<UnitSettings>,
    /// For the user to agree to.
    pub changes: Vec<String>,
    steps: Vec<Step>,
    to_persist: bool,
}

fn cgroup_of(unit: &UnitSettings) -> Cgroup {
    Cgroup::at(Path::new(MOUNT_POINT).join(unit.path.to_string()))
}

fn memory_low(cgroup: &Cgroup) -> Bytes {
    cgroup.get("memory.low").map_or(Bytes(0), |text| Bytes(text.parse().unwrap_or(u64::MAX)))
}

impl Plan {
    pub fn new(
        arrangement: &Arrangement,
        disks: &[Assignment],
        alternative: Option<&Alternative>,
        to_persist: bool,
    ) -> Result<Self, HostError> {
        let present = DropIn::all(root());
        if let Some(theirs) = present.iter().find(|drop_in| !drop_in.text.starts_with(NOTE)) {
            let whose = if theirs.text.starts_with(export::NOTE) {
                "is from `protect -o`"
            } else {
                "was not written by protect"
            };
            return Err(HostError::Refused(format!(
                "{} {whose}; change it where it is managed, or remove it",
                theirs.path.display()
            )));
        }
        if !to_persist && present.iter().any(|drop_in| drop_in.path.starts_with(UNIT_FOLDERS[0])) {
            let text = "an earlier protect was persisted, and would override this one; add --persist, or run `isobench restore` first";
            return Err(HostError::Refused(text.to_owned()));
        }
        let units = in_bytes(&arrangement.units, &present)?;
        let mut plan = Self { units, changes: Vec::new(), steps: Vec::new(), to_persist };
        disks
            .iter()
            .try_for_each(|assignment| plan.add_disk(&assignment.disk, NO_SCHEDULER, Some(assignment)))?;
        alternative.iter().try_for_each(|own| plan.add_disk(&own.disk, own.control.scheduler(), None))?;
        if apply::hides_waits() && !disks.is_empty() {
            plan.changes.push(format!("set {DEBUG_STATS}, so that `isobench status` sees who waits"));
            plan.steps.push(Step::ShowWaits);
        }
        disks
            .iter()
            .filter_map(stacked_swap::pages_in_flight)
            .min()
            .into_iter()
            .try_for_each(|pages| plan.add_swap_bios(pages))?;
        plan.add_units(&present);
        Ok(plan)
    }

    fn add_disk(
        &mut self,
        disk: &Disk,
        wanted: &'static str,
        assignment: Option<&Assignment>,
    ) -> Result<(), HostError> {
        let differing = |(name, wanted): (&str, &str)| {
            pseudo_file::current(disk.queue_file(name)).ok().filter(|found| found != wanted)
        };
        let [scheduler, heuristics, writeback] = queue_settings(wanted).map(differing);
        let recipe = assignment.map(|own| own.recipe).unwrap_or_default();
        let limits = QueueLimit::due(disk, &recipe, scheduler.is_some())?;
        let has_queue_changes = scheduler.is_some() || heuristics.is_some() || writeback.is_some();
        let turns_bfq_down = wanted != NO_SCHEDULER && (scheduler.is_some() || heuristics.is_some());
        self.changes.extend(
            scheduler.map(|found| format!("on {}, set the scheduler to {wanted} (now {found})", disk.name)),
        );
        self.changes.extend(turns_bfq_down.then(|| format!("on {}, turn BFQ's low_latency off", disk.name)));
        self.changes.extend(writeback.map(|_| format!("on {}, turn writeback throttling off", disk.name)));
        self.steps.extend(has_queue_changes.then(|| Step::Scheduler(disk.clone(), wanted)));
        for (limit, change) in limits {
            self.changes.push(change);
            self.steps.push(Step::QueueLimit(limit));
        }
        if let Some(Assignment { setting, source, .. }) = assignment.filter(|own| !own.is_in_force()) {
            let values = setting.params().map(|params| {
                format!("\n    io.cost.model: {}\n    io.cost.qos:   {}", params.model, params.qos)
            });
            self.changes.push(format!(
                "on {}, turn iocost on with {source}{}",
                disk.name,
                values.unwrap_or_default()
            ));
        }
        let due = assignment.filter(|own| !own.is_done(self.to_persist));
        self.steps.extend(due.cloned().map(Box::new).map(Step::Parameters));
        self.steps.extend(has_queue_changes.then(|| Step::Writeback(disk.clone())));
        let rule = disk
            .identity
            .as_ref()
            .filter(|_| self.to_persist)
            .map(|identity| Persistence::of_queue(identity, wanted, &recipe));
        let rule = rule.filter(|rule| !holds(&rule.path, &rule.text));
        if self.to_persist && (due.is_some() || rule.is_some()) {
            self.changes.push(format!(
                "have udev set {}'s {} at each boot, by files in /etc/udev",
                disk.name,
                if assignment.is_some() { "parameters and queue" } else { "queue" }
            ));
        }
        self.steps.extend(rule.map(Step::QueueRule));
        Ok(())
    }

    fn add_swap_bios(&mut self, most: u64) -> Result<(), HostError> {
        // The kernel takes 0 for its default.
        let found: u64 = pseudo_file::read_number(SWAP_BIOS)?;
        let pages = if found == 0 { most } else { found.min(most) };
        if pages != found {
            self.changes.push(format!("set dm-crypt's swap_bios to {pages}, so that writes do not queue behind a leak's swapping (now {found})"));
            self.steps.push(Step::SwapBios(pages));
        }
        let rule = Persistence::of_swap_bios(pages);
        if self.to_persist && !holds(&rule.path, &rule.text) {
            self.changes.push("have udev set swap_bios at each boot".to_owned());
            self.steps.push(Step::QueueRule(rule));
        }
        Ok(())
    }

    fn add_units(&mut self, present: &[DropIn]) {
        let folder = Path::new(UNIT_FOLDERS[usize::from(!self.to_persist)]);
        let place = |unit: &UnitSettings| folder.join(format!("{}.d", unit.path.name())).join(DROP_IN);
        let (mut new, before) = (Vec::new(), self.changes.len());
        for unit in &self.units {
            let (path, text) = (place(unit), unit.drop_in(NOTE));
            if !holds(&path, &text) || shortfall(unit).is_some() {
                self.changes.push(format!("give {} {}", unit.path.name(), unit.summary()));
                new.push((path, text));
            }
        }
        let stale: Vec<&DropIn> =
            present.iter().filter(|old| self.units.iter().all(|unit| place(unit) != old.path)).collect();
        let dropped = stale.iter().filter(|old| self.units.iter().all(|unit| unit.path.name() != old.unit));
        self.changes
            .extend(dropped.map(|old| format!("take back what an earlier protect gave {}", old.unit)));
        if self.changes.len() > before || !stale.is_empty() {
            self.changes.push(format!(
                "keep that in drop-ins under {}, and reload systemd; no unit is restarted",
                folder.display()
            ));
            self.steps
                .push(Step::DropIns { new, stale: stale.into_iter().map(|old| old.path.clone()).collect() });
        }
    }

    /// Whatever it has done when it fails is in the journal.
    pub fn carry_out(&self, journal: &Journal) -> Result<(), HostError> {
        let set = |disk: &Disk, (name, value): (&str, &str)| {
            settings::Settings::default().hold(disk.queue_file(name), Some(value))
        };
        for step in &self.steps {
            match step {
                Step::Scheduler(disk, scheduler) => {
                    let wanted = queue_settings(scheduler);
                    let entry = |(name, found): (String, String)| {
                        let applied =
                            wanted.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
                        Change::Queue { disk: DiskRef::of(disk), name, found, applied }
                    };
                    let found = queue::as_found(disk).into_iter().filter(|(name, _)| name != queue::MERGING);
                    journal.record(Owner::Apply, &found.map(entry).collect::<Vec<_>>())?;
                    wanted[..2].iter().try_for_each(|setting| set(disk, *setting))?;
                }
                Step::Parameters(assignment) => assignment.carry_out(journal, self.to_persist)?,
                Step::Writeback(disk) => set(disk, (WBT, "0"))?,
                Step::QueueLimit(limit) => limit.carry_out(journal)?,
                Step::QueueRule(rule) => {
                    install(journal, &rule.path, &rule.text).map(|()| apply::settle_udev())?
                }
                Step::ShowWaits => apply::show_waits(journal)?,
                Step::SwapBios(pages) => apply::set_parameter(journal, SWAP_BIOS, &pages.to_string())?,
                Step::DropIns { new, stale } => self.replace_drop_ins(journal, new, stale)?,
            }
        }
        Ok(())
    }

    fn replace_drop_ins(
        &self,
        journal: &Journal,
        new: &[(PathBuf, String)],
        stale: &[PathBuf],
    ) -> Result<(), HostError> {
        let of_entry =
            |(change, _)| if let Change::Reload { slices } = change { slices } else { BTreeSet::new() };
        let earlier: BTreeSet<String> = Journal::applied(root())?.into_iter().flat_map(of_entry).collect();
        let slices: BTreeSet<String> = self.units.iter().map(|unit| unit.path.slice()).collect();
        // An earlier entry is undone later, and so serves these files too.
        if !slices.is_subset(&earlier) {
            journal.record(Owner::Apply, &[Change::Reload { slices: &slices - &earlier }])?;
        }
        self.replace_limits(journal)?;
        new.iter().try_for_each(|(path, text)| install(journal, path, text))?;
        for path in stale {
            fs::remove_file(path)
                .map_err(|cause| KernelError::call(format!("remove {}", path.display()), cause))?;
        }
        systemd::reload(slices.union(&earlier))?;
        self.confirm()
    }

    /// systemd writes those that are still wanted again, as it reloads.
    fn replace_limits(&self, journal: &Journal) -> Result<(), HostError> {
        for (change, same_boot) in Journal::applied(root())? {
            if let Change::Limit { cgroup, file, disk } = change
                && let Some(disk) = disk.find(root(), same_boot)
            {
                limits::lift(&Cgroup::at(Path::new(MOUNT_POINT).join(cgroup)), &file, disk.number)?;
            }
        }
        let mut entries: Vec<Change> = Vec::new();
        for unit in &self.units {
            entries.extend(unit.controls.iter().filter_map(|UnitControl { file, disk, .. }| {
                Some(Change::Limit {
                    cgroup: unit.path.to_string().into(),
                    file: (*file).to_owned(),
                    disk: disk.clone()?,
                })
            }));
        }
        entries.dedup();
        if entries.is_empty() { Ok(()) } else { Ok(journal.record(Owner::Apply, &entries)?) }
    }

    fn confirm(&self) -> Result<(), HostError> {
        let Some((name, fault)) =
            self.units.iter().find_map(|unit| Some((unit.path.name(), shortfall(unit)?)))
        else {
            return Ok(());
        };
        Err(HostError::Refused(format!(
            "systemd did not take the settings of {name}: {fault}. Look for a later drop-in with `systemctl cat {name}`, \
             or a slice above it with DisableControllers=. `isobench restore` undoes what was done"
        )))
    }
}

/// How a running unit's cgroup differs from its settings. A kernel may lack the CPU's controller.
fn shortfall(unit: &UnitSettings) -> Option<String> {
    let cgroup = Some(cgroup_of(unit)).filter(|cgroup| cgroup.path().exists())?;
    let of_weights = unit.weights.and_then(|wanted| {
        let io = cgroup.get("io.weight").ok().and_then(|text| keyed(&text, "default"));
        let cpu = cgroup.get("cpu.weight").ok().filter(|found| *found != wanted.cpu.to_string());
        match io {
            None => Some("it has no io.weight".to_owned()),
            Some(found) if found != u64::from(wanted.io) => Some(format!("its io.weight is {found}")),
            Some(_) => cpu.map(|found| format!("its cpu.weight is {found}")),
        }
    });
    let of_control = unit.controls.iter().find_map(|UnitControl { file, shown, .. }| {
        let (first, wanted) = shown.as_ref()?;
        let Ok(found) = cgroup.get(file) else { return Some(format!("it has no {file}")) };
        let is_shown = found.lines().any(|line| {
            let mut words = line.split(' ');
            words.next() == Some(first) && words.any(|word| word == wanted)
        });
        (!is_shown).then(|| format!("its {file} is {found:?}"))
    });
    let found = memory_low(&cgroup);
    of_weights.or(of_control).or_else(|| {
        (MemoryLow::Size(found) != unit.memory_low?).then(|| format!("its memory.low is {found}"))
    })
}

/// A slice also has to cover the protection of its other units, and keeps its own if that is enough.
fn in_bytes(units: &[UnitSettings], present: &[DropIn]) -> Result<Vec<UnitSettings>, HostError> {
    let (memory, page) = (Meminfo::read()?.total, rustix::param::page_size() as u64);
    let has_ours = |name: &str| {
        present.iter().any(|drop_in| drop_in.unit == name && drop_in.value("MemoryLow").is_some())
    };
    let mut sized: Vec<UnitSettings> = Vec::new();
    // Slices come after what is in them.
    for unit in units.iter().rev() {
        let (cgroup, name) = (cgroup_of(unit), unit.path.name());
        let Some(asked) = unit.memory_low.map(|low| low.of(memory)) else {
            sized.push(unit.clone());
            continue;
        };
        if unit.is_service && asked > memory {
            return Err(HostError::Refused(format!(
                "--memory-low asks {asked} for {name}, and this machine has {memory}; ask for less"
            )));
        }
        let children = sized.iter().filter(|child| cgroup_of(child).path().parent() == Some(cgroup.path()));
        let ours: Vec<(&str, Bytes)> =
            children.filter_map(|child| Some((child.path.name(), child.memory_low?.of(memory)))).collect();
        let is_anothers = |path: &PathBuf| {
            let name = pseudo_file::name_of(path);
            path.is_dir() && !has_ours(&name) && ours.iter().all(|(own, _)| *own != name)
        };
        let others = pseudo_file::entries(cgroup.path())
            .into_iter()
            .filter(is_anothers)
            .map(|path| memory_low(&Cgroup::at(path)));
        let within = ours
            .iter()
            .map(|(_, size)| *size)
            .chain(others)
            .fold(Bytes(0), |sum, size| sum + size.min(memory));
        let needed =
            Bytes((if unit.is_service { asked.max(within) } else { within }).min(memory).0 / page * page);
        let keeps_its_own = !unit.is_service && !has_ours(name) && memory_low(&cgroup) >= needed;
        sized.push(UnitSettings {
            memory_low: (!keeps_its_own).then_some(MemoryLow::Size(needed)),
            ..unit.clone()
        });
    }
    sized.retain(|unit| unit.weights.is_some() || unit.memory_low.is_some());
    sized.reverse();
    Ok(sized)
}
