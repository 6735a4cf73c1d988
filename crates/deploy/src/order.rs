//! What a call of `protect` asks for, set against what is stored.

use isobench_linux::journal::DiskRef;

use crate::deployment::{Deployment, Lifetime};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;
use crate::units::{Request, Target, UnitSettings, Whereabouts};

pub struct Order {
    pub request: Request,
    pub lifetime: Lifetime,
    /// Without an amendment, the request replaces the stored one.
    pub amendment: Option<Amendment>,
    pub force: bool,
}

/// What leaves the stored set-up. The order's request joins it.
pub struct Amendment {
    pub units: Vec<Target>,
    /// Absent disks, by the names that `status` gives them.
    pub disks: Vec<String>,
}

/// An order as it comes out on this machine.
pub struct Settled {
    /// The units are where systemd has them. A machine that has only parameters has no request.
    pub request: Option<Request>,
    pub lifetime: Lifetime,
    pub forgotten: Vec<DiskRef>,
    pub amends: bool,
    pub stored: Deployment,
}

impl Order {
    pub fn settle(&self, machine: &Machine, notes: &mut Notes) -> Result<Settled> {
        let stored = machine.deployment()?;
        let (request, lifetime, forgotten) = match &self.amendment {
            Some(amendment) => {
                let persists = stored.protection.as_ref().map_or_else(
                    || stored.disks.iter().any(|policy| policy.lifetime == Lifetime::Persistent),
                    |protection| protection.lifetime == Lifetime::Persistent,
                );
                let lifetime = if persists { Lifetime::Persistent } else { self.lifetime };
                (
                    self.amended(amendment, &stored, machine, notes)?,
                    lifetime,
                    amendment.forgotten(&stored, machine)?,
                )
            }
            None => {
                let request = self.request.resolved(machine, self.force, notes)?;
                let earlier = stored.protection.iter().flat_map(|protection| &protection.request.services);
                for lost in earlier.filter(|old| {
                    !request.services.iter().any(|new| new.holds(old) || new.name() == old.name())
                }) {
                    notes.warn(format!(
                        "{} loses its protection, since this replaces the earlier set-up; with --add, it keeps it",
                        lost.name()
                    ));
                }
                (Some(request), self.lifetime, Vec::new())
            }
        };
        notes.dedup();
        let request = request.map(|request| request.with_background_moved(machine));
        Ok(Settled { request, lifetime, forgotten, amends: self.amendment.is_some(), stored })
    }

    fn amended(
        &self,
        amendment: &Amendment,
        stored: &Deployment,
        machine: &Machine,
        notes: &mut Notes,
    ) -> Result<Option<Request>> {
        let mut request =
            stored.protection.as_ref().map(|protection| protection.request.clone()).unwrap_or_default();
        if stored.protection.is_none() && self.request == Request::default() && amendment.units.is_empty() {
            if stored.disks.is_empty() {
                refuse!("nothing is set up; name the units to protect with --service");
            }
            return Ok(None);
        }
        amendment.units.iter().try_for_each(|unit| request.remove(unit))?;
        for unit in request.background.clone() {
            if UnitSettings::new(unit.clone()).whereabouts(machine) == Whereabouts::Gone {
                notes.info(format!("{} has ended, and leaves the set-up.", unit.name()));
                request.remove(&unit)?;
            }
        }
        request.add(self.request.resolved(machine, self.force, notes)?);
        if request.units().next().is_none() {
            refuse!("no unit would be left in the set-up; `sudo isobench restore` undoes all of it");
        }
        // The stored units have been through the refusals already.
        request.resolved(machine, true, notes).map(Some)
    }
}

impl Amendment {
    fn forgotten(&self, stored: &Deployment, machine: &Machine) -> Result<Vec<DiskRef>> {
        let absent = stored.absent_disks(machine);
        let find = |name: &String| match absent.iter().find(|disk| disk.to_string() == name.trim()) {
            Some(disk) => Ok(disk.clone()),
            None if absent.is_empty() => {
                refuse!("--remove-disk is for a disk that is absent, and every disk of the set-up is here")
            }
            None => {
                let names: Vec<String> = absent.iter().map(DiskRef::to_string).collect();
                refuse!("the set-up has no absent disk {name:?}; it has {}", names.join(", "))
            }
        };
        self.disks.iter().map(find).collect()
    }
}
