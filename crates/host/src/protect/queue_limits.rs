//! The largest IO and the depth of a disk's queue. `protect` lowers them, and never raises one above what it found.

use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_linux::limits::{self, QUEUE_DEPTH};
use isobench_linux::settings;
use isobench_model::recipe::Recipe;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file::read_number;

use crate::HostError;
use crate::apply::root;

pub(super) struct QueueLimit {
    disk: Disk,
    name: &'static str,
    /// `None` lifts an earlier limit.
    most: Option<u64>,
}

impl QueueLimit {
    /// Those that are not as the recipe has them, each with its line of the plan. A new scheduler resets the depth.
    pub fn due(
        disk: &Disk,
        recipe: &Recipe,
        changes_scheduler: bool,
    ) -> Result<Vec<(Self, String)>, HostError> {
        let mut due = Vec::new();
        for (name, most) in limits::of_queue(recipe) {
            let limit = Self { disk: disk.clone(), name, most };
            let Some((present, wanted)) = limit.values()? else { continue };
            let wanted = match most {
                Some(most) if changes_scheduler && name == QUEUE_DEPTH => most,
                _ if wanted == present => continue,
                _ => wanted,
            };
            let text = match name {
                _ if most.is_none_or(|most| wanted < most) => format!("put {name} back to {wanted}"),
                QUEUE_DEPTH => {
                    format!("queue at most {wanted} IOs, so that swapping cannot bury the service")
                }
                _ => format!("split IOs at {wanted} KiB, so that none holds the disk for long"),
            };
            due.push((limit, format!("on {}, {text} ({name} is now {present})", disk.name)));
        }
        Ok(due)
    }

    /// The present value and the one to set. `None` if the disk lacks the setting.
    fn values(&self) -> Result<Option<(u64, u64)>, HostError> {
        let Ok(present) = read_number::<u64>(self.disk.queue_file(self.name)) else { return Ok(None) };
        // Going back through our own changes leads to the value that the machine had.
        let mut original = present;
        for (change, same_boot) in Journal::applied(root())?.into_iter().rev() {
            if let Change::Queue { disk, name, found, applied: Some(applied) } = change
                && (name.as_str(), applied) == (self.name, original.to_string())
                && disk.find(root(), same_boot).is_some_and(|disk| disk.number == self.disk.number)
            {
                original = found.parse().unwrap_or(original);
            }
        }
        Ok(Some((present, self.most.map_or(original, |most| most.min(original)))))
    }

    pub fn carry_out(&self, journal: &Journal) -> Result<(), HostError> {
        let Some((present, wanted)) = self.values()?.filter(|(present, wanted)| present != wanted) else {
            return Ok(());
        };
        let (disk, name) = (DiskRef::of(&self.disk), self.name.to_owned());
        let entry =
            Change::Queue { disk, name, found: present.to_string(), applied: Some(wanted.to_string()) };
        journal.record(Owner::Apply, &[entry])?;
        Ok(settings::write(self.disk.queue_file(self.name), wanted)?)
    }
}
