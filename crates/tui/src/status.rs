//! What the events so far add up to.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use isobench_model::event::{Event, ProbeFigures};
use isobench_model::sample::{Group, Sample};
use isobench_model::search::{self, Outcome};
use isobench_model::spec::Kind;
use isobench_model::units::{Bytes, Seconds};

/// An overdue estimate stays at this rather than claim that the end has come.
const MIN_TIME_LEFT: Duration = Duration::from_secs(10);
/// This is more readings than a wide terminal shows.
const KEPT_READINGS: usize = 400;
const KEPT_LINES: usize = 12;

/// One second, as far as it is shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShownSecond {
    /// The request rate, if there is a service.
    pub rps: Option<f64>,
    pub target_rps: Option<f64>,
    /// The p95, if any request completed.
    pub latency: Option<Seconds>,
    pub service_memory: Bytes,
    pub service_swap: Bytes,
    pub has_hog: bool,
    pub hog_memory: Bytes,
    pub hog_swap: Bytes,
    pub read_bps: f64,
    pub write_bps: f64,
    /// The vrate, while iocost is on.
    pub vrate: Option<f64>,
}

pub struct Status {
    pub title: String,
    pub job: String,
    pub step: String,
    /// What the commentary of `demo` has to say now.
    pub guide: String,
    pub latency_target: Seconds,
    /// `readings`, `lines` and `probes` have the oldest first.
    pub readings: VecDeque<ShownSecond>,
    pub lines: VecDeque<String>,
    pub probes: Vec<ProbeFigures>,
    pub is_search: bool,
    /// The vrate, outcome and isolation of each trial of a search.
    pub trials: Vec<(f64, Outcome, Option<f64>)>,
    /// Whether a sweep has begun, and so has a curve to fill in.
    pub has_sweep: bool,
    /// Each second's request rate beside the latest hog with iocost off, and the latest with it on.
    pub beside_hog: [Vec<f64>; 2],
    /// The revision changes whenever there is something new to show.
    pub revision: u64,
    target_rps: Option<f64>,
    start: Instant,
    /// The time from the start to the expected end.
    expected_end: Duration,
}

impl Status {
    pub fn new() -> Self {
        Self {
            title: String::new(),
            job: String::new(),
            step: "starting".to_owned(),
            guide: String::new(),
            latency_target: Seconds(0.0),
            readings: VecDeque::new(),
            lines: VecDeque::new(),
            probes: Vec::new(),
            is_search: false,
            trials: Vec::new(),
            has_sweep: false,
            beside_hog: Default::default(),
            revision: 0,
            target_rps: None,
            start: Instant::now(),
            expected_end: Duration::ZERO,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn left(&self) -> Duration {
        self.expected_end.saturating_sub(self.elapsed()).max(MIN_TIME_LEFT)
    }

    pub fn remember(&mut self, line: &str) {
        push(&mut self.lines, line.to_owned(), KEPT_LINES);
    }

    pub fn see(&mut self, event: Event<'_>) {
        self.revision += 1;
        match event {
            Event::JobStarted { spec, number, count } => {
                self.job = format!("job {number}/{count}, {}", spec.label());
                if spec.kind == Kind::IocostQos {
                    (self.has_sweep, self.probes, self.trials) = (true, Vec::new(), Vec::new());
                    self.is_search = spec.id.as_deref() == Some(search::JOB_ID);
                }
            }
            Event::Step(step) => self.step = step.to_string(),
            Event::TimeLeft(time) => self.expected_end = self.elapsed().saturating_add(time.duration()),
            Event::Target { rps, latency } => (self.target_rps, self.latency_target) = (rps, latency),
            Event::Probe(figures) => self.probes.push(figures),
            Event::ScaleTrial(trial) => {
                self.trials.extend(trial.vrate.map(|vrate| (vrate, trial.outcome, trial.isol)))
            }
            Event::Sample(sample) => self.read(sample),
            Event::JobFinished(_) | Event::Notice(_) | Event::Warning(_) | Event::Trial(_) => {}
        }
    }

    fn read(&mut self, sample: &Sample) {
        let (service, rate) =
            (sample.service.as_ref(), |key| sample.per_second(sample.groups[Group::ROOT].io(key) as f64));
        let ended = sample.requests.as_ref().map(|requests| &requests.ended);
        let rps =
            service.map(|_| sample.rps()).or(ended.map(|ended| sample.per_second(ended.count() as f64)));
        let reading = ShownSecond {
            rps,
            target_rps: rps.and(self.target_rps),
            latency: service
                .and_then(|service| service.p95())
                .or_else(|| Some(ended?.percentile(95.0)?.seconds())),
            service_memory: sample.groups[Group::WORKLOAD].memory,
            service_swap: sample.groups[Group::WORKLOAD].swap,
            has_hog: sample.hog.is_some(),
            hog_memory: sample.groups[Group::SYSTEM].memory,
            hog_swap: sample.groups[Group::SYSTEM].swap,
            read_bps: rate("rbytes"),
            write_bps: rate("wbytes"),
            vrate: sample.vrate,
        };
        if reading.has_hog {
            let rates = &mut self.beside_hog[usize::from(reading.vrate.is_some())];
            if !self.readings.back().is_some_and(|last| last.has_hog) {
                rates.clear();
            }
            rates.push(sample.rps());
        }
        push(&mut self.readings, reading, KEPT_READINGS);
    }
}

fn push<T>(queue: &mut VecDeque<T>, item: T, kept: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(kept));
}

pub fn clock(time: Duration) -> String {
    format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}
