//! Brings the kernel and the workloads to the state that a scenario asks for, one change at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use isobench_linux::cgroup::Cgroup;
use isobench_linux::iocost::{DEBUG_STATS, Iocost};
use isobench_linux::priority::{self, OomPreference};
use isobench_linux::settings::Settings;
use isobench_model::iocost::Setting;
use isobench_model::load::{Command, Lifetime, Request};
use isobench_model::recipe::Recipe;
use isobench_model::rig::{Inspection, RequiredFeatures, RigError, RigEvent};
use isobench_model::scenario::{Change, Name, Program, Role, Scenario, Setup, Workload};
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::block::Disk;
use isobench_telemetry::memory::{self, Meminfo};
use isobench_telemetry::stack::Stack;
use isobench_telemetry::stall_clock::StallClock;
use isobench_telemetry::{KernelError, counters, pseudo_file};

use crate::compensation::BalloonCompensation;
use crate::outsiders::Outsiders;
use crate::sampler::{self, Clock};
use crate::self_check::{SelfCheck, THROTTLING};
use crate::site::Site;
use crate::tamper_check::TamperCheck;
use crate::throttle::Throttle;
use crate::tree::Tree;
use crate::worker::{Folder, Work, Worker, wait_until};
use crate::workloads::{Counters, Running, Workloads};
use crate::{controls, failed, inspect};

/// The longest wait for files or memory to be filled on a slow disk.
const PREPARATION_DEADLINE: Duration = Duration::from_secs(1200);
/// At 1 the kernel would still merge the IOs of one io_uring batch.
const NO_MERGES_AT_ALL: &str = "2";
/// Every run of the IO generator shares one file.
const GENERATOR_FOLDER: &str = "io-generator";
/// A user's commands all share one folder.
const COMMANDS_FOLDER: &str = "commands";
const STEERING: Name = Name::new("steering");
const HOG_RESIDUE: Bytes = Bytes::mib(2);
const HOG_CLEANUP_DEADLINE: Duration = Duration::from_secs(15);

pub(crate) struct Reconciler {
    site: Site,
    tree: Tree,
    disk: Disk,
    throttle: Throttle,
    settings: Settings,
    queue_bounds: controls::QueueBounds,
    present: Scenario,
    available_memory: Bytes,
    /// What the self-check found.
    flaw: Option<String>,
    workloads: Arc<Mutex<Workloads>>,
    /// The runs of the IO generator, with when each must have ended.
    generators: BTreeMap<Name, (Worker, Instant)>,
}

impl Reconciler {
    /// Takes the machine over, and puts nothing back. On a host, whatever this changes must be in the
    /// undo journal first.
    pub fn start(
        site: Site,
        clock: Clock,
        samples: Sender<Result<RigEvent, RigError>>,
    ) -> Result<Self, RigError> {
        let prepare = || -> Result<_, KernelError> {
            priority::set_oom_preference(OomPreference::Never)?;
            let (root, tree) = (Path::new("/"), Tree::create(site.host)?);
            let disk = match site.host {
                Some(host) => Some(Disk::at(&host.disk.sysfs(root))?),
                None => Stack::holding(root, &site.scratch)?.disks.pop(),
            };
            let compensation = site.host.map(|_| BalloonCompensation::new(&tree.top)).transpose()?;
            Ok((tree, disk, compensation, Meminfo::read()?))
        };
        let (tree, disk, compensation, meminfo) = prepare().map_err(failed)?;
        let disk = disk.ok_or_else(|| failed("the work directory is on no disk"))?;
        let tamper_check = TamperCheck::open(&tree, disk.number).map_err(failed)?;
        let other_swap = site.host.map_or(Bytes(0), |host| meminfo.swap_free - host.swap);

        let workloads = Arc::new(Mutex::new(Workloads::new(tamper_check, compensation)));
        let features = site.host.map(|host| host.features);
        let runs_service = features.is_none_or(|features| features.service);
        sampler::start(clock, &tree, &disk, other_swap, runs_service, Arc::clone(&workloads), samples)?;
        let mut reconciler = Self {
            flaw: None,
            throttle: Throttle::new(Iocost::new(tree.root.clone(), disk.number)).map_err(failed)?,
            available_memory: Meminfo::read().map_err(failed)?.available,
            site,
            settings: Settings::default(),
            queue_bounds: controls::QueueBounds::default(),
            present: Scenario::default(),
            generators: BTreeMap::new(),
            tree,
            disk,
            workloads,
        };
        // The lab's disk and filesystem are always the same.
        reconciler.flaw = features.map(|features| reconciler.check_itself(features)).transpose()?.flatten();
        Ok(reconciler)
    }

    fn check_itself(&mut self, features: RequiredFeatures) -> Result<Option<String>, RigError> {
        let scratch = std::fs::canonicalize(&self.site.scratch).map_err(failed)?;
        let (tree, stack) = (self.tree.clone(), Stack::holding(Path::new("/"), &scratch).map_err(failed)?);
        // iocost is set on one disk, and the writes might go to another.
        let throttles =
            features.iocost && stack.disks.len() == 1 && self.throttle.state().map_err(failed)?.is_some();
        let check = SelfCheck { tree: &tree, stack, folder: self.folder("self-check") };
        let mut flaw = check.direct_io()?;
        if flaw.is_none() && throttles {
            self.set_iocost(Some(Setting::User(THROTTLING)))?;
            flaw = check.throttling()?;
        }
        if flaw.is_none() && features.service {
            flaw = check.writeback_and_swap(throttles)?;
        }
        self.throttle.release().map_err(failed)?;
        Ok(flaw)
    }

    /// The sampler needs this lock too, so hold it only for a moment.
    fn workloads(&self) -> MutexGuard<'_, Workloads> {
        self.workloads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn inspect(&mut self) -> Result<Inspection, RigError> {
        let inspect = || -> Result<_, KernelError> {
            let iocost = self.throttle.state()?;
            Ok(Inspection {
                report: inspect::report(
                    &self.tree,
                    &self.disk,
                    &self.site,
                    iocost.as_ref(),
                    self.present.setup.enforce,
                    self.flaw.as_deref(),
                )?,
                iocost: iocost.unwrap_or_default(),
                swappiness: pseudo_file::read_number(memory::SWAPPINESS)?,
                zswap_enabled: pseudo_file::current(memory::ZSWAP).is_ok_and(|enabled| enabled == "Y"),
                rotational: self.disk.rotational,
                available_memory: self.available_memory,
            })
        };
        inspect().map_err(failed)
    }

    /// A workload that fails to start counts as present, so that a later scenario clears it away.
    pub fn converge_to(&mut self, wanted: &Scenario) -> Result<(), RigError> {
        for change in self.present.changes_to(wanted) {
            let outcome = match &change {
                Change::Stop(name, workload) => self.stop(name, workload),
                Change::Configure(setup) => self.configure(*setup),
                Change::Start(name, workload) => self.launch(name, workload),
                Change::Update(name, workload) => self.update(name, workload),
            };
            self.present.apply(change);
            outcome?;
        }
        Ok(())
    }

    pub fn is_generating(&self) -> bool {
        !self.generators.is_empty()
    }

    /// An event for each run of the IO generator that has ended since the last call.
    pub fn finished(&mut self) -> Vec<RigEvent> {
        let mut events = Vec::new();
        self.generators.retain(|name, (worker, deadline)| {
            let overdue = || {
                (Instant::now() > *deadline).then(|| Err(failed("the IO generator did not finish in time")))
            };
            worker
                .outcome()
                .or_else(overdue)
                .map(|outcome| events.push(RigEvent::Finished(name.clone(), outcome)))
                .is_none()
        });
        events
    }

    fn configure(&mut self, setup: Setup) -> Result<(), RigError> {
        self.workloads().watchdog = setup.watchdog.filter(|_| setup.enforce.oomd);
        self.workloads().tamper_check.expect_changes();
        let control = setup.enforce.io.then_some(setup.control);
        let setting = control.and_then(|control| control.iocost_setting()).filter(|_| setup.has_recipe);
        let recipe = setting.map(|setting| Recipe::of(&setting, setup.write_bound)).unwrap_or_default();
        let recipe =
            memory::dirty_limit(Path::new("/")).map_or(recipe, |limit| recipe.with_dirty_limit(limit));
        self.queue_bounds.lift(&self.disk).map_err(failed)?;
        controls::set(control, recipe, &self.tree, &self.disk, &mut self.settings)?;
        self.queue_bounds.set(&self.disk, &recipe).map_err(failed)?;
        self.hold_settings(&setup).map_err(failed)?;
        if setup.balloon > self.present.setup.balloon && setup.enforce.io {
            // The swap-outs that make room would otherwise become the service's iocost debt.
            self.set_iocost(None)?;
        }
        self.resize_balloon(setup.balloon)?;
        if setup.enforce.io {
            self.set_iocost(setup.control.iocost_setting())?;
        } else {
            self.throttle.release().map_err(failed)?;
        }

        // Slices come and go, as when the first user logs in.
        let outsiders =
            Outsiders::find(&self.tree, self.disk.number, self.site.host.is_none_or(|host| host.systemd));
        self.workloads().outsiders = Some(outsiders);
        self.workloads().tamper_check.expect_no_changes().map_err(failed)
    }

    fn hold_settings(&mut self, setup: &Setup) -> Result<(), KernelError> {
        let io = setup.enforce.io;
        self.tree.configure(setup)?;
        self.settings.hold(self.disk.queue_file("wbt_lat_usec"), io.then_some("0"))?;
        self.settings
            .hold(self.disk.queue_file("nomerges"), (io && setup.no_merges).then_some(NO_MERGES_AT_ALL))?;
        self.settings.hold(DEBUG_STATS, io.then_some("Y"))?;
        self.settings.hold(memory::SWAPPINESS, setup.swappiness.map(|value| value.to_string()).as_deref())
    }

    fn set_iocost(&mut self, setting: Option<Setting>) -> Result<(), RigError> {
        let (parent, folder) = (&self.tree.workload, self.folder(STEERING));
        self.throttle.set(setting, |job| {
            let work = Work::Program(Program::Io { job, weight: None });
            Worker::spawn(parent, &STEERING, work, folder.clone(), Stdio::null())?
                .await_outcome(PREPARATION_DEADLINE)
                .map(drop)
        })
    }

    fn folder(&self, name: impl ToString) -> Folder {
        Folder { path: self.site.scratch.join(name.to_string()), logical_block: self.disk.logical_block }
    }

    fn resize_balloon(&mut self, size: Bytes) -> Result<(), RigError> {
        let name = Name::BALLOON;
        self.workloads().balloon_size = size;
        if self.workloads().alive(&name).is_err() {
            let dead = self.workloads().running.remove(&name);
            drop(dead);
            if size == Bytes(0) {
                return Ok(());
            }
            let work = Work::Balloon { max_size: Meminfo::read().map_err(failed)?.total };
            let balloon = Running::start(&self.tree.balloon, &name, work, self.folder(&name))?;
            balloon.worker.cgroup().set("memory.swap.max", 0).map_err(failed)?;
            self.workloads().running.insert(name.clone(), balloon);
        }
        wait_until(PREPARATION_DEADLINE, "the balloon", || {
            let mut workloads = self.workloads();
            workloads.ask_balloon_to_resize();
            Ok(matches!(workloads.alive(&name)?, Counters::Balloon(counters) if counters.is_resized()))
        })
    }

    fn launch(&mut self, name: &Name, workload: &Workload) -> Result<(), RigError> {
        let (parent, work) = (self.tree.parent_for(workload.role), Work::Program(workload.program.clone()));
        if let Program::Io { job, weight } = workload.program {
            let worker = Worker::spawn(parent, name, work, self.folder(GENERATOR_FOLDER), Stdio::null())?;
            if let Some(weight) = weight.filter(|_| worker.cgroup().file("io.weight").exists()) {
                worker.cgroup().set("io.weight", weight).map_err(failed)?;
            }
            let deadline = Instant::now() + PREPARATION_DEADLINE + job.running_time().duration();
            self.generators.insert(name.clone(), (worker, deadline));
            return Ok(());
        }
        let folder = match &workload.program {
            Program::Command(_) | Program::Paced { request: Request::Probe { .. }, .. } => {
                self.folder(COMMANDS_FOLDER)
            }
            _ => self.folder(name),
        };
        if let Some(limit) = workload.memory {
            parent
                .child(&name.to_string())
                .and_then(|cgroup| cgroup.set("memory.high", limit.0))
                .map_err(failed)?;
        }
        let mut running = Running::start(parent, name, work, folder)?;
        if let Program::Command(Command { lifetime, .. }) = workload.program
            && let Some(deadline) = lifetime.deadline()
        {
            return self.wait_for_success(name, running.worker, deadline);
        }
        if workload.role == Role::Protected {
            // The parent cgroup caps this. Without memory_recursiveprot, protection reaches only a cgroup that asks.
            running.worker.cgroup().set("memory.low", "max").map_err(failed)?;
        }
        if *name == Name::SERVICE && matches!(workload.program, Program::Command(Command { lines: None, .. }))
        {
            running.stall_clock =
                Some(StallClock::start(vec![running.worker.cgroup().path().to_owned()]).map_err(failed)?);
        }
        self.workloads().running.insert(name.clone(), running);
        self.update(name, workload)
    }

    /// Waits for a command to succeed. It may be waiting for a service that has died.
    fn wait_for_success(&self, name: &Name, mut worker: Worker, deadline: Seconds) -> Result<(), RigError> {
        let ended = wait_until(deadline.duration(), &format!("the {name} to succeed"), || {
            if self.present.workloads.contains_key(&Name::SERVICE) {
                self.workloads().alive(&Name::SERVICE)?;
            }
            Ok(worker.end().is_some())
        });
        let failure = worker.failure().map(|cause| failed(format!("the {name} failed: {cause}")));
        worker.stop()?;
        ended.and(failure.map_or(Ok(()), Err))
    }

    fn update(&mut self, name: &Name, workload: &Workload) -> Result<(), RigError> {
        if self.present.workloads.get(name).is_some_and(|old| old.memory != workload.memory) {
            let limit = workload.memory.map_or("max".to_owned(), |limit| limit.0.to_string());
            self.cgroup_of(name, workload.role).set("memory.high", limit).map_err(failed)?;
        }
        let mut is_asked = false;
        wait_until(PREPARATION_DEADLINE, &format!("the {name} to take on its load"), || {
            Ok(match (self.workloads().alive(name)?, &workload.program) {
                (Counters::Service(counters, _), Program::Service { load, .. }) => {
                    if !std::mem::replace(&mut is_asked, true) {
                        counters.ask(*load);
                    }
                    counters.is_applied()
                }
                (Counters::Requests(schedule, _), Program::Paced { rate, .. }) if schedule.is_ready() => {
                    schedule.begin((!workload.is_paused).then_some(*rate));
                    true
                }
                (_, Program::Paced { .. }) => false,
                (Counters::Progress(progress), _) => progress.total() > Bytes(0),
                _ => true,
            })
        })
        // The hog may die of its own greed, which is an outcome.
        .or_else(|error| {
            if matches!(workload.program, Program::MemoryHog(_)) { Ok(()) } else { Err(error) }
        })?;
        let was_paused = self.present.workloads.get(name).is_some_and(|old| old.is_paused);
        match workload.program {
            Program::Paced { .. } => Ok(()),
            _ if workload.is_paused == was_paused => Ok(()),
            _ => self.freeze(name, workload),
        }
    }

    fn cgroup_of(&self, name: &Name, role: Role) -> Cgroup {
        Cgroup::at(self.tree.parent_for(role).file(&name.to_string()))
    }

    fn freeze(&self, name: &Name, &Workload { role, is_paused, .. }: &Workload) -> Result<(), RigError> {
        let cgroup = self.cgroup_of(name, role);
        cgroup.set("cgroup.freeze", u8::from(is_paused)).map_err(failed)?;
        if !is_paused || role == Role::Protected {
            return Ok(());
        }
        wait_until(PREPARATION_DEADLINE, "the neighbour's IO to end", || {
            Ok(cgroup.is("frozen") || !cgroup.is("populated"))
        })?;
        File::open(&self.site.scratch).and_then(|scratch| Ok(rustix::fs::syncfs(scratch)?)).map_err(failed)
    }

    fn stop(&mut self, name: &Name, workload: &Workload) -> Result<(), RigError> {
        let running = self.workloads().running.remove(name).map(|running| running.worker);
        if let (
            Some(worker),
            Program::Command(Command { lifetime: Lifetime::Forever | Lifetime::Repeated, .. }),
        ) = (&running, &workload.program)
        {
            worker.ask_to_end();
        }
        running.or(self.generators.remove(name).map(|(worker, _)| worker)).map_or(Ok(()), Worker::stop)?;
        if let Program::MemoryHog(_) = workload.program {
            self.clear_hog_pages();
        }
        Ok(())
    }

    /// Pages on their way to swap outlive the hog, and would count against the next trial.
    /// This is best effort: memory.reclaim came with Linux 5.19.
    fn clear_hog_pages(&self) {
        let system = &self.tree.system;
        let _ = wait_until(HOG_CLEANUP_DEADLINE, "the hog's pages to go", || {
            let stat = system.get("memory.stat").map_err(failed)?;
            let cached = Bytes(counters::keyed(&stat, "swapcached").unwrap_or(0));
            if cached > HOG_RESIDUE && counters::keyed(&stat, "file_writeback") == Some(0) {
                let _ = system.set("memory.reclaim", cached.0);
            }
            Ok(cached <= HOG_RESIDUE || !system.file("memory.reclaim").exists())
        });
    }
}
