//! Turns the chosen parameters and named units into a [`Deployment`] that this machine can take. Nothing is changed.

use isobench_linux::journal::DiskRef;
use isobench_linux::systemd::{self, UNIT_FOLDERS};
use isobench_linux::udev;
use isobench_linux::udev::rule::Selector;
use isobench_telemetry::block::Disk;
use isobench_telemetry::memory;

use crate::deployment::{Control, Deployment, DiskName, DiskPolicy, Lifetime, Protection};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;
use crate::parameters::Selection;
use crate::select::Choice;
use crate::units::{self, Arrangement, Request};

impl Deployment {
    /// What `apply` deploys: the parameters alone.
    pub fn applying(selection: &Selection, lifetime: Lifetime, machine: &Machine) -> Result<Self> {
        let mut disks = Vec::new();
        for (disk, choice) in &selection.chosen {
            if choice.control.setting().is_none() {
                refuse!("the choice is not iocost, and is set on units; `isobench protect` deploys it");
            }
            check_disk(disk, choice.control, lifetime, machine)?;
            disks.push(policy(DiskName::Here(DiskRef::of(disk)), choice, None, lifetime));
        }
        Ok(Self { disks, ..Self::default() })
    }

    /// What `protect` deploys. The request's units must be where systemd has them.
    pub fn protecting(
        selection: &Selection,
        request: &Request,
        lifetime: Lifetime,
        machine: &Machine,
        notes: &mut Notes,
    ) -> Result<Self> {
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
                Control::Other(control) => arrangement.set_control(disk, control, machine, notes)?,
            }
            disks.push(policy);
        }
        let recipes =
            selection.chosen.iter().zip(&disks).filter_map(|((disk, _), policy)| Some((disk, policy.queue?)));
        let swap_bios = arrangement.bound_leaks(recipes, machine, notes)?;
        check_drop_ins(lifetime, machine)?;
        let units = arrangement.with_memory_in_bytes(machine)?;
        let protection = Protection { request: request.clone(), units, swap_bios, lifetime };
        Ok(Self { disks, protection: Some(protection), weighs_pods: false })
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
        let (units, lifetime) = (arrangement.units, Lifetime::Exported);
        let protection = Protection { request: request.clone(), units, swap_bios: None, lifetime };
        Ok(Self { disks, protection: Some(protection), weighs_pods: false })
    }
}

fn policy(disk: DiskName, choice: &Choice, request: Option<&Request>, lifetime: Lifetime) -> DiskPolicy {
    let queue = request.map(|request| choice.recipe(request.has_background()));
    DiskPolicy { disk, control: choice.control, source: choice.source.clone(), queue, lifetime }
}

fn check_disk(disk: &Disk, control: Control, lifetime: Lifetime, machine: &Machine) -> Result<()> {
    if let Some(obstacle) = disk.iocost_obstacle() {
        refuse!("cannot apply to {disk}: {obstacle}");
    }
    let (persists, has_udev) = (lifetime == Lifetime::Persistent, udev::is_running(&machine.root));
    let has_iocost_on = machine.iocost_state(disk).is_some_and(|state| state.active().is_some());
    match control {
        Control::Iocost(_) if !machine.iocost(disk).is_supported() => {
            refuse!("iocost is not available for {disk}; `isobench doctor` says why")
        }
        Control::Iocost(_) if persists && !has_udev => {
            refuse!("--persist needs udev, which is not running; run `isobench apply` at each boot instead")
        }
        Control::Iocost(_) if persists && disk.identity.is_none() => refuse!(
            "{disk} has no serial number or WWID to know it by after a reboot; give it one, or leave --persist out"
        ),
        Control::Other(_) if has_iocost_on || machine.persisted_by(disk).is_some() => refuse!(
            "iocost is on for {disk}, and this control was measured without it; `sudo isobench restore` undoes what isobench set"
        ),
        Control::Other(_)
            if persists
                && !(has_udev && disk.identity.is_some() && units::lasting_name(disk, machine).is_some()) =>
        {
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

impl Request {
    /// Returns this request with each unit in the slice where this machine's systemd has it.
    pub fn resolved(&self, notes: &mut Notes) -> Result<Self> {
        let root = std::path::Path::new("/");
        if !systemd::is_running(root) {
            refuse!(
                "protect sets units up through systemd, which does not run here; -o DIR writes the files for another \
                 machine, and `isobench apply` sets the parameters alone"
            );
        }
        if self.kills_leaks && !systemd::runs_oomd(root) {
            refuse!(
                "--kill-leaks needs systemd-oomd, which does not run; install it, then run `systemctl enable --now systemd-oomd`"
            );
        }
        let mut resolved = self.clone();
        for unit in resolved.services.iter_mut().chain(&mut resolved.background) {
            *unit = unit.resolved(notes)?;
        }
        Ok(resolved)
    }
}
