//! Where the service's latency comes from.

use std::fs;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use isobench_model::load::{Account, Request, Requests, Shell};
use isobench_model::request_latency::Latencies;
use isobench_model::units::Micros;
use isobench_telemetry::stall_clock::StallClock;
use isobench_workloads::command::LinePattern;
use isobench_workloads::schedule::Schedule;
use isobench_workloads::shared::Shared;
use isobench_workloads::{LatencyWindow, paced};

use crate::log::Log;

pub enum Source {
    /// These two have their requests a second.
    Probe(String, Account, f64),
    Http(String, f64),
    /// A file, and the pattern that finds a latency in its lines.
    Log(PathBuf, String),
    /// The time in each second for which any thread of the service is blocked.
    Stalls,
}

enum Meter {
    Paced {
        schedule: Shared<Schedule>,
        window: LatencyWindow,
        rate: f64,
        thread: Option<JoinHandle<String>>,
        folder: tempfile::TempDir,
    },
    Log(Log),
    Stalls(Option<(StallClock, Instant)>),
}

pub struct Gauge {
    meter: Meter,
    /// The requests of each turn. Those that wait are the ones at its last reading.
    turns: Vec<Requests>,
    is_open: bool,
}

impl Gauge {
    pub fn new(source: Source) -> Result<Self> {
        let paced = |rate, request: &dyn Fn(PathBuf) -> Request| {
            // The disk that is tried must not hold up the probe's own output.
            let folder = tempfile::tempdir_in("/run").context("cannot make a folder in /run")?;
            let ((schedule, file), request) =
                (Shared::<Schedule>::create()?, request(folder.path().join("log")));
            let (theirs, home) = (Shared::attach(file)?, folder.path().join("home"));
            let thread = thread::spawn(move || {
                paced::run(request, &home, theirs)
                    .map_or_else(|error| error.to_string(), |never| match never {})
            });
            anyhow::Ok(Meter::Paced {
                schedule,
                window: LatencyWindow::default(),
                rate,
                thread: Some(thread),
                folder,
            })
        };
        let meter = match source {
            Source::Probe(script, account, rate) => paced(rate, &|log| {
                let (folder, account) = (std::env::current_dir().ok(), account.clone());
                Request::Probe {
                    shell: Shell { account, folder, is_folder_optional: true, log, ..Shell::default() },
                    script: script.clone(),
                }
            })?,
            Source::Http(address, rate) => {
                paced(rate, &|log| Request::Http { address: address.clone(), body: None, log })?
            }
            Source::Log(path, pattern) => {
                let log = Log::open(&path, LinePattern::new(&pattern).map_err(|cause| anyhow!(cause))?);
                Meter::Log(log.with_context(|| {
                    format!(
                        "cannot follow {}; name the file that the service or its client logs to",
                        path.display()
                    )
                })?)
            }
            Source::Stalls => Meter::Stalls(None),
        };
        Ok(Self { meter, turns: Vec::new(), is_open: false })
    }

    pub(crate) fn counts_stalls(&self) -> bool {
        matches!(self.meter, Meter::Stalls(_))
    }

    /// Starts a turn, and returns its number. `cgroups` are the service's folders.
    pub(crate) fn open(&mut self, cgroups: Vec<PathBuf>) -> Result<usize> {
        match &mut self.meter {
            Meter::Paced { schedule, window, rate, .. } => {
                schedule.sample(window);
                schedule.begin(Some(*rate));
            }
            Meter::Log(log) => log.turns.push((Instant::now(), None, Latencies::default())),
            Meter::Stalls(clock) => *clock = Some((StallClock::start(cgroups)?, Instant::now())),
        }
        self.is_open = true;
        self.turns.push(Requests::default());
        Ok(self.turns.len() - 1)
    }

    /// A log is read between the turns too, since a slow request ends after its turn.
    pub(crate) fn read(&mut self) -> Result<()> {
        let turn = self.turns.last_mut().filter(|_| self.is_open);
        match (&mut self.meter, turn) {
            (Meter::Log(log), _) => log.read(Instant::now()).context("cannot read the log")?,
            (Meter::Paced { schedule, window, thread, .. }, Some(turn)) => {
                if let Some(ended) = thread.take_if(|thread| thread.is_finished()) {
                    bail!("the probe ended: {}", ended.join().unwrap_or_default());
                }
                let Requests { ended, failed, waiting } = schedule.sample(window);
                *turn = Requests {
                    ended: Latencies::sum([&turn.ended, &ended]),
                    failed: turn.failed + failed,
                    waiting,
                };
            }
            (Meter::Stalls(Some((clock, since))), Some(turn)) if since.elapsed().as_secs() > 0 => {
                let length = std::mem::replace(since, Instant::now()).elapsed().as_secs_f64();
                turn.ended.add(Micros((clock.take().0 as f64 / length) as u64), 1);
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn close(&mut self) {
        match &mut self.meter {
            Meter::Paced { schedule, .. } => schedule.begin(None),
            Meter::Log(log) => {
                log.turns.iter_mut().for_each(|(_, end, _)| _ = end.get_or_insert_with(Instant::now))
            }
            Meter::Stalls(clock) => *clock = None,
        }
        self.is_open = false;
    }

    pub(crate) fn requests(&self, turn: usize) -> Requests {
        match &self.meter {
            Meter::Log(log) => Requests { ended: log.turns[turn].2.clone(), ..Requests::default() },
            _ => self.turns[turn].clone(),
        }
    }

    /// Why a turn has no latency that counts.
    pub(crate) fn flaw(&self) -> String {
        match &self.meter {
            Meter::Paced { folder, .. } => {
                let log = fs::read(folder.path().join("log")).unwrap_or_default();
                let last = String::from_utf8_lossy(&log).lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {line}"));
                format!("most requests fail with nothing changed{}", last.unwrap_or_default())
            }
            _ => "the log got no line with a latency; see that it is written line by line, and that --lines fits it".to_owned(),
        }
    }
}
