//! The rig that drives the kernel it runs on.

use std::path::Path;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use isobench_experiments::rig::{Command, Hog, Inspection, Rig, RigError, Setup};
use isobench_linux::block::Disk;
use isobench_linux::iocost::{DEBUG_STATS, Iocost};
use isobench_linux::memory::{self, Meminfo};
use isobench_linux::priority::{self, OomPreference};
use isobench_linux::settings::{self, Settings};
use isobench_linux::stack::Stack;
use isobench_linux::{KernelError, counters, pseudo_file};
use isobench_model::io_job::{IoJob, IoOutcome, WeightedJob};
use isobench_model::iocost::IocostParams;
use isobench_model::sample::{Sample, Workload};
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::units::{Bytes, UnixTime};
use isobench_workloads::hog::HogBoard;
use isobench_workloads::service::LatencyWindow;

use crate::bystanders::Bystanders;
use crate::generator::Generator;
use crate::sampler::{self, Clock};
use crate::site::Site;
use crate::surroundings::Surroundings;
use crate::throttle::Throttle;
use crate::tree::Tree;
use crate::worker::{Work, wait_until};
use crate::workloads::{Running, Workloads};
use crate::{failed, inspect};

/// For filling files or memory on a slow disk.
pub(crate) const PREPARATION_DEADLINE: Duration = Duration::from_secs(1200);
/// At 1 the kernel would still merge the IOs of one io_uring batch.
const NO_MERGES_AT_ALL: &str = "2";
const GENERATOR_FOLDER: &str = "io-generator";
const HOG_RESIDUE: Bytes = Bytes::mib(2);
const HOG_CLEANUP_DEADLINE: Duration = Duration::from_secs(15);

pub struct KernelRig {
    site: Site,
    tree: Tree,
    disk: Disk,
    throttle: Throttle,
    settings: Settings,
    setup: Setup,
    available_memory: Bytes,
    clock: Clock,
    workloads: Arc<Mutex<Workloads>>,
    samples: Receiver<Result<Sample, RigError>>,
}

impl KernelRig {
    /// Takes the machine over, and puts nothing back. On a host, whatever this changes must be in the
    /// undo journal first.
    pub fn start(site: Site) -> Result<Self, RigError> {
        let prepare = || -> Result<_, KernelError> {
            priority::set_oom_preference(OomPreference::Never)?;
            let (root, tree) = (Path::new("/"), Tree::create(site.host)?);
            let disk = match site.host {
                Some(host) => Some(Disk::at(&host.disk.sysfs(root))?),
                None => Stack::holding(root, &site.scratch)?.disks.pop(),
            };
            let bystanders = site.host.map(|_| Bystanders::new(&tree.top)).transpose()?;
            Ok((tree, disk, bystanders, Meminfo::read()?))
        };
        let (tree, disk, bystanders, meminfo) = prepare().map_err(failed)?;
        let disk = disk.ok_or_else(|| failed("the work directory is on no disk"))?;
        let surroundings = Surroundings::open(&tree, disk.number).map_err(failed)?;
        let other_swap = site.host.map_or(Bytes(0), |host| meminfo.swap_free - host.swap);

        let (clock, workloads) =
            (Clock::new(), Arc::new(Mutex::new(Workloads::new(surroundings, bystanders))));
        Ok(Self {
            samples: sampler::start(clock, &tree, &disk, other_swap, Arc::clone(&workloads))?,
            throttle: Throttle::new(Iocost::new(tree.root.clone(), disk.number)).map_err(failed)?,
            available_memory: Meminfo::read().map_err(failed)?.available,
            site,
            settings: Settings::default(),
            setup: Setup::default(),
            tree,
            disk,
            clock,
            workloads,
        })
    }

    /// The sampler needs this lock too, so hold it only for a moment.
    fn workloads(&self) -> MutexGuard<'_, Workloads> {
        self.workloads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn configure(&mut self, setup: Setup) -> Result<(), RigError> {
        self.workloads().watchdog = setup.watchdog.filter(|_| setup.enforce.oomd);
        self.workloads().surroundings.expect_changes();
        self.hold_settings(&setup).map_err(failed)?;
        if setup.balloon > self.setup.balloon && setup.enforce.io {
            // The swap-outs that make room would otherwise become the service's iocost debt.
            self.set_iocost(None)?;
        }
        self.resize_balloon(setup.balloon)?;
        if setup.enforce.io {
            self.set_iocost(setup.iocost)?;
        } else {
            self.throttle.release().map_err(failed)?;
        }
        self.setup = setup;
        self.workloads().surroundings.expect_no_changes().map_err(failed)
    }

    fn hold_settings(&mut self, setup: &Setup) -> Result<(), KernelError> {
        let (io, mem) = (setup.enforce.io, setup.enforce.mem);
        self.tree.configure(setup.enforce, setup.protected)?;
        self.settings.hold(self.disk.queue_file("scheduler"), io.then_some("none"))?;
        self.settings.hold(self.disk.queue_file("wbt_lat_usec"), io.then_some("0"))?;
        self.settings
            .hold(self.disk.queue_file("nomerges"), (io && setup.no_merges).then_some(NO_MERGES_AT_ALL))?;
        self.settings.hold(DEBUG_STATS, io.then_some("Y"))?;
        self.settings.hold(memory::SWAPPINESS, setup.swappiness.map(|value| value.to_string()).as_deref())?;
        self.settings.hold(memory::ZSWAP, mem.then_some("N"))
    }

    fn set_iocost(&mut self, params: Option<IocostParams>) -> Result<(), RigError> {
        let generator = self.generator("steering");
        self.throttle.set(params, |job| generator.run(job).map(drop))
    }

    fn generator(&self, folder: &str) -> Generator {
        Generator {
            parent: self.tree.workload.clone(),
            dir: self.site.scratch.join(folder),
            logical_block: self.disk.logical_block,
        }
    }

    fn resize_balloon(&mut self, size: Bytes) -> Result<(), RigError> {
        self.workloads().balloon_size = size;
        let alive = self.workloads().balloon.as_mut().is_some_and(|balloon| balloon.alive().is_ok());
        if !alive {
            let dead = self.workloads().balloon.take();
            drop(dead);
            if size == Bytes(0) {
                return Ok(());
            }
            let work = Work::Balloon { max_size: Meminfo::read().map_err(failed)?.total };
            let balloon = Running::start(Workload::Balloon, &self.tree.balloon, work, |_| {})?;
            balloon.worker.cgroup().set("memory.swap.max", 0).map_err(failed)?;
            self.workloads().balloon = Some(balloon);
        }
        wait_until(PREPARATION_DEADLINE, "the balloon", || {
            let mut workloads = self.workloads();
            workloads.ask_balloon_to_resize();
            Ok(workloads
                .balloon
                .as_mut()
                .ok_or_else(|| failed("no balloon is running"))?
                .alive()?
                .is_resized())
        })
    }

    fn start_service(&mut self, config: ServiceConfig, load: ServiceLoad) -> Result<(), RigError> {
        self.stop_service()?;
        let work = Work::Service { config, dir: self.site.scratch.join("service") };
        let (service, window) =
            (Running::start(Workload::Service, &self.tree.workload, work, |_| {})?, LatencyWindow::default());
        // Its parent caps this. Without memory_recursiveprot, protection reaches only a cgroup that asks.
        service.worker.cgroup().set("memory.low", "max").map_err(failed)?;
        let mut workloads = self.workloads();
        (workloads.service, workloads.service_window) = (Some(service), window);
        drop(workloads);
        self.set_load(load)
    }

    fn set_load(&mut self, load: ServiceLoad) -> Result<(), RigError> {
        let mut unasked = Some(load);
        wait_until(PREPARATION_DEADLINE, "the service to take on its load", || {
            let mut workloads = self.workloads();
            let board = workloads.service.as_mut().ok_or_else(|| failed("no service is running"))?.alive()?;
            if let Some(load) = unasked.take() {
                board.ask(load);
            }
            Ok(board.is_applied())
        })
    }

    fn stop_service(&mut self) -> Result<(), RigError> {
        let service = self.workloads().service.take();
        service.map_or(Ok(()), |service| service.worker.stop())
    }

    fn start_hog(&mut self, Hog { rate, swap_limit }: Hog) -> Result<(), RigError> {
        self.stop_hog()?;
        let hog = Running::start(Workload::Hog, &self.tree.system, Work::Hog, |board: &HogBoard| {
            board.start(rate)
        })?;
        let mut workloads = self.workloads();
        (workloads.hog, workloads.hog_swap_limit) = (Some(hog), swap_limit);
        Ok(())
    }

    fn stop_hog(&mut self) -> Result<(), RigError> {
        let Some(hog) = self.workloads().hog.take() else { return Ok(()) };
        hog.worker.stop()?;
        // Pages on their way to swap outlive the hog, and would count against the next trial.
        // This is best effort: memory.reclaim came with Linux 5.19.
        let system = &self.tree.system;
        let _ = wait_until(HOG_CLEANUP_DEADLINE, "the hog's pages to go", || {
            let stat = system.get("memory.stat").map_err(failed)?;
            let cached = Bytes(counters::keyed(&stat, "swapcached").unwrap_or(0));
            if cached > HOG_RESIDUE && counters::keyed(&stat, "file_writeback") == Some(0) {
                let _ = system.set("memory.reclaim", cached.0);
            }
            Ok(cached <= HOG_RESIDUE || !system.file("memory.reclaim").exists())
        });
        Ok(())
    }
}

impl Rig for KernelRig {
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        let inspect = || -> Result<_, KernelError> {
            let iocost = self.throttle.state()?;
            Ok(Inspection {
                report: inspect::report(
                    &self.tree,
                    &self.disk,
                    &self.site,
                    iocost.as_ref(),
                    self.setup.enforce,
                )?,
                iocost: iocost.unwrap_or_default(),
                swappiness: pseudo_file::read_number(memory::SWAPPINESS)?,
                zswap_enabled: settings::current(memory::ZSWAP).is_ok_and(|enabled| enabled == "Y"),
                rotational: self.disk.rotational,
                available_memory: self.available_memory,
            })
        };
        inspect().map_err(failed)
    }

    fn command(&mut self, command: Command) -> Result<UnixTime, RigError> {
        match command {
            Command::Configure(setup) => self.configure(setup),
            Command::StartService(config, load) => self.start_service(config, load),
            Command::SetLoad(load) => self.set_load(load),
            Command::StopService => self.stop_service(),
            Command::StartHog(hog) => self.start_hog(hog),
            Command::StopHog => self.stop_hog(),
        }?;
        Ok(self.clock.now())
    }

    fn run_io(&mut self, job: IoJob) -> Result<IoOutcome, RigError> {
        self.generator(GENERATOR_FOLDER).run(job)
    }

    fn run_io_pair(&mut self, jobs: [WeightedJob; 2]) -> Result<[IoOutcome; 2], RigError> {
        self.generator(GENERATOR_FOLDER).run_pair(jobs)
    }

    fn next_sample(&mut self) -> Result<Sample, RigError> {
        self.samples.recv().map_err(|_| RigError::Lost("the sampler has stopped".to_owned()))?
    }
}
