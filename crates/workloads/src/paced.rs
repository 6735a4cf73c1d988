//! The open-loop loads: the built-in services, and the probes of a user's own.

use std::convert::Infallible;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use isobench_model::iocost::Model;
use isobench_model::load::Request;
use isobench_model::units::{Bytes, Seconds};
use rand::{Rng, RngExt};
use rustix::time::{ClockId, clock_gettime};

use crate::WorkloadError;
use crate::command::{Launcher, Output};
use crate::direct_file::{Block, DirectFile};
use crate::iogen::buffers::fresh_rng;
use crate::mapping::{Mapping, pages_in};
use crate::schedule::{Schedule, THREADS};
use crate::shared::Shared;
use crate::threads::until_failure;

const LOG_SIZE: Bytes = Bytes::mib(4);
const HTTP_TIMEOUT_SECONDS: u64 = 30;

enum Server {
    Database { data: DirectFile, heap: Mapping, pages: u32, queries: AtomicU64, log: Log },
    Log(Log),
    Compute(Seconds),
    Probe(Launcher, String),
    Http(minreq::Request, Output),
}

struct Log {
    file: DirectFile,
    end: AtomicU64,
}

impl Log {
    fn create(dir: &Path) -> Result<Self, WorkloadError> {
        Ok(Self { file: DirectFile::create(&dir.join("log"), LOG_SIZE)?, end: AtomicU64::new(0) })
    }

    fn commit(&self, record: &mut Block) -> Result<(), WorkloadError> {
        self.file.commit(self.end.fetch_add(1, Relaxed), record)
    }
}

impl Server {
    fn create(request: Request, dir: &Path) -> Result<Self, WorkloadError> {
        Ok(match request {
            Request::Query { file_size, heap, pages } => {
                let (data, log) = (DirectFile::create(&dir.join("data"), file_size)?, Log::create(dir)?);
                let (heap, mut rng) = (Mapping::reserve(pages_in(heap))?, fresh_rng());
                (0..heap.pages()).for_each(|page| heap.fill(page, &mut rng));
                Self::Database { data, heap, pages, queries: AtomicU64::new(0), log }
            }
            Request::Commit => Self::Log(Log::create(dir)?),
            Request::Compute(time) => Self::Compute(time),
            Request::Probe { shell, script } => {
                let output = Output::to_log(&shell.log)?;
                Self::Probe(Launcher::new(shell, dir, output)?, script)
            }
            Request::Http { address, body, log } => {
                let request = match body {
                    Some(body) => minreq::post(address).with_body(body),
                    None => minreq::get(address),
                };
                let request = request.with_timeout(HTTP_TIMEOUT_SECONDS).with_follow_redirects(false);
                Self::Http(request.with_header("Connection", "close"), Output::to_log(&log)?)
            }
        })
    }

    /// Returns whether the request succeeded. A failure of isobench's own files is an error instead.
    fn serve(&self, [page, record]: &mut [Block; 2], rng: &mut impl Rng) -> Result<bool, WorkloadError> {
        match self {
            Self::Database { data, heap, pages, queries, log } => {
                for _ in 0..*pages {
                    heap.page(rng.random_range(0..heap.pages()))[0].fetch_add(1, Relaxed);
                }
                data.read(rng.next_u64(), page)?;
                let commits = queries.fetch_add(1, Relaxed) % Request::QUERIES_PER_COMMIT == 0;
                commits.then(|| log.commit(record)).transpose().map(|_| true)
            }
            Self::Log(log) => log.commit(record).map(|()| true),
            Self::Compute(time) => {
                let end = thread_time().0 + time.0;
                while thread_time().0 < end {
                    std::hint::black_box(page.fresh_bytes());
                }
                Ok(true)
            }
            Self::Probe(launcher, script) => launcher.succeeds(script),
            Self::Http(request, output) => {
                let failure = match request.clone().send() {
                    Ok(response) if response.status_code < 400 => return Ok(true),
                    Ok(response) => format!("{} {}\n", response.status_code, response.reason_phrase),
                    Err(error) => format!("{error}\n"),
                };
                let _ = (&output.input).write_all(failure.as_bytes());
                Ok(false)
            }
        }
    }
}

fn thread_time() -> Seconds {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Seconds(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

pub fn run(request: Request, dir: &Path, schedule: Shared<Schedule>) -> Result<Infallible, WorkloadError> {
    // The usual slack of 50 µs is as long as a fast disk's read.
    let _ = rustix::thread::set_current_timer_slack(Some(NonZeroU64::MIN));
    let (server, turn) = (Server::create(request, dir)?, Mutex::new(()));
    schedule.mark_ready();
    until_failure(THREADS, move |thread| {
        let (mut blocks, mut rng) =
            ([Block::new(Request::QUERY_PAGE)?, Block::new(Model::PAGE)?], fresh_rng());
        loop {
            let my_turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
            schedule.take(thread, &mut rng);
            drop(my_turn);
            schedule.finish(thread, server.serve(&mut blocks, &mut rng)?);
        }
    })
}
