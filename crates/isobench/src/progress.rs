//! Shows the event stream: a progress bar on a terminal, and plain lines elsewhere.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use isobench_results::event::Event;
use isobench_results::sample::Sample;
use isobench_results::units::Bytes;

use crate::output;

const BAR_LENGTH: u64 = 1000;
/// Without a bar, a line says at least this often that work goes on.
const PLAIN_INTERVAL: Duration = Duration::from_secs(30);
/// An overdue estimate stays at this rather than claim that the end has come.
const MIN_TIME_LEFT: Duration = Duration::from_secs(10);

/// Prints lines without tearing the bar.
#[derive(Clone)]
pub struct Logger {
    bar: ProgressBar,
    start: Instant,
}

impl Logger {
    pub fn line(&self, text: &str) {
        self.bar.suspend(|| output::log(&format!("[{:>5}] {text}", clock(self.start.elapsed()))));
    }
}

pub struct Progress {
    logger: Logger,
    verbosity: u8,
    /// From the start.
    expected_end: Duration,
    step: String,
    last_plain_line: Instant,
}

impl Progress {
    pub fn new(verbosity: u8) -> Self {
        let bar = ProgressBar::new(BAR_LENGTH);
        if let Ok(style) = ProgressStyle::with_template("{bar:30} {percent:>3}%  {prefix}\n{wide_msg}") {
            bar.set_style(style.progress_chars("=> "));
        }
        let start = Instant::now();
        Self {
            logger: Logger { bar, start },
            verbosity,
            expected_end: Duration::ZERO,
            step: String::new(),
            last_plain_line: start,
        }
    }

    pub fn logger(&self) -> Logger {
        self.logger.clone()
    }

    pub fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Notice(text) => self.logger.line(text),
            Event::Warning(warning) => self.logger.line(&format!("warning: {}", warning.text)),
            Event::JobStarted { spec, number, count } => {
                self.logger.line(&format!("job {number}/{count}: {}", spec.to_string().escape_debug()))
            }
            Event::Step(text) => {
                self.step = text.to_owned();
                self.detail(1, text);
                self.redraw(None);
            }
            Event::Trial(trial) => {
                let verdict = if trial.passed { "passed" } else { "failed" };
                self.detail(1, &format!("  {} {verdict}: {}", trial.footprint, trial.finding));
            }
            Event::TimeLeft(time) => {
                self.expected_end = self.logger.start.elapsed() + time.duration();
                self.redraw(None);
            }
            Event::Sample(sample) => {
                self.detail(2, &describe(sample));
                self.redraw(Some(sample));
            }
        }
    }

    fn detail(&self, verbosity: u8, text: &str) {
        if self.verbosity >= verbosity {
            self.logger.line(text);
        }
    }

    fn redraw(&mut self, sample: Option<&Sample>) {
        let Logger { bar, start } = &self.logger;
        let elapsed = start.elapsed();
        let left = self.expected_end.saturating_sub(elapsed).max(MIN_TIME_LEFT);
        let rate = sample
            .filter(|sample| sample.service.is_some())
            .map(|sample| format!(", {:.0} requests/s", sample.rps()));
        let status = format!("{}{}", self.step, rate.unwrap_or_default());
        bar.set_position((BAR_LENGTH as f64 * elapsed.div_duration_f64(elapsed + left)) as u64);
        bar.set_prefix(format!("{} gone, about {} left", clock(elapsed), clock(left)));
        if bar.is_hidden() && self.last_plain_line.elapsed() >= PLAIN_INTERVAL {
            self.logger.line(&format!("{status}; about {} left", clock(left)));
            self.last_plain_line = Instant::now();
        }
        bar.set_message(status);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.logger.bar.finish_and_clear();
    }
}

fn clock(time: Duration) -> String {
    format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}

fn describe(sample: &Sample) -> String {
    let rate = |key| Bytes::from_f64(sample.per_second(sample.root.io(key) as f64));
    let (in_flight, p95) =
        sample.service.as_ref().map_or((0, None), |service| (service.in_flight, service.p95()));
    format!(
        "    rps={:<4.0} p95={:<5} in-flight={in_flight:<3} service={:<5} hog={:<5} read={:<5} write={:<5} ios={}+{} vrate={:.0} cpu={:.0}%",
        sample.rps(),
        p95.unwrap_or_default(),
        sample.workload.memory,
        sample.system.memory,
        rate("rbytes"),
        rate("wbytes"),
        sample.disk_ios.0,
        sample.disk_ios.1,
        sample.vrate,
        100.0 * sample.per_second(sample.root.cpu.seconds().0),
    )
}
