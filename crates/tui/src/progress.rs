//! Shows the event stream: as a dashboard on a terminal, and as plain lines anywhere.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use isobench_experiments::Observer;
use isobench_model::event::Event;
use isobench_model::sample::{Group, Sample};
use isobench_model::units::Bytes;
use isobench_report::wrap;

use crate::commentary::Commentary;
use crate::dashboard::Dashboard;
use crate::status::{Status, clock};

/// Without a dashboard, a line says at least this often that work goes on.
const PLAIN_INTERVAL: Duration = Duration::from_secs(30);
/// How soon a dashboard follows a resize.
const TICK: Duration = Duration::from_millis(100);
const GUIDE_WIDTH: usize = 76;

/// How much the user wants to see.
#[derive(Clone, Copy, Debug)]
pub struct Console {
    pub verbosity: u8,
    /// Whether to print plain lines even on a terminal.
    pub is_plain: bool,
}

struct Shared {
    status: Status,
    dashboard: Option<Dashboard>,
}

/// Prints lines without tearing the dashboard.
#[derive(Clone)]
pub struct Logger(Arc<Mutex<Shared>>);

impl Logger {
    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn line(&self, text: &str) {
        let shared = &mut *self.lock();
        let line = format!("[{:>5}] {text}", clock(shared.status.elapsed()));
        shared.status.remember(&line);
        shared.log(&line);
    }
}

impl Shared {
    /// Lines are logged at once, so that the terminal's own screen has the whole log however the run ends.
    fn log(&mut self, text: &str) {
        self.behind(|| crate::log::log(text));
    }

    fn behind(&mut self, action: impl FnOnce()) {
        match &mut self.dashboard {
            Some(dashboard) => dashboard.behind(&self.status, action),
            None => action(),
        }
    }
}

pub struct Progress {
    logger: Logger,
    painter: Option<JoinHandle<()>>,
    commentary: Option<Commentary>,
    verbosity: u8,
    last_plain_line: Instant,
}

impl Progress {
    pub fn plain(console: Console) -> Self {
        let logger = Logger(Arc::new(Mutex::new(Shared { status: Status::new(), dashboard: None })));
        Self {
            logger,
            painter: None,
            commentary: None,
            verbosity: console.verbosity,
            last_plain_line: Instant::now(),
        }
    }

    /// The progress of a command that has something to measure.
    pub fn for_run(console: Console, title: String, has_commentary: bool) -> Self {
        let mut progress = Self::plain(console);
        progress.commentary = has_commentary.then(Commentary::default);
        let mut shared = progress.logger.lock();
        shared.status.title = title;
        shared.dashboard = if console.is_plain { None } else { Dashboard::open() };
        if shared.dashboard.is_some() {
            let (logger, for_signals) = (progress.logger(), progress.logger());
            let guarded =
                isobench_linux::signals::guard_terminal(move |action| for_signals.lock().behind(action));
            progress.painter =
                guarded.and_then(|()| thread::Builder::new().spawn(move || keep_painting(&logger))).ok();
            shared.dashboard.take_if(|_| progress.painter.is_none());
        }
        drop(shared);
        progress
    }

    pub fn logger(&self) -> Logger {
        self.logger.clone()
    }

    fn detail(&self, verbosity: u8, text: &str) {
        if self.verbosity >= verbosity {
            self.logger.line(text);
        }
    }

    fn show_life(&mut self, sample: &Sample) {
        let shared = self.logger.lock();
        let is_seen = shared.dashboard.as_ref().is_some_and(Dashboard::is_showing);
        if is_seen || self.last_plain_line.elapsed() < PLAIN_INTERVAL {
            return;
        }
        let rate =
            sample.service.as_ref().map(|_| format!(", {:.0} requests/s", sample.rps())).unwrap_or_default();
        let line = format!("{}{rate}; about {} left", shared.status.step, clock(shared.status.left()));
        drop(shared);
        self.logger.line(&line);
        self.last_plain_line = Instant::now();
    }
}

/// Returns when the dashboard is taken away.
fn keep_painting(logger: &Logger) {
    loop {
        match &mut *logger.lock() {
            Shared { status, dashboard: Some(dashboard) } => dashboard.tick(status),
            _ => return,
        }
        thread::park_timeout(TICK);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.logger.lock().dashboard = None;
        if let Some(painter) = self.painter.take() {
            painter.thread().unpark();
            let _ = painter.join();
        }
    }
}

fn describe(sample: &Sample) -> String {
    let rate = |key| Bytes::from_f64(sample.per_second(sample.groups[Group::ROOT].io(key) as f64));
    let (in_flight, p95) =
        sample.service.as_ref().map_or((0, None), |service| (service.in_flight, service.p95()));
    format!(
        "    rps={:<4.0} p95={:<5} in-flight={in_flight:<3} service={:<5} hog={:<5} read={:<5} write={:<5} ios={}+{} vrate={:.0} cpu={:.0}%",
        sample.rps(),
        p95.unwrap_or_default(),
        sample.groups[Group::WORKLOAD].memory,
        sample.groups[Group::SYSTEM].memory,
        rate("rbytes"),
        rate("wbytes"),
        sample.disk_ios.0,
        sample.disk_ios.1,
        sample.vrate.unwrap_or(0.0),
        100.0 * sample.per_second(sample.groups[Group::ROOT].cpu.seconds().0),
    )
}

impl Observer for Progress {
    fn event(&mut self, event: Event<'_>) {
        self.logger.lock().status.see(event);
        match event {
            Event::Notice(notice) => self.logger.line(&notice.to_string()),
            Event::Warning(warning) => self.logger.line(&format!("warning: {}", warning.text)),
            Event::JobStarted { spec, number, count } => {
                self.logger.line(&format!("job {number}/{count}: {}", spec.to_string().escape_debug()))
            }
            Event::Step(step) => self.detail(1, &step.to_string()),
            Event::Trial(trial) => {
                let verdict = if trial.passed { "passed" } else { "failed" };
                self.detail(1, &format!("  {} {verdict}: {}", trial.footprint, trial.finding));
            }
            Event::Sample(sample) => {
                self.detail(2, &describe(sample));
                self.show_life(sample);
            }
            Event::JobFinished(_)
            | Event::TimeLeft(_)
            | Event::Target { .. }
            | Event::Probe(_)
            | Event::ScaleTrial(_) => {}
        }
        if let Some(guide) = self.commentary.as_mut().and_then(|commentary| commentary.comment_on(event)) {
            let mut shared = self.logger.lock();
            let paragraph = format!("\n  {}\n", wrap(&guide, GUIDE_WIDTH).join("\n  "));
            shared.status.guide = guide;
            shared.log(&paragraph);
        }
    }
}
