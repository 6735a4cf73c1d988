//! Puts a governor's limits in force. What a setting was before is in the daemon's journal before it is changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use isobench_deploy::Machine;
use isobench_governor::Limits;
use isobench_linux::iocost::DEBUG_STATS;
use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_linux::limits::{self, LARGEST_IO, QUEUE_DEPTH, SWAP_BIOS};
use isobench_linux::settings;
use isobench_model::iocost::{IocostParams, Model, Qos, Setting};
use isobench_model::recipe;
use isobench_telemetry::block::Disk;
use isobench_telemetry::iocost::{self, MODEL, QOS};
use isobench_telemetry::pseudo_file::{self, under};

use crate::{Result, dirty_pages};

pub(crate) struct Enforcer<'a> {
    machine: &'a Machine,
    journal: Journal,
    /// The journal's entries, which may be from an earlier start of the daemon in this boot.
    entries: Vec<Change>,
    /// The files whose value was put back, and is no longer ours.
    lifted: Vec<PathBuf>,
    /// The cgroups whose page cache is bounded now.
    bounded: BTreeSet<String>,
    /// Those that have been so since the neighbours began to compete. A unit that starts again is bounded before its first burst.
    writers: BTreeSet<String>,
    /// How often a setting was written that freezes a disk's queue.
    pub freezes: u64,
}

impl<'a> Enforcer<'a> {
    pub fn new(machine: &'a Machine) -> Result<Self> {
        let journal = Journal::lock_for_daemon(&machine.root, Owner::Daemon)?;
        let entries =
            Journal::entries(&machine.root, Owner::Daemon)?.into_iter().map(|(entry, _)| entry).collect();
        Ok(Self {
            machine,
            journal,
            entries,
            lifted: Vec::new(),
            bounded: BTreeSet::new(),
            writers: BTreeSet::new(),
            freezes: 0,
        })
    }

    /// Returns the first entry that is about the same thing.
    pub fn record(&mut self, change: Change) -> Result<Change> {
        if let Some(earlier) = self.entries.iter().find(|entry| entry.is_about_same(&change)) {
            return Ok(earlier.clone());
        }
        self.record_new(vec![change.clone()]).map(|()| change)
    }

    /// The entries of cgroups that have gone are dropped, since containers come and go without end.
    fn record_new(&mut self, changes: Vec<Change>) -> Result<()> {
        let is_gone = |entry: &Change| {
            entry
                .governed_cgroup()
                .is_some_and(|cgroup| !self.machine.cgroup(cgroup.display()).path().exists())
        };
        self.entries.retain(|entry| !is_gone(entry));
        self.journal.replace(Owner::Daemon, self.entries.iter().chain(&changes).cloned())?;
        self.entries.extend(changes);
        Ok(())
    }

    /// A unit may have left the background since the last start, so all limits on cgroups are set anew.
    pub fn begin(&mut self) -> Result<()> {
        for entry in self.entries.iter().filter(|entry| entry.governed_cgroup().is_some()) {
            entry.undo(&self.machine.root, true)?;
        }
        let path = under(&self.machine.root, DEBUG_STATS);
        if let Some(found) =
            pseudo_file::read(&path).ok().filter(|found| found != "Y" && settings::is_writable(&path))
        {
            self.record(Change::Setting { path: DEBUG_STATS.into(), found, applied: None })?;
            settings::write(path, "Y")?;
        }
        Ok(())
    }

    pub fn set_model(&mut self, disk: &Disk, model: Model) -> Result<()> {
        let (root, wanted) = (self.machine.cgroup(""), IocostParams { model, qos: Qos::PINNED });
        let found = iocost::parse(&root.get(MODEL)?, &root.get(QOS)?, disk.number);
        let in_force = found.setting();
        self.record(Change::Iocost {
            disk: DiskRef::of(disk),
            found: Box::new(found),
            applied: None,
            source: None,
        })?;
        match in_force {
            Some(Setting::User(params)) if params == wanted => return Ok(()),
            Some(Setting::User(params)) if params.qos == wanted.qos => {
                self.machine.iocost(disk).set_model(model)?
            }
            _ => self.machine.iocost(disk).enable(&wanted)?,
        }
        self.freezes += 1;
        Ok(())
    }

    /// Sets all but the model.
    pub fn set_bounds(&mut self, disk: &Disk, limits: &Limits, background: &[String]) -> Result<()> {
        let known = DiskRef::of(disk);
        let limited: BTreeSet<String> = (self.entries.iter())
            .filter_map(|entry| match entry {
                Change::GovernedWrites { cgroup, disk } if *disk == known => {
                    Some(cgroup.display().to_string())
                }
                _ => None,
            })
            .collect();
        let new = background.iter().filter(|path| limits.write_limit.is_some() && !limited.contains(*path));
        let new: Vec<Change> =
            new.map(|path| Change::GovernedWrites { cgroup: path.into(), disk: known.clone() }).collect();
        if !new.is_empty() {
            self.record_new(new)?;
        }
        // A pod may leave the background while it runs.
        let background: BTreeSet<&String> = background.iter().collect();
        for path in limited.iter().filter(|path| !background.contains(path)).chain(background.iter().copied())
        {
            let limit = limits.write_limit.filter(|_| background.contains(path));
            limits::govern_writes(&self.machine.cgroup(path), disk.number, limit)?;
        }
        for (name, most) in
            [(LARGEST_IO, limits.largest_io.map(|size| size.0 >> 10)), (QUEUE_DEPTH, limits.queue_depth)]
        {
            let entry = |found| Change::Queue {
                disk: DiskRef::of(disk),
                name: name.to_owned(),
                found,
                applied: None,
            };
            self.freezes += u64::from(self.bound(&disk.queue_file(name), most, entry)?);
        }
        Ok(())
    }

    /// Bounds the page cache of the bulk writers among `background`, and of no other cgroup. That is `None` while nobody competes.
    /// Returns those that were not known as such.
    pub fn bound_dirty_pages(&mut self, background: Option<&[String]>) -> Result<Vec<String>> {
        let wanted = match background {
            Some(background) => dirty_pages::limits(self.machine, background, &self.writers),
            None => {
                self.writers.clear();
                Vec::new()
            }
        };
        let earlier =
            std::mem::replace(&mut self.bounded, wanted.iter().map(|(path, _)| path.clone()).collect());
        for path in earlier.difference(&self.bounded) {
            limits::govern_cache(&self.machine.cgroup(path), None)?;
        }
        let mut new = Vec::new();
        for (path, high) in wanted {
            let cgroup = self.machine.cgroup(&path);
            // An admin's limit may look like ours by chance, so only a cgroup that had none gets into the journal.
            let entry = Change::GovernedCache { cgroup: path.as_str().into() };
            if !self.entries.contains(&entry) {
                if !limits::has_no_memory_high(&cgroup) {
                    self.bounded.remove(&path);
                    continue;
                }
                self.record_new(vec![entry])?;
            }
            limits::govern_cache(&cgroup, Some(high))?;
            new.extend(self.writers.insert(path.clone()).then_some(path));
        }
        Ok(new)
    }

    /// `queue_depth` is that of the disk under the encrypted swap.
    pub fn set_swap_bios(&mut self, queue_depth: Option<u64>) -> Result<()> {
        let entry = |found| Change::Setting { path: SWAP_BIOS.into(), found, applied: None };
        self.bound(&under(&self.machine.root, SWAP_BIOS), queue_depth.map(recipe::swap_bios), entry).map(drop)
    }

    /// Holds a number to `most`, and never over what it was at first. Returns whether that took a write.
    fn bound(&mut self, path: &Path, most: Option<u64>, entry: impl Fn(String) -> Change) -> Result<bool> {
        let is_ours = self.entries.iter().any(|known| known.is_about_same(&entry(String::new())))
            && self.lifted.iter().all(|lifted| lifted != path);
        let present =
            (most.is_some() || is_ours).then(|| pseudo_file::read_number::<u64>(path).ok()).flatten();
        let Some(present) = present else { return Ok(false) };
        let first = match self.record(entry(present.to_string()))? {
            Change::Queue { found, .. } | Change::Setting { found, .. } => found.parse().unwrap_or(present),
            _ => present,
        };
        self.lifted.retain(|lifted| lifted != path);
        self.lifted.extend(most.is_none().then(|| path.to_owned()));
        let wanted = most.map_or(first, |most| most.min(first));
        // A pod may have the disk's queue only to read.
        let writes = wanted != present && settings::is_writable(path);
        if writes {
            settings::write(path, wanted)?;
        }
        Ok(writes)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use isobench_model::units::Bytes;

    use super::*;

    #[test]
    fn only_a_bulk_writer_with_no_limit_of_its_own_is_bounded_and_any_end_lifts_that() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let pages = |mib: u64| Bytes::mib(mib).0 / rustix::param::page_size() as u64;
        let vmstat = [
            ("free_pages", 1000),
            ("active_file", 0),
            ("inactive_file", 0),
            ("dirty", 150),
            ("writeback", 0),
            ("dirty_threshold", 200),
            ("dirty_background_threshold", 100),
        ];
        write("proc/vmstat", &vmstat.map(|(key, mib)| format!("nr_{key} {}\n", pages(mib))).concat());
        write("proc/sys/kernel/random/boot_id", "first");
        let set_dirty = |name: &str, mib: u64| {
            let stat = format!(
                "active_file 0\ninactive_file {}\nfile_dirty {}\nfile_writeback 0\n",
                100 << 20,
                mib << 20
            );
            write(&format!("sys/fs/cgroup/{name}/memory.stat"), &stat);
        };
        // The admin's limit happens to look like the governor's.
        let units = [("backup", 90, "max"), ("logger", 1, "max"), ("limited", 90, "1073729536")];
        for (name, dirty, high) in units {
            set_dirty(name, dirty);
            write(&format!("sys/fs/cgroup/{name}/memory.current"), &(400 << 20).to_string());
            write(&format!("sys/fs/cgroup/{name}/memory.high"), high);
        }
        let (machine, background) = (Machine::bare(root.path()), units.map(|(name, ..)| name.to_owned()));
        let highs = || background.each_ref().map(|name| machine.cgroup(name).get("memory.high").unwrap());
        let as_found = units.map(|(.., high)| high);
        let is_bounded = || {
            // Its own 300 MiB, and nine tenths of three quarters of the machine's 1000.
            let mib = highs()[0].parse::<u64>().map(|high| high >> 20);
            mib == Ok(975) && highs()[1..] == as_found[1..]
        };

        let mut enforcer = Enforcer::new(&machine).unwrap();
        assert_eq!(enforcer.bound_dirty_pages(Some(&background)).unwrap(), ["backup"]);
        assert!(is_bounded(), "{:?}", highs());
        assert!(enforcer.bound_dirty_pages(Some(&background)).unwrap().is_empty());
        enforcer.bound_dirty_pages(None).unwrap();
        assert_eq!(highs(), as_found);

        enforcer.bound_dirty_pages(Some(&background)).unwrap();
        set_dirty("backup", 0);
        enforcer.bound_dirty_pages(Some(&[])).unwrap();
        assert_eq!(highs(), as_found);
        enforcer.bound_dirty_pages(Some(&background)).unwrap();
        assert!(is_bounded(), "a writer that comes back is bounded before it writes");
        drop(enforcer);
        Enforcer::new(&machine).unwrap().begin().unwrap();
        assert_eq!(highs(), as_found);
    }
}
