//! `protection`: how much of its rate the service keeps beside a memory hog.

mod hog_run;
mod scaled;
mod scenario;
mod sequential_test;
mod setting;
mod settle;
mod trial;
mod tune;

use isobench_model::iocost::Model;
use isobench_model::records::{HogRecord, ProtectionRecord, ScenarioRecord};
use isobench_model::scenario::Setup;
use isobench_model::service::ServiceConfig;
use isobench_model::units::{Bytes, Span};

use self::hog_run::Until;
pub(crate) use self::scaled::{Trials, larger, smaller};
pub use self::scenario::{DEFAULT_SPEED, FootprintSearch, Goal, HogScenario};
pub(crate) use self::sequential_test::StopRule;
use crate::error::ExperimentError;
use crate::protection::setting::HogSetting;
use crate::session::Session;
use crate::{Precondition, memory};

/// The service to protect, and the disk that it runs on.
#[derive(Clone, Copy)]
pub struct Subject {
    pub config: ServiceConfig,
    pub footprint: Bytes,
    pub model: Model,
}

pub fn measure(
    session: &mut Session,
    setup: Setup,
    subject: Subject,
    scenarios: &[HogScenario],
) -> Result<ProtectionRecord, ExperimentError> {
    let recorded = session.record(|session| {
        memory::prepare_for_hog(session, setup)?;
        scenarios.iter().map(|scenario| run_scenario(session, subject, scenario)).collect()
    })?;
    Ok(ProtectionRecord { scenarios: recorded.value, extension: Some(recorded.extension) })
}

fn run_scenario(
    session: &mut Session,
    subject: Subject,
    scenario: &HogScenario,
) -> Result<ScenarioRecord, ExperimentError> {
    let mut setting = HogSetting {
        config: subject.config,
        rps: scenario.load * f64::from(subject.config.rps_max),
        hog_rate: Bytes(subject.model.wbps).scaled(scenario.speed),
    };
    Ok(match &scenario.goal {
        Goal::Measure { loops } => {
            let loops = loops.unwrap_or(session.profile().protection.loops);
            ScenarioRecord::MemHog(mem_hog(session, setting, subject.footprint, loops)?)
        }
        Goal::Tune(tuning) => {
            let total = session.rig.machine().report.total_memory + session.rig.machine().report.total_swap;
            if tuning.size_max > setting.config.max_footprint.max(total) {
                return Err(Precondition::FootprintTooLarge(total).into());
            }
            setting.config.max_footprint = setting.config.max_footprint.max(tuning.size_max);
            ScenarioRecord::MemHogTune(tune::search(session, setting, tuning)?)
        }
    })
}

fn mem_hog(
    session: &mut Session,
    setting: HogSetting,
    footprint: Bytes,
    loops: u32,
) -> Result<HogRecord, ExperimentError> {
    let profile = session.profile().protection;
    let start = session.now();
    let mut base_period = Span::default();
    let mut runs = Vec::new();
    for number in 0..loops {
        if let Some(unsettled) = settle::settle(session, setting, footprint, profile.settle_timeout_seconds)?
        {
            return Err(unsettled.cause.into());
        }
        if number == 0 {
            base_period = settle::hold_baseline(session)?;
        }
        runs.push(hog_run::run(session, setting, Until::Elapsed(profile.hog_seconds))?);
    }
    Ok(HogRecord { period: Span(start, session.now()), base_period, base_rps: setting.rps, runs })
}
