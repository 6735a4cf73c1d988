//! What runs on a machine that has booted the image: it lists the disks, and tunes the chosen one.

mod drive;
mod hibernation;
mod menu;
pub mod options;
mod prompt;
mod run;
mod unfinished;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use isobench_host::DiskChoice;
use isobench_host::doctor::{self, Status};
use isobench_linux::volume::{self, Content, Mounted, Volume};
use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;

pub use crate::drive::Stick;
use crate::menu::{Candidate, Choice, Menu};
use crate::options::Options;
use crate::run::TestVolume;
use crate::unfinished::{Place, Unfinished};

pub const SUBCOMMAND: &str = "stick";

const TIME_TO_OBJECT: Duration = Duration::from_secs(10);
/// A run that crashes the machine each time must not do so for ever.
const MAX_REBOOTS: u32 = 5;
const OFF: &str = "off";

/// Returns when the machine is to be switched off.
pub fn main(stick: Stick, parse: options::Parse) {
    isobench_linux::signals::outlive_interrupts();
    isobench_tui::log(concat!("\nisobench ", env!("CARGO_PKG_VERSION"), ": looking for disks"));
    loop {
        match offer(stick, parse) {
            Ok(ControlFlow::Break(())) => return,
            Ok(ControlFlow::Continue(false)) => continue,
            Ok(ControlFlow::Continue(true)) => {}
            Err(error) => isobench_tui::log(&format!("error: {error:#}")),
        }
        if prompt::ask("Press Enter for the list of disks, or type off to switch off:") == OFF {
            return;
        }
    }
}

/// Offers the menu once. `Break` means switch off, and `Continue` says whether the screen has output to be read first.
fn offer(stick: Stick, parse: options::Parse) -> Result<ControlFlow<(), bool>> {
    let mounted = stick.mount()?;
    let options = Options::read(mounted.path(), parse)?;
    drive::check_room(&mounted)?;
    let candidates = candidates(stick, &options)?;
    let menu = Menu::of(&candidates, &Unfinished::all_in(&drive::results(&mounted)));
    let cut_off = menu.choices.iter().find_map(|choice| match choice {
        Choice::Resume(site, run) if run.is_running => Some((site, run.clone())),
        _ => None,
    });
    if let Some((site, run)) = cut_off {
        return resume(&mounted, &options, &candidates, site, run).map(ControlFlow::Continue);
    }
    drop(mounted);

    isobench_tui::log(if candidates.is_empty() { "\nThere is no disk but the stick.\n" } else { &menu.text });
    let answer = prompt::ask("Type a number, Enter to look again, or off to switch off:");
    let Some(choice) = menu.take(&answer) else {
        return Ok(if answer == OFF { ControlFlow::Break(()) } else { ControlFlow::Continue(false) });
    };
    let mounted = stick.mount()?;
    drive::check_room(&mounted)?;
    if let Choice::Resume(site, _) | Choice::UseFreeSpace(site) = &choice {
        hibernation::rule_out(&candidates, &site.volume)?;
    }
    let (site, run) = match choice {
        Choice::Resume(site, mut run) => {
            run.reboots = 0;
            (site, Some(run))
        }
        Choice::UseFreeSpace(site) => (site, None),
        Choice::Erase(candidate) => (erase(candidate, &options)?, None),
    };
    let new = || Unfinished::new(&drive::results(&mounted), Place::of(&site.disk, &site.filesystem));
    site.tune(&mounted, &options, run.unwrap_or_else(new)).map(|()| ControlFlow::Continue(true))
}

fn candidates(stick: Stick, options: &Options) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    // Optical drives and empty card readers are of no use.
    for disk in
        Disk::all(Path::new("/")).into_iter().filter(|disk| disk.size.0 > 0 && !disk.name.starts_with("sr"))
    {
        let volumes = Volume::all_on(&disk);
        if disk.has_queue() && !volumes.iter().any(|volume| stick.is(volume)) {
            let space_needed = options.profile.needs_on(&disk)?.space(Bytes(0));
            candidates.push(Candidate { disk, volumes, space_needed });
        }
    }
    Ok(candidates)
}

/// Resumes a run that was cut off, unless the user objects or it has rebooted too often. Returns whether it ran.
fn resume(
    stick: &Mounted,
    options: &Options,
    candidates: &[Candidate],
    site: &TestVolume,
    mut run: Unfinished,
) -> Result<bool> {
    isobench_tui::log(&format!("\n{} was cut off on {}.", run.name(), site.volume.name));
    let question = format!("It goes on in {} seconds, unless you press Enter.", TIME_TO_OBJECT.as_secs());
    let goes_on = run.reboots < MAX_REBOOTS && !prompt::is_answered_within(&question, TIME_TO_OBJECT);
    // The note is saved first, so that a disk that no longer mounts cannot keep the menu away.
    (run.is_running, run.reboots) = (false, run.reboots + 1);
    run.save()?;
    hibernation::rule_out(candidates, &site.volume)?;
    match goes_on {
        true => site.tune(stick, options, run)?,
        false => drop(site.mount_and_tidy()?),
    }
    Ok(goes_on)
}

fn erase(Candidate { disk, volumes, .. }: &Candidate, options: &Options) -> Result<TestVolume> {
    let findings = doctor::examine_machine(&DiskChoice::default().survey(), &options.profile.needs_on(disk)?);
    let blockers = doctor::table(findings.iter().filter(|finding| finding.status == Status::Blocker));
    ensure!(blockers.is_empty(), "nothing was erased, since this machine cannot be measured:\n{blockers}");

    isobench_tui::log(&format!("\nThis destroys everything on {disk}, for good:"));
    volumes.iter().for_each(|volume| isobench_tui::log(&format!("  {}", menu::describe(volume))));
    let answer = prompt::ask(&format!("Type {} to erase it, or anything else to keep it:", disk.name));
    ensure!(answer == disk.name, "that is not the disk's name; nothing was erased");
    // A disk that was unplugged meanwhile may have passed its name to another.
    let is_same = |now: &Disk| {
        (&now.name, &now.model, now.size, &now.identity)
            == (&disk.name, &disk.model, disk.size, &disk.identity)
    };
    ensure!(Disk::all(Path::new("/")).iter().any(is_same), "{disk} is gone; nothing was erased");

    isobench_tui::log(&format!("erasing {}", disk.name));
    let volume = volume::erase(disk)?;
    let Content::Filesystem(filesystem) = volume.content.clone() else {
        bail!("{disk} does not hold the filesystem that was just written to it");
    };
    Ok(TestVolume { disk: disk.clone(), volume, filesystem })
}
