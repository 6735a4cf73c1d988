//! A built-in database's p99 beside one busy neighbour, under all that `protect` deploys.

use isobench_model::control_comparison::TrySizes;
use isobench_model::dist::Direction::Read;
use isobench_model::event::Step;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::latency_check::{Neighbour, latency_limit};
use isobench_model::load::{Noise, Request};
use isobench_model::profile::{MemoryProfile, Profile};
use isobench_model::recipe::EXT4_EXTENT;
use isobench_model::request_latency::Latencies;
use isobench_model::sample::Group;
use isobench_model::scenario::{Name, Program, Role, Setup, Workload};
use isobench_model::units::{Bytes, Seconds};

use crate::error::{ExperimentError, Retryable};
use crate::io_load::{large_job, small_job};
use crate::session::Session;

const DATABASE: Name = Name::new("database");
const WRITER: Name = Name::new("writer");
/// The service asks for at most this share of the disk's random reads.
const LIGHT_LOAD: f64 = 1.0 / 6.0;
/// A window begins this long after its neighbour.
const SETTLE: Seconds = Seconds(1.0);

/// A writer's window goes on until half of its memory has reached the disk. After this many windows' time, one batch will do.
const WRITER_WINDOWS: f64 = 3.0;
/// A writer that gets not even a batch through in this time is held too tightly to harm anyone.
const LONGEST_WAIT: Seconds = Seconds(60.0);

pub(crate) fn window_time(profile: &Profile) -> Seconds {
    Seconds(SETTLE.0 + profile.search.weights_time.0.ceil())
}

pub(crate) struct Database {
    sizes: TrySizes,
    rate: f64,
    /// Counts the fresh starts of the load, each of which drops the requests that wait.
    round: u32,
    /// The machine's setup before, which [`Self::stop`] puts back.
    found: Setup,
    pub alone: Seconds,
}

impl Database {
    /// Stops all else, starts the service, and measures it alone.
    pub fn start(session: &mut Session, base: &Model) -> Result<Self, ExperimentError> {
        let sizes = TrySizes::of(session.profile());
        let rate = sizes.rate.min(LIGHT_LOAD * base.rrandiops as f64);
        let mut database = Self { sizes, rate, round: 0, found: session.rig.setup(), alone: Seconds(0.0) };
        session.stop_workloads()?;
        database.control(session, None, None)?;
        database.alone = database.p99(session, None)?;
        Ok(database)
    }

    pub fn stop(self, session: &mut Session) -> Result<(), ExperimentError> {
        session.stop_workloads()?;
        session.configure(Setup { balloon: Bytes(0), ..self.found })
    }

    pub fn control(
        &self,
        session: &mut Session,
        iocost: Option<IocostParams>,
        write_bound: Option<Bytes>,
    ) -> Result<(), ExperimentError> {
        session.configure(Setup {
            enforce: self.found.enforce,
            control: iocost.into(),
            has_recipe: true,
            write_bound,
            protected: session.rig.machine().report.total_memory.scaled(MemoryProfile::protected_share()),
            ..Setup::default()
        })
    }

    /// The p99, and whether it is low enough. One stall of the machine spoils a window, so a p99 that is too high
    /// gives way to the median of three.
    pub fn judge(
        &mut self,
        session: &mut Session,
        neighbour: Neighbour,
    ) -> Result<(Seconds, bool), ExperimentError> {
        let (limit, mut all) = (latency_limit(self.alone), vec![self.p99(session, Some(neighbour))?]);
        while all[0] > limit && all.len() < 3 && all.iter().filter(|p99| **p99 > limit).count() < 2 {
            all.push(self.p99(session, Some(neighbour))?);
        }
        all.sort_by(|one, other| one.0.total_cmp(&other.0));
        let median = all[(all.len() - 1) / 2];
        Ok((median, median <= limit))
    }

    /// A writer goes on running afterwards, so that its next window finds its pages dirty.
    pub fn p99(
        &mut self,
        session: &mut Session,
        neighbour: Option<Neighbour>,
    ) -> Result<Seconds, ExperimentError> {
        session.recorder.step(Step::Latency(neighbour));
        let (TrySizes { file_size, .. }, time) = (self.sizes, window_time(session.profile()));
        self.round += 1;
        let request = Request::Query { file_size, heap: Bytes(0), pages: 0 };
        let program = Program::Paced { request, rate: self.rate, round: self.round };
        session.put(&DATABASE, Workload::new(Role::Protected, program))?;

        let reader = |job| IoJob { ramp: SETTLE, duration: Seconds(time.0 - SETTLE.0), ..job };
        let mut seconds = time.0 as usize;
        match neighbour {
            Some(Neighbour::RandomReader) => {
                session.run_neighbours_io(reader(small_job(session, Read, Pattern::Random)))?
            }
            Some(Neighbour::SequentialReader) => {
                session.run_neighbours_io(reader(large_job(session, Read)))?
            }
            Some(Neighbour::BufferedWriter) => seconds += self.write_a_batch(session)?,
            None => {}
        }
        if matches!(neighbour, None | Some(Neighbour::BufferedWriter)) {
            (0..time.0 as u32).try_for_each(|_| session.tick().map(drop))?;
        }

        let window = session.recorder.samples().iter().rev().take(seconds - SETTLE.0 as usize);
        let requests: Vec<_> = window.filter_map(|sample| sample.requests.as_ref()).collect();
        let waiting = requests.first().map(|last| &last.waiting);
        let p99 = Latencies::sum(requests.iter().map(|second| &second.ended).chain(waiting)).percentile(99.0);
        Ok(p99.ok_or_else(|| Retryable::NoIo("the database".to_owned()))?.seconds())
    }

    /// io.max may hold a writer's pages for many seconds and then let them through at once, so a window between two batches
    /// would prove nothing. Returns the seconds that this took, which are part of the window.
    fn write_a_batch(&self, session: &mut Session) -> Result<usize, ExperimentError> {
        let (memory, patience) = (self.sizes.file_size, WRITER_WINDOWS * window_time(session.profile()).0);
        let writes = Program::Noise(Noise::Writes { file_size: self.sizes.written_file() });
        session.put(&WRITER, Workload { memory: Some(memory), ..Workload::new(Role::Neighbour, writes) })?;
        let (mut seconds, mut written) = (0.0, Bytes(0));
        while written < memory.scaled(0.5)
            && (seconds < patience || written < EXT4_EXTENT)
            && seconds < LONGEST_WAIT.0
        {
            written = written + Bytes(session.tick()?.groups[Group::SYSTEM].io("wbytes"));
            seconds += 1.0;
        }
        Ok(seconds as usize)
    }
}
