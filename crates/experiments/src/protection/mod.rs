//! `protection`: how much of its rate the service keeps beside a memory hog.

mod hog_run;
mod scaled;
mod scenario;
mod settle;
mod tally;
mod trial;
mod tune;

use isobench_model::iocost::Model;
use isobench_model::records::{HogRecord, ProtectionRecord, ScenarioRecord};
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::units::{Bytes, Span};

use self::hog_run::Until;
pub(crate) use self::scaled::{Trials, smaller};
pub(crate) use self::scenario::{Goal, Scenario, Tuning, read_criterion};
pub(crate) use self::tally::Patience;
use crate::error::BenchError;
use crate::memory;
use crate::session::Session;

/// The service to protect, and the disk that it runs on.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    pub config: ServiceConfig,
    pub footprint: Bytes,
    pub model: Model,
}

/// One scenario's settings, resolved for a subject.
#[derive(Clone, Copy)]
pub(crate) struct Stage {
    config: ServiceConfig,
    rps: f64,
    hog_rate: Bytes,
}

impl Stage {
    pub fn at_full_load(config: ServiceConfig, model: &Model) -> Self {
        Self {
            config,
            rps: config.rps_max.into(),
            hog_rate: Bytes(model.wbps).scaled(scenario::DEFAULT_SPEED),
        }
    }

    pub fn load(&self, footprint: Bytes) -> ServiceLoad {
        ServiceLoad { footprint, rps: Some(self.rps) }
    }
}

pub(crate) fn measure(
    session: &mut Session,
    subject: Subject,
    scenarios: &[Scenario],
) -> Result<ProtectionRecord, BenchError> {
    let recorded = session.record(|session| {
        memory::prepare_for_hog(session)?;
        scenarios.iter().map(|scenario| run_scenario(session, subject, scenario)).collect()
    })?;
    Ok(ProtectionRecord { scenarios: recorded.value, isobench: Some(recorded.annex) })
}

fn run_scenario(
    session: &mut Session,
    subject: Subject,
    scenario: &Scenario,
) -> Result<ScenarioRecord, BenchError> {
    let mut stage = Stage {
        config: subject.config,
        rps: scenario.load * f64::from(subject.config.rps_max),
        hog_rate: Bytes(subject.model.wbps).scaled(scenario.speed),
    };
    Ok(match &scenario.goal {
        Goal::Measure { loops } => {
            let loops = loops.unwrap_or(session.profile().protection.loops);
            ScenarioRecord::MemHog(mem_hog(session, stage, subject.footprint, loops)?)
        }
        Goal::Tune(tuning) => {
            let total = session.machine.report.total_memory + session.machine.report.total_swap;
            if tuning.size_max > stage.config.max_footprint.max(total) {
                return Err(BenchError::Unmet(format!(
                    "size-max is more than memory and swap together ({total}); lower it"
                )));
            }
            stage.config.max_footprint = stage.config.max_footprint.max(tuning.size_max);
            ScenarioRecord::MemHogTune(tune::search(session, stage, tuning)?)
        }
    })
}

fn mem_hog(
    session: &mut Session,
    stage: Stage,
    footprint: Bytes,
    loops: u32,
) -> Result<HogRecord, BenchError> {
    let profile = session.profile().protection;
    let start = session.now();
    let mut base_period = Span::default();
    let mut runs = Vec::new();
    for number in 0..loops {
        if let Some(unsettled) = settle::settle(session, stage, footprint, profile.settle_timeout_seconds)? {
            return Err(BenchError::Spoiled(unsettled.finding));
        }
        if number == 0 {
            base_period = settle::hold_baseline(session)?;
        }
        runs.push(hog_run::run(session, stage, Until::Elapsed(profile.hog_seconds))?);
    }
    Ok(HogRecord { period: Span(start, session.now()), base_period, base_rps: stage.rps, runs })
}
