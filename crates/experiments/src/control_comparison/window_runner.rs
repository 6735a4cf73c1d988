//! Runs one window. The service and the neighbour live on between windows, and are paused while they are not wanted.

use isobench_analysis::control_comparison::Tally;
use isobench_model::control::IoControl;
use isobench_model::control_comparison::{
    Configuration, ControlComparison, Second, Stage, Window, WindowSpec,
};
use isobench_model::event::{Event, Step};
use isobench_model::iocost::Model;
use isobench_model::load::{Noise, Request};
use isobench_model::profile::MemoryProfile;
use isobench_model::request_latency::Latencies;
use isobench_model::rig::RigError;
use isobench_model::sample::Sample;
use isobench_model::scenario::{Name, Program, Role, Setup, Workload};
use isobench_model::sysinfo::Enforce;
use isobench_model::units::{Bytes, Seconds};

use super::checks;
use super::meter::Meter;
use super::pair_workloads::{LOAD, PairWorkloads};
use super::timing::Timing;
use crate::{ExperimentError, Interference, Observer, Precondition, Session, memory};

/// The longest wait for a neighbour's first IO or a service's first request. Dirty pages may wait 30 seconds.
const PATIENCE_SECONDS: u32 = 45;
const SYNCER: Name = Name::new("syncer");
const SYNC_SECONDS: u32 = 5;
const PEAK: Name = Name::new("peak");
/// No disk keeps up with this many requests a second.
const PEAK_RATE: f64 = 1e7;
/// The peak's file is made anew for each window, and so is small.
const PEAK_BLOCKS: f64 = 32.0;

pub(super) struct WindowRunner<'s, 'a> {
    pub session: &'s mut Session<'a>,
    workloads: PairWorkloads,
    state: State,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The setup that all windows share, without an IO control.
    setup: Setup,
    rate: f64,
    /// Counts the fresh starts of the load.
    round: u32,
    meter: Meter,
}

impl<'s, 'a> WindowRunner<'s, 'a> {
    pub fn open(
        session: &'s mut Session<'a>,
        workloads: PairWorkloads,
        rate: f64,
    ) -> Result<Self, ExperimentError> {
        let (protected, balloon) = match workloads.pair.leaks() {
            true => (session.profile().memory.protected, memory::balloon_beside_hog(session)?),
            false => {
                (session.rig.machine().report.total_memory.scaled(MemoryProfile::protected_share()), Bytes(0))
            }
        };
        let leak_limit = memory::leak_limit(session.profile()).filter(|_| workloads.pair.leaks());
        let setup = Setup {
            enforce: Enforce::EVERYTHING,
            has_recipe: true,
            protected,
            leak_limit,
            balloon,
            ..Setup::default()
        };
        Ok(Self { session, workloads, state: State { setup, rate, ..State::default() } })
    }

    pub fn control(
        &mut self,
        configuration: Configuration,
        control: IoControl,
    ) -> Result<(), ExperimentError> {
        let enforce = if configuration == Configuration::AsIs {
            Enforce::ONLY_CRITICAL
        } else {
            self.state.setup.enforce
        };
        self.session.configure(Setup { enforce, control, ..self.state.setup })
    }

    /// The neighbour's set-up may need the service.
    pub fn set_up(&mut self) -> Result<(), ExperimentError> {
        self.control(Configuration::None, IoControl::None)?;
        let [service_setup, neighbour_setup] = self.workloads.setups.clone();
        let started = self.wait_for_success(service_setup).and_then(|()| self.start_server());
        started.and_then(|()| self.wait_for_success(neighbour_setup)).map_err(blame)
    }

    fn wait_for_success(&mut self, command: Option<(Name, Workload)>) -> Result<(), ExperimentError> {
        let Some((name, workload)) = command else { return Ok(()) };
        self.session.recorder.step(Step::OfComparison(&format!("running the {name}")));
        self.session.put(&name, workload)?;
        self.session.stop(&name)
    }

    fn start_server(&mut self) -> Result<(), ExperimentError> {
        let Some(server) = self.workloads.server.clone().filter(|_| !self.has(&Name::SERVICE)) else {
            return Ok(());
        };
        self.session.put(&Name::SERVICE, server)?;
        self.wait_for_success(self.workloads.ready.clone())
    }

    fn has(&self, name: &Name) -> bool {
        self.session.rig.workload(name).is_some()
    }

    /// Starts or pauses the load. Waiting requests are forgotten, so that no window pays for the backlog of another.
    fn load(&mut self, is_on: bool) -> Result<(), ExperimentError> {
        self.state.round += 1;
        if let Some(server) = self.workloads.server.clone() {
            self.session.put(
                &Name::SERVICE,
                Workload { is_paused: !is_on && self.workloads.drives_itself(), ..server },
            )?;
        }
        match self.workloads.load.clone() {
            Some(load) if is_on => {
                self.session.put(&LOAD, Workload { instance: self.state.round, ..load })?
            }
            Some(_) if self.has(&LOAD) => self.session.stop(&LOAD)?,
            _ => {}
        }
        let Some((name, request)) = self.workloads.paced.clone() else { return Ok(()) };
        let program = Program::Paced { request, rate: self.state.rate, round: self.state.round };
        self.session
            .recorder
            .event(Event::Target { rps: is_on.then_some(self.state.rate), latency: Seconds(0.0) });
        self.session.put(&name, Workload { is_paused: !is_on, ..Workload::new(Role::Protected, program) })
    }

    fn neighbour(&mut self, is_on: bool) -> Result<(), ExperimentError> {
        let (name, workload) = self.workloads.neighbour.clone();
        let is_new = !self.has(&name);
        if is_new && !is_on {
            return Ok(());
        }
        self.session.put(&name, Workload { is_paused: !is_on, ..workload })?;
        if is_new { self.await_neighbour() } else { Ok(()) }
    }

    fn await_neighbour(&mut self) -> Result<(), ExperimentError> {
        let is_at_work = |second: &Second| second.neighbour.moved() > Bytes(0);
        // Starting a program may read a little of it from the disk.
        self.tick()?;
        match self.workloads.pair.only_computes() || self.wait_for(is_at_work)?.is_some() {
            true => Ok(()),
            false => {
                Err(checks::idle_neighbour(&self.session.rig.machine().report.scr_dev, PATIENCE_SECONDS)
                    .into())
            }
        }
    }

    fn wait_for(
        &mut self,
        holds: impl Fn(&Second) -> bool,
    ) -> Result<Option<(Second, Latencies)>, ExperimentError> {
        for _ in 0..PATIENCE_SECONDS {
            if let Some(found) = Some(self.tick()?).filter(|(second, _)| holds(second)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The next second, and the requests that wait at its end.
    fn tick(&mut self) -> Result<(Second, Latencies), ExperimentError> {
        let sample = self.session.tick()?;
        if self.has(&Name::HOG) && sample.hog.is_none() {
            return Err(ExperimentError::Interference(Interference::SeenByRig(
                "the leak was killed".to_owned(),
            )));
        }
        let mut latest = Default::default();
        for sample in self.session.recorder.take_samples() {
            // Each death is told once, and that may have been between two windows.
            if let Some(death) = sample.deaths.iter().find(|death| death.workload != Name::HOG) {
                return Err(ExperimentError::Interference(Interference::Killed(death.clone())));
            }
            latest = self.state.meter.read(sample, self.workloads.pair.goes_by_pressure());
        }
        Ok(latest)
    }

    fn seconds(&mut self, count: u32) -> Result<Vec<(Second, Latencies)>, ExperimentError> {
        (0..count).map(|_| self.tick()).collect()
    }

    pub fn window(
        &mut self,
        spec: WindowSpec,
        comparison: &ControlComparison,
    ) -> Result<Window, ExperimentError> {
        self.state.rate = comparison.rate.unwrap_or_default();
        match spec.stage {
            Stage::Peak => self.peak(spec, comparison),
            _ => self.retrying(|runner| runner.attempt(spec, comparison)),
        }
    }

    /// A user's own service cannot be made to go faster, so a built-in one takes its place.
    fn peak(&mut self, spec: WindowSpec, comparison: &ControlComparison) -> Result<Window, ExperimentError> {
        let request = Request::Query {
            file_size: comparison.method.block.scaled(PEAK_BLOCKS),
            heap: Bytes(0),
            pages: 0,
        };
        let workload = Workload::new(Role::Protected, Program::Paced { request, rate: PEAK_RATE, round: 0 });
        let Timing { settle, window, .. } = Timing::of(spec, comparison);
        self.retrying(|runner| {
            runner.pause_all()?;
            runner.session.put(&PEAK, workload.clone())?;
            runner.control(spec.configuration, spec.control)?;
            runner.seconds(settle)?;
            let (start, measured) = (runner.session.now(), runner.seconds(window)?);
            runner.session.stop(&PEAK)?;
            let seconds = measured
                .into_iter()
                .map(|(second, _)| Second { latencies: Latencies::default(), ..second })
                .collect();
            Ok(Window { spec, start, idle: Vec::new(), seconds, waiting: Latencies::default() })
        })
    }

    fn pause_all(&mut self) -> Result<(), ExperimentError> {
        self.control(Configuration::None, IoControl::None)?;
        self.start_server()?;
        self.load(false)?;
        if let Some(server) = self.workloads.server.clone() {
            self.session.put(&Name::SERVICE, Workload { is_paused: true, ..server })?;
        }
        self.neighbour(false)
    }

    /// Tries again after interference, but not after a workload's death, which is no accident.
    fn retrying<T>(
        &mut self,
        attempt: impl Fn(&mut WindowRunner<'_, 'a>) -> Result<T, ExperimentError>,
    ) -> Result<T, ExperimentError> {
        let Self { session, workloads, state } = self;
        session.retrying(0, |session| {
            let mut runner = WindowRunner { session, workloads: workloads.clone(), state: *state };
            let outcome = attempt(&mut runner).map_err(blame);
            *state = runner.state;
            outcome
        })
    }

    fn attempt(
        &mut self,
        spec @ WindowSpec { stage, configuration, control }: WindowSpec,
        comparison: &ControlComparison,
    ) -> Result<Window, ExperimentError> {
        let Timing { settle, idle, window: length } = Timing::of(spec, comparison);
        let starts_loaded = configuration != Configuration::NeighbourAlone && stage != Stage::Burst;
        self.start_server()?;
        if starts_loaded {
            self.catch_up(comparison)?;
        }
        // Files are made before any control can slow that.
        let is_new = !self.has(&self.workloads.neighbour.0);
        if is_new {
            self.control(Configuration::None, IoControl::None)?;
        }
        if !starts_loaded || !self.is_loaded() {
            self.load(starts_loaded)?;
        }
        if is_new {
            self.neighbour(configuration != Configuration::Alone)?;
        }
        self.control(configuration, control)?;
        self.neighbour(configuration != Configuration::Alone)?;
        self.seconds(settle - u32::from(starts_loaded))?;
        let idle = self.seconds(idle)?.into_iter().map(|(second, _)| second).collect();

        let mut measured = Vec::new();
        if configuration != Configuration::NeighbourAlone {
            self.load(true)?;
            // A command takes a while to send its first request.
            let is_slow = self.workloads.load.is_some()
                || self.workloads.drives_itself() && comparison.windows.is_empty();
            if stage != Stage::Burst {
                self.tick()?;
            }
            let first = if is_slow { self.wait_for(|second| second.served > 0)? } else { None };
            measured.extend(first.filter(|_| stage == Stage::Burst));
        }
        let start = self.session.now();
        measured.extend(self.seconds(length - measured.len() as u32)?);
        let waiting = measured.last().map(|(_, waiting)| waiting.clone()).unwrap_or_default();
        Ok(Window {
            spec,
            start,
            idle,
            seconds: measured.into_iter().map(|(second, _)| second).collect(),
            waiting,
        })
    }

    fn is_loaded(&self) -> bool {
        let gauge = self.workloads.paced.as_ref().map(|(name, _)| name.clone());
        let name = gauge.unwrap_or(if self.workloads.load.is_some() { LOAD } else { Name::SERVICE });
        self.session.rig.workload(&name).is_some_and(|workload| !workload.is_paused)
    }

    /// A service that drives itself cannot be told to drop its backlog, so it gets the disk until that is gone.
    fn catch_up(&mut self, comparison: &ControlComparison) -> Result<(), ExperimentError> {
        let Some(alone) = comparison
            .window(Stage::Baseline, Configuration::Alone)
            .filter(|_| self.workloads.drives_itself())
        else {
            return Ok(());
        };
        let usual = Tally::of(&[alone]).latency(99.0);
        self.control(Configuration::None, IoControl::None)?;
        self.neighbour(false)?;
        self.load(true)?;
        self.wait_for(|second| Tally::of_seconds(std::slice::from_ref(second)).latency(50.0) <= usual)
            .map(drop)
    }

    pub fn with_all_paused<T>(
        &mut self,
        measure: impl Fn(&mut Session) -> Result<T, ExperimentError>,
    ) -> Result<T, ExperimentError> {
        self.retrying(|runner| {
            runner.pause_all()?;
            measure(runner.session)
        })
    }

    /// The sync rate of one thread. Each sync has a write too, so a flush is charged a little more than it takes.
    pub fn syncs_per_second(&mut self) -> Result<f64, ExperimentError> {
        self.with_all_paused(|session| {
            session.recorder.step(Step::Measuring("flushiops"));
            session
                .put(&SYNCER, Workload::new(Role::Protected, Program::Noise(Noise::Syncs { threads: 1 })))?;
            let samples = (0..=SYNC_SECONDS).map(|_| session.tick()).collect::<Result<Vec<_>, _>>()?;
            session.stop(&SYNCER)?;
            let synced = |sample: &Sample| sample.progress.get(&SYNCER).copied().unwrap_or_default();
            let time: f64 = samples[1..].iter().map(|sample| sample.elapsed.0).sum();
            Ok((synced(&samples[SYNC_SECONDS as usize]) - synced(&samples[0])).as_f64()
                / Model::PAGE.as_f64()
                / time)
        })
    }
}

fn blame(error: ExperimentError) -> ExperimentError {
    match error {
        ExperimentError::Interference(death @ Interference::Killed(_)) => {
            Precondition::Pair(death.to_string()).into()
        }
        ExperimentError::Rig(RigError::Failed(cause)) => Precondition::Pair(cause).into(),
        other => other,
    }
}
