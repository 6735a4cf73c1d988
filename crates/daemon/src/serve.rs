//! The daemon's loop, what follows its end, and the loop that only watches.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Instant;

use isobench_deploy::follow::{PodClasses, Sides, Wanted};
use isobench_deploy::{Adaptive, Deployment, Machine, Request};
use isobench_governor::{Governor, Mode, TICK};
use isobench_linux::journal::{Change, Journal, Owner};
use isobench_linux::{priority, signals};
use isobench_model::units::Seconds;
use isobench_names::PUBLISHED;
use isobench_telemetry::block::Disk;
use isobench_telemetry::stack::{Layer, Stack};
use isobench_telemetry::{KernelError, swap};
use sd_notify::NotifyState;

use crate::Result;
use crate::enforce::Enforcer;
use crate::follower::{self, Follower};
use crate::governed::Governed;
use crate::kubernetes::Cluster;
use crate::learned_file::LearnedFile;
use crate::meter::Meter;
use crate::report::{DiskReport, Logged, Report, State};

/// `watch` finds new cgroups every so many ticks. Settings that somebody else changed are set again less often.
const FINDING: u64 = 5;
const CHECKING: u64 = 10;
/// Disks that came or went are found every so many ticks, and a new model is stored no more often.
const SURVEYING: u64 = 25;

struct Daemon<'a> {
    machine: &'a Machine,
    deployment: Deployment,
    learned: LearnedFile,
    meter: Meter,
    enforcer: Enforcer<'a>,
    disks: Vec<Governed>,
    all_disks: Vec<Disk>,
    swap_stacks: Vec<Stack>,
    log: fn(&str),
}

impl<'a> Daemon<'a> {
    fn new(machine: &'a Machine, log: fn(&str)) -> Result<Self> {
        let deployment = machine.deployment()?;
        let learned = LearnedFile::load(&machine.root)
            .inspect_err(|error| log(&format!("learning anew, since {error}")));
        let sides = Wanted::of(&deployment, machine, &PodClasses::new()).sides;
        let mut daemon = Self {
            machine,
            learned: learned.unwrap_or_default(),
            meter: Meter::new(),
            enforcer: Enforcer::new(machine)?,
            deployment,
            disks: Vec::new(),
            all_disks: Vec::new(),
            swap_stacks: Vec::new(),
            log,
        };
        daemon.enforcer.record(Change::File { path: Report::path() })?;
        daemon.enforcer.record(Change::File { path: PUBLISHED.into() })?;
        daemon.enforcer.begin()?;
        daemon.survey();
        daemon.meter.find_cgroups(machine, sides);
        Ok(daemon)
    }

    /// A disk that has changed its size is learned anew.
    fn survey(&mut self) {
        let (root, mut earlier) = (&self.machine.root, std::mem::take(&mut self.disks));
        self.all_disks = Disk::all(root);
        for policy in &self.deployment.disks {
            let Some((disk, adaptive)) = policy.disk_in(&self.all_disks).zip(policy.control.adaptive())
            else {
                continue;
            };
            let is_same = |known: &mut Governed| {
                (known.disk.number, &known.disk.identity, known.disk.size)
                    == (disk.number, &disk.identity, disk.size)
            };
            self.disks.push(earlier.extract_if(.., is_same).next().unwrap_or_else(|| {
                let learned = self.learned.of(root, disk, &self.all_disks, adaptive);
                Governed::new(disk.clone(), Governor::new(learned, adaptive.target))
            }));
        }
        if self.deployment.protection.as_ref().is_some_and(|protection| protection.swap_bios.is_some()) {
            let stacks =
                swap::areas(root).into_iter().filter_map(|area| Stack::holding(root, &area.path).ok());
            self.swap_stacks = stacks.filter(|stack| stack.layers.contains(&Layer::Luks)).collect();
        }
    }

    /// A run that a power cut ended has the machine no more.
    fn is_run_under_way(&self) -> bool {
        Journal::is_pending(&self.machine.root, Owner::Run)
            && Journal::entries(&self.machine.root, Owner::Run)
                .is_ok_and(|entries| entries.iter().any(|(_, same_boot)| *same_boot))
    }

    /// Checks `all` disks, or only those whose limits have changed. Returns whether that froze a queue.
    fn enforce(&mut self, all: bool) -> bool {
        let (freezes, is_run) = (self.enforcer.freezes, self.is_run_under_way());
        for governed in &mut self.disks {
            let name = governed.disk.name.clone();
            if is_run {
                governed.stand_aside(&mut self.enforcer, &self.meter.background);
            } else if all || governed.is_outdated() {
                let error = governed.enforce(&mut self.enforcer, &self.meter.background);
                error.into_iter().for_each(|error| (self.log)(&format!("{name}: {error}")));
            }
        }
        let with_swap =
            self.disks.iter().filter(|each| self.swap_stacks.iter().any(|stack| stack.is_on(&each.disk)));
        if all && !is_run {
            // The disks' own errors say enough, and a machine without dm-crypt has no such setting.
            let _ = self
                .enforcer
                .set_swap_bios(with_swap.filter_map(|each| each.governor.limits().queue_depth).min());
        }
        self.enforcer.freezes > freezes
    }

    /// This has to follow the neighbours' memory, so only a running daemon does it.
    fn bound_dirty_pages(&mut self, is_run: bool) -> Result<()> {
        let is_guarding = |each: &Governed| matches!(each.governor.mode(), Mode::Guarding | Mode::Probing);
        // systemd-oomd could take the reclaiming for a leak's.
        let kills_leaks =
            self.deployment.protection.as_ref().is_some_and(|protection| protection.request.kills_leaks);
        let applies = !is_run && !kills_leaks && self.disks.iter().any(is_guarding);
        for path in self.enforcer.bound_dirty_pages(applies.then_some(&self.meter.background))? {
            (self.log)(&format!(
                "{path} writes in bulk, so memory.high bounds its page cache while it competes"
            ));
        }
        Ok(())
    }

    /// Returns whether anything was decided.
    fn step(&mut self) -> bool {
        let (ticks, mut has_decided) = (read(&mut self.meter, &self.disks), false);
        for (governed, tick) in self.disks.iter_mut().zip(ticks) {
            let name = governed.disk.name.clone();
            if let Some(logged) = governed.step(tick) {
                (self.log)(&format!("{name}: {}", logged.text));
                has_decided = true;
            }
        }
        has_decided
    }

    fn publish(&self, state: State) -> Result<()> {
        Report::publish(
            &self.machine.root,
            self.disks.iter().map(|governed| governed.report(state)).collect(),
        )
    }

    /// Returns the file if it is worth storing, which it is once a model has changed.
    fn note_learned(&mut self) -> Option<LearnedFile> {
        let (root, mut has_changed) = (&self.machine.root, false);
        for Governed { disk, governor, .. } in &self.disks {
            if self.learned.of(root, disk, &self.all_disks, Adaptive::default()).model()
                != governor.learned().model()
            {
                self.learned.note(root, disk, &self.all_disks, governor.learned());
                has_changed = true;
            }
        }
        has_changed.then(|| self.learned.clone())
    }
}

fn read(meter: &mut Meter, disks: &[Governed]) -> Vec<Option<isobench_governor::Tick>> {
    meter.read(&disks.iter().map(|governed| &governed.disk).collect::<Vec<_>>())
}

/// An error that goes on is logged once.
fn log_new_error(last: &mut Result<()>, outcome: Result<()>, log: fn(&str)) {
    if let (Ok(()), Err(error)) = (&*last, &outcome) {
        log(&error.to_string());
    }
    *last = outcome;
}

/// Keeps the deployment in force until a signal asks for the end, or it `is_outdated`.
pub fn serve(root: &Path, cluster: &Cluster, is_outdated: &dyn Fn() -> bool, log: fn(&str)) -> Result<()> {
    signals::defer().map_err(|cause| KernelError::call("watch for signals", cause))?;
    let machine = Machine::read(root, None)?;
    let mut daemon = Daemon::new(&machine, log)?;
    let (to_store, files) = mpsc::channel::<LearnedFile>();
    let mut follower = Follower::new(root, daemon.deployment.clone(), cluster.clone(), log)?;
    // The kernel takes a disk's weights only once iocost is on for it.
    daemon.enforce(true);
    daemon.meter.find_cgroups(&machine, follower.pass());
    let ((to_governor, found), (running, ended)) = (mpsc::channel(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(follower::PERIOD) == Err(RecvTimeoutError::Timeout) {
                drop(to_governor.send(follower.pass()));
            }
        });
        // The file may be on the very disk that is full, so the loop never waits for it.
        scope.spawn(move || {
            files.iter().filter_map(|file| file.save(root).err()).for_each(|error| log(&error.to_string()))
        });
        priority::stay_responsive();
        daemon.enforce(true);
        let (to_store, _running) = (to_store, running);
        let (mut publishing, mut bounding) = (daemon.publish(State::Running), Ok(()));
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        for count in (1..).take_while(|_| !signals::is_end_requested() && !is_outdated()) {
            thread::sleep(TICK.duration());
            let is_run = daemon.is_run_under_way();
            let has_decided = !is_run && daemon.step();
            if count % SURVEYING == 0 {
                daemon.survey();
                daemon.note_learned().into_iter().for_each(|file| drop(to_store.send(file)));
            }
            let background = daemon.meter.background.clone();
            if let Some(sides) = found.try_iter().last().filter(|_| !daemon.disks.is_empty()) {
                daemon.meter.find_cgroups(&machine, sides);
            }
            // What a disk did while its queue was frozen says nothing of it.
            if daemon.enforce(count % CHECKING == 0 || background != daemon.meter.background) || is_run {
                read(&mut daemon.meter, &daemon.disks);
            }
            log_new_error(&mut bounding, daemon.bound_dirty_pages(is_run), log);
            if has_decided || count % CHECKING == 0 {
                let state = if is_run { State::StandingAside } else { State::Running };
                log_new_error(&mut publishing, daemon.publish(state), log);
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            }
        }
        daemon.note_learned().into_iter().for_each(|file| drop(to_store.send(file)));
    });
    Ok(())
}

/// Gives each disk the model that was last stored for it, with no probe's boost. This follows any end of the daemon.
pub fn leave_fixed(root: &Path, log: fn(&str)) -> Result<()> {
    let machine = Machine::read(root, None)?;
    let mut daemon = Daemon::new(&machine, log)?;
    daemon.enforce(true);
    daemon.publish(State::Stopped)
}

/// Tells what the governor would decide over `time`, or until a signal. It changes nothing, and needs no root.
/// Returns `None` if the kernel keeps no counters for the services.
pub fn watch(
    machine: &Machine,
    request: Request,
    disks: &[(Disk, Adaptive)],
    time: Seconds,
    tell: impl Fn(&Disk, &Logged),
) -> Result<Option<Vec<DiskReport>>> {
    let (mut meter, start) = (Meter::new(), Instant::now());
    let sides = || Sides::of(&request, &Machine::bare(&machine.root));
    let watching = |(disk, adaptive): &(Disk, Adaptive)| {
        let learned = isobench_governor::Learned::starting_from(adaptive.start);
        Governed::new(disk.clone(), Governor::new(learned, adaptive.target).watching())
    };
    let mut disks: Vec<Governed> = disks.iter().map(watching).collect();
    meter.find_cgroups(machine, sides());
    if !meter.sees_services() {
        return Ok(None);
    }
    signals::defer().map_err(|cause| KernelError::call("watch for signals", cause))?;
    for count in (1..).take_while(|_| start.elapsed() < time.duration() && !signals::is_end_requested()) {
        if count % FINDING == 0 {
            meter.find_cgroups(machine, sides());
        }
        let ticks = read(&mut meter, &disks);
        for (governed, tick) in disks.iter_mut().zip(ticks) {
            let disk = governed.disk.clone();
            governed.step(tick).into_iter().for_each(|logged| tell(&disk, logged));
        }
        thread::sleep(TICK.duration());
    }
    Ok(Some(disks.iter().map(|governed| governed.report(State::Running)).collect()))
}
