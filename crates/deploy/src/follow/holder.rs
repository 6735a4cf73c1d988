//! Keeps the numbers in cgroups' files within their bounds. What each was before is in a journal before it is changed.

use std::collections::{BTreeMap, BTreeSet};

use isobench_linux::cgroup::Cgroup;
use isobench_linux::journal::{Change, Journal, Owner};
use isobench_linux::slot::{DEFAULT, Slot, UNSET};
use isobench_telemetry::cgroup_tree::{DEFAULT_WEIGHT, lineage};
use isobench_telemetry::counters::keyed;

use crate::error::Result;
use crate::machine::Machine;

/// What a number has to be, given what somebody else has set it to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    AtLeast(u64),
    AtMost(u64),
    /// A cgroup passes on the protection of those within it, on top of its own.
    Plus(u64),
    /// Any value that somebody else has set stays.
    IfUnset(u64),
}

pub(super) type Bounds = BTreeMap<Slot, Bound>;

impl Bound {
    /// `text` is the whole file, whose default holds on a disk without a line.
    pub(super) fn applied_to(self, found: u64, text: &str) -> u64 {
        let found = if found == UNSET { keyed(text, DEFAULT).unwrap_or(UNSET) } else { found };
        match self {
            Self::AtLeast(least) => found.max(least),
            Self::AtMost(most) => found.min(most),
            Self::Plus(more) => found.saturating_add(more),
            Self::IfUnset(value) if [UNSET, DEFAULT_WEIGHT.into()].contains(&found) => value,
            Self::IfUnset(_) => found,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Held {
    found: u64,
    applied: u64,
}

pub struct Holder {
    journal: Journal,
    root: Cgroup,
    held: BTreeMap<Slot, Held>,
    /// The cgroups in which the io controller was turned on. A parent sorts before its children.
    controlling: BTreeSet<String>,
}

impl Holder {
    /// Takes over from any earlier holder in this boot.
    pub fn new(machine: &Machine) -> Result<Self> {
        let journal = Journal::lock_for_daemon(&machine.root, Owner::Follower)?;
        let mut holder =
            Self { journal, root: machine.cgroup(""), held: BTreeMap::new(), controlling: BTreeSet::new() };
        for (entry, _) in Journal::entries(&machine.root, Owner::Follower)? {
            match entry {
                Change::Held { slot, found, applied } => {
                    _ = holder.held.insert(slot, Held { found, applied })
                }
                Change::IoController { cgroup } => _ = holder.controlling.insert(cgroup),
                _ => {}
            }
        }
        Ok(holder)
    }

    /// One write that fails keeps no other from being made.
    pub(super) fn hold(&mut self, bounds: &Bounds) -> Result<()> {
        let (mut held, mut writes, mut outcome) = (BTreeMap::new(), Vec::new(), Ok(()));
        // A file has a slot for each disk, and reading it is most of a pass's cost.
        let slots: Vec<_> = bounds.iter().collect();
        for in_file in slots.chunk_by(|(a, _), (b, _)| a.file == b.file && a.cgroup == b.cgroup) {
            let (first, _) = in_file[0];
            let mut text = first.text(&self.root);
            if text.is_none() && first.file == "io.weight" {
                outcome = outcome.and(self.turn_on_io(&first.cgroup));
                text = first.text(&self.root);
            }
            let Some(text) = text else { continue };
            for &(slot, bound) in in_file {
                let present = slot.value_in(&text);
                // A value that is not the one we wrote is somebody else's, and is the one to go back to.
                let ours = self.held.get(slot).filter(|ours| ours.applied == present);
                let found = ours.map_or(present, |ours| ours.found);
                let applied = bound.applied_to(found, &text);
                held.extend((applied != found).then(|| (slot.clone(), Held { found, applied })));
                writes.extend((applied != present).then_some((slot, applied)));
            }
        }
        for (slot, Held { found, applied }) in self.held.iter().filter(|(slot, _)| !bounds.contains_key(slot))
        {
            if slot.text(&self.root).is_some_and(|text| slot.value_in(&text) == *applied) {
                outcome = outcome.and(slot.write(&self.root, *found).map_err(Into::into));
            }
        }
        if held != self.held {
            self.record(&held)?;
            self.held = held;
        }
        let written = writes.into_iter().map(|(slot, value)| Ok(slot.write(&self.root, value)?));
        written.fold(outcome, Result::and)
    }

    fn turn_on_io(&mut self, cgroup: &str) -> Result<()> {
        for above in [""].into_iter().chain(lineage(cgroup)).filter(|above| *above != cgroup) {
            let folder = Cgroup::at(self.root.file(above));
            if self.root.file(cgroup).exists() && !folder.controls("io") {
                self.controlling.retain(|known| self.root.file(known).exists());
                self.controlling.insert(above.to_owned());
                self.record(&self.held)?;
                folder.set("cgroup.subtree_control", "+io")?;
            }
        }
        Ok(())
    }

    fn record(&self, held: &BTreeMap<Slot, Held>) -> Result<()> {
        let controllers =
            self.controlling.iter().map(|cgroup| Change::IoController { cgroup: cgroup.clone() });
        let values = held.iter().map(|(slot, &Held { found, applied })| Change::Held {
            slot: slot.clone(),
            found,
            applied,
        });
        Ok(self.journal.replace(Owner::Follower, controllers.chain(values))?)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bound() -> impl Strategy<Value = Bound> {
        (0..3usize, 1..5u64)
            .prop_map(|(kind, value)| [Bound::AtLeast, Bound::AtMost, Bound::Plus][kind](1000 * value + 1))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// In each step, an admin may write the file, and the daemon may be restarted.
        #[test]
        fn the_bound_is_always_on_the_admins_last_value_which_comes_back(
            steps in prop::collection::vec((prop::option::of(0..6u64), any::<bool>(), prop::option::of(bound())), 1..8),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let (machine, slot) = (Machine::bare(folder.path()), Slot::new("a", "memory.low", ""));
            let file = machine.cgroup("a").file("memory.low");
            for path in [&file, &machine.path("/proc/sys/kernel/random/boot_id")] {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, "0").unwrap();
            }
            let (mut holder, mut admins) = (Holder::new(&machine).unwrap(), 0);
            for (written, restarts, bound) in steps {
                if let Some(value) = written {
                    admins = 1000 * value;
                    fs::write(&file, admins.to_string()).unwrap();
                }
                if restarts {
                    drop(holder);
                    holder = Holder::new(&machine).unwrap();
                }
                let bounds = bound.iter().map(|bound| (slot.clone(), *bound)).collect();
                (0..2).for_each(|_| holder.hold(&bounds).unwrap());
                let wanted = bound.map_or(admins, |bound| bound.applied_to(admins, ""));
                prop_assert_eq!(fs::read_to_string(&file).unwrap(), wanted.to_string());
            }
            holder.journal.undo(Owner::Follower).unwrap();
            prop_assert_eq!(fs::read_to_string(&file).unwrap(), admins.to_string());
        }
    }
}
