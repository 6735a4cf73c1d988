//! Turns the chosen parameters and named units into a [`Deployment`] that this machine can take. Nothing is changed.

use isobench_linux::journal::DiskRef;
use isobench_linux::systemd::UNIT_FOLDERS;
use isobench_linux::udev;
use isobench_linux::udev::rule::Selector;
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup_tree::lies_in;
use isobench_telemetry::memory;

use crate::daemon;
use crate::deployment::{Control, Deployment, DiskName, DiskPolicy, Lifetime, Protection};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;
use crate::order::Settled;
use crate::parameters::Selection;
use crate::select::Choice;
use crate::units::{self, Arrangement, Request, Target};
use crate::usage::Usage;

impl Deployment {
    /// What `apply` deploys: the parameters alone.
    pub fn applying(selection: &Selection, lifetime: Lifetime, machine: &Machine) -> Result<Self> {
        let mut disks = Vec::new();
        for (disk, choice) in &selection.chosen {
            if machine
                .deployment()?
                .policy_for(disk, &machine.disks)
                .is_some_and(|policy| policy.control.adaptive().is_some())
            {
                refuse!(
                    "the governor sets the parameters of {disk}; give fixed ones to `isobench protect --again`, or run `isobench restore` first"
                );
            }
            if choice.control.setting().is_none() {
                refuse!("the choice is not iocost, and is set on units; `isobench protect` deploys it");
            }
            check_disk(disk, choice.control, lifetime, machine)?;
            disks.push(policy(DiskName::Here(DiskRef::of(disk)), choice, None, lifetime));
        }
        Ok(Self { disks, ..Self::default() })
    }

    /// What `node` deploys: the parameters or the governor, and the pods' weights. A disk that was governed and is not
    /// chosen now is forgotten.
    pub fn for_node(selection: &Selection, machine: &Machine) -> Result<Self> {
        let mut wanted = Self::default();
        for (disk, choice) in &selection.chosen {
            check_disk(disk, choice.control, Lifetime::ThisBoot, machine)?;
            wanted.disks.push(policy(DiskName::Here(DiskRef::of(disk)), choice, None, Lifetime::ThisBoot));
        }
        let governed =
            machine.deployment()?.disks.into_iter().filter(|policy| policy.control.adaptive().is_some());
        let lost = governed.filter(|old| wanted.disks.iter().all(|new| new.disk != old.disk));
        let forgotten = lost.filter_map(|policy| policy.known_as().cloned()).collect();
        Ok(Self { weighs_pods: !wanted.disks.is_empty(), forgotten, ..wanted })
    }

    /// What `protect` deploys. An amendment also puts in force again what `apply` has set.
    pub fn protecting(
        selection: &Selection,
        order: &Settled,
        usage: &Usage,
        machine: &Machine,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut wanted = match &order.request {
            Some(request) => Self::with_units(selection, request, order, machine, notes)?,
            None => Self::applying(selection, order.lifetime, machine)?,
        };
        wanted.protection.iter_mut().for_each(|protection| protection.uses = usage.stored());
        for policy in order.stored.disks.iter().filter(|policy| order.amends && !policy.is_exported) {
            if policy
                .disk_in(&machine.disks)
                .is_some_and(|disk| wanted.policy_for(disk, &machine.disks).is_none())
            {
                wanted.disks.push(policy.clone());
            }
        }
        Ok(Self { forgotten: order.forgotten.clone(), ..wanted })
    }

    /// An absent disk that an earlier command set up stays so, unless it is forgotten.
    fn with_units(
        selection: &Selection,
        request: &Request,
        order: &Settled,
        machine: &Machine,
        notes: &mut Notes,
    ) -> Result<Self> {
        let Settled { lifetime, ref forgotten, .. } = *order;
        let (mut arrangement, mut disks) = (Arrangement::new(request, notes)?, Vec::new());
        for (disk, choice) in &selection.chosen {
            check_disk(disk, choice.control, lifetime, machine)?;
            let mut policy = policy(DiskName::Here(DiskRef::of(disk)), choice, Some(request), lifetime);
            if let Some(limit) = memory::dirty_limit(&machine.root).filter(|_| request.has_background()) {
                policy.queue = policy.queue.map(|recipe| recipe.with_dirty_limit(limit));
            }
            match choice.control {
                Control::Iocost(_) => {
                    arrangement.limit_on(disk, &policy.queue.unwrap_or_default(), machine, notes)?
                }
                Control::Adaptive(_) => {}
                Control::Other(control) => arrangement.set_control(disk, control, machine, notes)?,
            }
            disks.push(policy);
        }
        let is_by_kernel_name = |(disk, _): &&(Disk, Choice)| {
            arrangement
                .units
                .iter()
                .flat_map(|unit| &unit.limits)
                .any(|limit| limit.disk == Some(DiskRef::of(disk)))
                && units::lasting_name(disk, machine).is_none()
        };
        if let Some((disk, _)) =
            selection.chosen.iter().find(is_by_kernel_name).filter(|_| lifetime == Lifetime::Persistent)
        {
            refuse!(
                "udev has no name to know {disk} by after a reboot, which the units' limits need; give it a serial number, or leave --persist out"
            );
        }
        let earlier = order.stored.protection.as_ref().map_or(&[][..], |protection| &protection.units);
        arrangement.keep_limits_on_absent(earlier, |disk| {
            disk.find_in(&machine.disks, true).is_none() && !forgotten.contains(disk)
        });
        // The kernel may find the disks in another order after a reboot, which must not count as a change.
        for unit in &mut arrangement.units {
            unit.limits.sort_by(|one, other| one.device.cmp(&other.device));
        }
        let depths = selection
            .chosen
            .iter()
            .zip(&disks)
            .filter_map(|((disk, _), policy)| Some((disk, policy.queue_depth()?)));
        let swap_bios = arrangement.bound_leaks(depths, machine, notes)?;
        check_places(request, machine, notes)?;
        let program = (request.follows() || disks.iter().any(|policy| policy.control.adaptive().is_some()))
            .then(|| daemon::check(machine).and_then(|()| daemon::program(lifetime == Lifetime::Persistent)));
        check_drop_ins(lifetime, machine)?;
        let units = arrangement.with_memory_in_bytes(machine, notes)?;
        units.iter().try_for_each(|unit| unit.check_overrides(machine))?;
        let protection = Protection {
            swap_bios,
            program: program.transpose()?,
            ..Protection::new(request.clone(), units, lifetime)
        };
        Ok(Self { disks, protection: Some(protection), ..Self::default() })
    }

    /// The disks that were set up and are absent now.
    pub fn absent_disks(&self, machine: &Machine) -> Vec<DiskRef> {
        let absent = self.disks.iter().filter(|policy| policy.disk_in(&machine.disks).is_none());
        absent.filter_map(DiskPolicy::known_as).cloned().collect()
    }

    /// What `protect -o` writes. Neither the disks nor the units need to be here.
    pub fn exporting(chosen: &[(Selector, Choice)], request: &Request, notes: &mut Notes) -> Result<Self> {
        let (mut arrangement, mut disks) = (Arrangement::new(request, notes)?, Vec::new());
        for (selector, choice) in chosen {
            let policy =
                policy(DiskName::Elsewhere(selector.clone()), choice, Some(request), Lifetime::Exported);
            arrangement.limit_elsewhere(selector, &policy.queue.unwrap_or_default(), notes);
            disks.push(policy);
        }
        let protection = Protection::new(request.clone(), arrangement.units, Lifetime::Exported);
        let program = request.follows().then(|| "isobench".into());
        Ok(Self { disks, protection: Some(Protection { program, ..protection }), ..Self::default() })
    }
}

/// Makes the checks on followed targets that need to know where those run.
fn check_places(request: &Request, machine: &Machine, notes: &mut Notes) -> Result<()> {
    let cgroups = |target: &Target| request.bare_settings(target).cgroups(machine);
    for neighbour in &request.background {
        let theirs = cgroups(neighbour);
        let lies_there = |service: &&Target| {
            cgroups(service).iter().any(|ours| theirs.iter().any(|above| lies_in(ours, above)))
        };
        if let Some(service) = request.services.iter().find(lies_there) {
            refuse!(
                "{} lies in {}, and would be held back with it; leave --background out to protect it from all else",
                service.name(),
                neighbour.name()
            );
        }
        if request.services.is_empty() && !neighbour.is_unit() {
            notes.warn(format!(
                "{neighbour} yields only to what runs beside it in its slice, since a weight counts only among siblings; name the --service to protect"
            ));
        }
    }
    Ok(())
}

fn policy(disk: DiskName, choice: &Choice, request: Option<&Request>, lifetime: Lifetime) -> DiskPolicy {
    let queue = request.map(|request| choice.recipe(request.has_background()));
    DiskPolicy {
        disk,
        control: choice.control,
        source: choice.source.clone(),
        queue,
        lifetime,
        is_exported: false,
    }
}

fn check_disk(disk: &Disk, control: Control, lifetime: Lifetime, machine: &Machine) -> Result<()> {
    if let Some(obstacle) = disk.iocost_obstacle() {
        refuse!("cannot apply to {disk}: {obstacle}");
    }
    let (persists, has_udev) = (lifetime == Lifetime::Persistent, udev::is_running(&machine.root));
    let has_iocost_on = machine.iocost_state(disk).is_some_and(|state| state.active().is_some());
    let is_read_only = rustix::fs::access(machine.path("/etc"), rustix::fs::Access::WRITE_OK)
        == Err(rustix::io::Errno::ROFS);
    match control {
        _ if persists && is_read_only => {
            refuse!(
                "--persist writes to /etc, which is read-only; leave --persist out, or build the files into the image with -o"
            )
        }
        Control::Iocost(_) | Control::Adaptive(_) if !machine.iocost(disk).is_supported() => {
            refuse!("iocost is not available for {disk}; `isobench doctor` says why")
        }
        Control::Iocost(_) if persists && !has_udev => {
            refuse!("--persist needs udev, which is not running; run `isobench apply` at each boot instead")
        }
        Control::Iocost(_) | Control::Adaptive(_) if persists && disk.identity.is_none() => refuse!(
            "{disk} has no serial number or WWID to know it by after a reboot; give it one, or leave --persist out"
        ),
        Control::Other(_) if has_iocost_on || machine.persisted_by(disk).is_some() => refuse!(
            "iocost is on for {disk}, and this control was measured without it; `sudo isobench restore` undoes what isobench set"
        ),
        Control::Other(_) if persists && !(has_udev && disk.identity.is_some()) => {
            refuse!(
                "udev has no name to know {disk} by after a reboot; give it a serial number, or leave --persist out"
            )
        }
        _ => Ok(()),
    }
}

fn check_drop_ins(lifetime: Lifetime, machine: &Machine) -> Result<()> {
    if let Some(theirs) = machine.drop_ins.iter().find(|drop_in| !drop_in.text.starts_with(units::NOTE)) {
        let is_exported = theirs.text.starts_with(units::EXPORT_NOTE);
        let whose = if is_exported { "is from `protect -o`" } else { "was not written by protect" };
        refuse!("{} {whose}; change it where it is managed, or remove it", theirs.path.display());
    }
    let lasting = machine.path(UNIT_FOLDERS[0]);
    if lifetime == Lifetime::ThisBoot
        && machine.drop_ins.iter().any(|drop_in| drop_in.path.starts_with(&lasting))
    {
        refuse!(
            "an earlier protect was persisted, and would override this one; add --persist, or run `isobench restore` first"
        );
    }
    Ok(())
}
