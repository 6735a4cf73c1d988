//! One round holds a footprint until the request rate is known.

use std::collections::VecDeque;

use isobench_analysis::stats::mean;
use isobench_model::event::Step;
use isobench_model::kernel_stats::StatFile;
use isobench_model::profile::RoundTime;
use isobench_model::sample::Group;
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::units::{Bytes, Span};

use super::convergence::{Convergence, Motion, Recent};
use super::settled;
use crate::Retryable;
use crate::error::ExperimentError;
use crate::session::Session;

/// A footprint is supportable at this share of the full rate.
pub(super) const SUPPORTED_RATE: f64 = 0.925;

/// What one round at one footprint showed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizing {
    pub footprint: Bytes,
    /// The request rate, as a share of the full rate.
    pub rate: f64,
    pub usage: Bytes,
    pub period: Span,
}

impl Sizing {
    /// The error where this is the smallest footprint, and it failed too.
    pub fn unsupportable(&self, session: &Session) -> ExperimentError {
        let seconds = || session.recorder.samples().iter().filter(|sample| self.period.contains(sample.at));
        let groups = || seconds().map(|sample| &sample.groups[Group::WORKLOAD]);
        let for_disk: u64 = groups().filter_map(|cgroup| Some(cgroup.io_pressure?.0.0)).sum();
        let waited_for_disk = for_disk > groups().filter_map(|cgroup| Some(cgroup.cpu_pressure?.0)).sum();
        Retryable::Unsupportable { rate: self.rate, footprint: self.footprint, waited_for_disk }.into()
    }
}

const SURE_PASS: f64 = 0.95;
const SURE_FAIL: f64 = 0.5;
/// The share of the service's memory that may be on its way to swap once a burst is over.
const CALM_WRITEBACK: f64 = 0.02;

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub time: RoundTime,
    /// The round passes above this share of the full rate.
    pub pass_above: f64,
    /// Whether a high and rising rate ends the round at once.
    pub early_pass: bool,
}

pub(super) struct Rounds<'s, 'a> {
    pub session: &'s mut Session<'a>,
    pub config: ServiceConfig,
    /// The most memory that any round so far has used.
    pub peak_usage: Bytes,
    convergence: Convergence,
    started: bool,
}

impl<'s, 'a> Rounds<'s, 'a> {
    pub fn new(session: &'s mut Session<'a>, config: ServiceConfig) -> Self {
        let convergence = Convergence::new(session.profile().sizing.window_seconds);
        Self { session, config, peak_usage: Bytes(0), convergence, started: false }
    }

    /// `time`, or `factor` times that on a rotational disk.
    pub fn slowed(&self, time: RoundTime, factor: u32) -> RoundTime {
        time.times(if self.session.rig.machine().rotational { factor } else { 1 })
    }

    pub fn at_full_rate(&mut self, footprint: Bytes, rules: Rules) -> Result<Sizing, ExperimentError> {
        let sizing = self.hold(ServiceLoad { footprint, rps: Some(self.config.rps_max.into()) }, rules)?;
        let finding = format!("{:.1}% of the rate, using {}", 100.0 * sizing.rate, sizing.usage);
        self.session.conclude_trial(sizing.period.0, footprint, sizing.rate > rules.pass_above, finding);
        Ok(sizing)
    }

    /// Resizing sets off a burst of swap-outs, which makes the service cut its concurrency. It would
    /// take longer to recover than a short round lasts, so it gets a fresh start after the burst.
    fn outlast_resizing(&mut self, load: ServiceLoad, cold_start: bool) -> Result<(), ExperimentError> {
        let target = self.config.latency_target;
        // A service that has just started has its whole heap to swap out.
        let windows = if cold_start { 5 } else { 1 };
        for waited in 0..windows * self.session.profile().sizing.window_seconds {
            let sample = self.session.tick_alive()?;
            let writing = StatFile::Memory
                .pick(&sample.groups[Group::WORKLOAD].memory_stat, "file_writeback")
                .unwrap_or(0);
            let drained = Bytes(writing) <= sample.groups[Group::WORKLOAD].memory.scaled(CALM_WRITEBACK);
            if drained && sample.request_p95(target) <= target && waited > 0 {
                break;
            }
        }
        self.session.set_load(self.config, load)
    }

    pub fn hold(&mut self, load: ServiceLoad, rules: Rules) -> Result<Sizing, ExperimentError> {
        let cold_start = !self.session.rig.is_serving(self.config);
        if std::mem::replace(&mut self.started, true) {
            self.session.set_load(self.config, load)?;
        } else {
            self.session.start_service(self.config, load)?;
        }
        self.session.recorder.step(load.rps.map_or(Step::Calibrating, |_| Step::Sizing(load.footprint)));
        if self.config.warm && load.rps.is_some() {
            self.outlast_resizing(load, cold_start)?;
        }
        let profile = self.session.profile().sizing;
        let may_fail_early = load.rps.is_some() && !self.session.rig.machine().rotational;
        let start = self.session.now();
        let mut usages = Recent::new(profile.usage_seconds);
        let mut rates = Recent::new(profile.window_seconds);
        let mut qualified = VecDeque::new();
        let least = self.session.profile().search.round_seconds
            * if self.session.rig.machine().rotational { 2 } else { 1 };
        let mut latest = Recent::new(least);

        let rate = loop {
            let sample = self.session.tick_alive()?;
            let age = self.session.now().seconds_since(start);
            let rate = sample.rps() / f64::from(self.config.rps_max);
            let recent_rate = mean(rates.push(rate));
            latest.push(rate);
            let motion = self.convergence.push(sample.rps());
            usages.push(sample.groups[Group::WORKLOAD].memory.as_f64());
            qualified.retain(|(at, _)| sample.at.seconds_since(*at) < profile.window_seconds.into());
            if motion == Motion::Steady && age >= rules.time.min_seconds.into() {
                // The fitted line's level, which one lucky second cannot lift over the threshold.
                qualified.push_back((sample.at, recent_rate));
            }
            let qualified_rate = || mean(&qualified.iter().map(|(_, rate)| *rate).collect::<Vec<_>>());

            if qualified.len() >= profile.converged_seconds as usize {
                break qualified_rate();
            }
            if self.session.takes_shortcuts()
                && latest.is_full()
                && let Some(rate) =
                    settled::rate(latest.values(), rules.pass_above, age >= 2 * u64::from(least))
            {
                break rate;
            }
            let passed = rules.early_pass
                && motion == Motion::Rising
                && rate > SURE_PASS
                && age >= profile.window_seconds.into();
            let failed = may_fail_early
                && motion != Motion::Rising
                && recent_rate < SURE_FAIL
                && age >= profile.search.min_seconds.into();
            if passed {
                break rate;
            }
            if failed || age >= rules.time.max_seconds.into() {
                break if failed || qualified.is_empty() { recent_rate } else { qualified_rate() };
            }
        };
        let usage = Bytes::from_f64(usages.values().iter().copied().fold(0.0, f64::max));
        self.peak_usage = self.peak_usage.max(usage);
        Ok(Sizing { footprint: load.footprint, rate, usage, period: Span(start, self.session.now()) })
    }
}
