//! Trials of one service beside the hog under given parameters, for the search and for `verify`.

use isobench_analysis::stats::mean;
use isobench_analysis::study::{Timeline, isolation_scores};
use isobench_model::control::IoControl;
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::percentile::Criterion;
use isobench_model::profile::Profile;
use isobench_model::records::StorageRecord;
use isobench_model::sample::{Group, Sample};
use isobench_model::scenario::Setup;
use isobench_model::search::ScaleTrial;
use isobench_model::units::{Bytes, Seconds, Span};

use super::setting::HogSetting;
use super::settle;
use super::trial::Prober;
use crate::error::ExperimentError;
use crate::memory;
use crate::protection::StopRule;
use crate::session::Session;
use crate::sizing::{self, ServiceProps};

/// A starved service goes on with this share of its footprint.
const SHRINK: f64 = 0.87;
/// The first hog pushes the service's cold pages out in one burst, so it says little of the disk.
const FEWEST_WEAR_TRIALS: u32 = 2;
const MOST_WEAR_TRIALS: u32 = 4;
/// A write rate under this share of the trial before is still falling.
const LEVEL: f64 = 0.8;

/// The footprint to try after this one has starved, if there is one.
pub(crate) fn smaller(profile: &Profile, footprint: Bytes) -> Option<Bytes> {
    let smallest = profile.memory.share.scaled(StorageRecord::SMALLEST_OF_SHARE);
    (footprint.scaled(SHRINK) >= smallest).then(|| footprint.scaled(SHRINK))
}

/// The footprint that would shrink to this one.
pub(crate) fn larger(footprint: Bytes) -> Bytes {
    footprint.scaled(SHRINK.recip())
}

pub(crate) struct Trials {
    setting: HogSetting,
    criterion: Criterion,
}

impl Trials {
    /// A service that never grows beyond `largest` prepares no more, which spares the swap.
    pub fn new(session: &Session, model: &Model, criterion: Criterion, largest: Option<Bytes>) -> Self {
        let params = ServiceProps::default().unsized_params(session.profile());
        let mut config = sizing::service_config(session, &params, None);
        config.max_footprint = largest.unwrap_or(config.max_footprint);
        Self { setting: HogSetting::at_full_load(config, model), criterion }
    }

    pub fn largest_footprint(&self) -> Bytes {
        self.setting.config.max_footprint
    }

    /// The time of a trial that runs its whole window, with the wait for the service before it.
    pub fn estimate(profile: &Profile, window: u32) -> Seconds {
        Seconds((3 * profile.protection.settle_window_seconds / 2 + window).into())
    }

    pub fn wear_estimate(profile: &Profile) -> Seconds {
        Seconds(f64::from(FEWEST_WEAR_TRIALS) * Self::estimate(profile, profile.search.hog_seconds).0)
    }

    /// Whether the service, once it is steady at `usual`, keeps its rate at its largest footprint with no hog.
    pub fn carries_largest(
        &self,
        session: &mut Session,
        iocost: IocostParams,
        usual: Bytes,
    ) -> Result<bool, ExperimentError> {
        self.prepare(session, Some(iocost), usual)?;
        let (patience, window) =
            (Self::patience(session.profile()), session.profile().protection.settle_window_seconds);
        let mut keeps_rate =
            |footprint, timeout| match settle::settle(session, self.setting, footprint, timeout) {
                // The trials will find and report the same fault.
                Err(ExperimentError::Retryable(_)) => Ok(false),
                unsettled => {
                    Ok::<_, ExperimentError>(unsettled?.is_none_or(|unsettled| unsettled.is_at_rate))
                }
            };
        Ok(keeps_rate(usual, patience)? && keeps_rate(self.largest_footprint(), window)?)
    }

    fn patience(profile: &Profile) -> u32 {
        profile
            .cliff
            .map_or(profile.protection.tune_settle_timeout_seconds, |cliff| cliff.settle_timeout_seconds)
    }

    fn prepare(
        &self,
        session: &mut Session,
        iocost: Option<IocostParams>,
        footprint: Bytes,
    ) -> Result<(), ExperimentError> {
        let setup = session.rig.setup();
        if !session.rig.is_serving(self.setting.config) {
            // A service that started under throttling would begin in debt for its swap-outs.
            memory::prepare_for_hog(session, Setup { control: IoControl::None, ..setup })?;
            session.set_load(self.setting.config, self.setting.load(footprint))?;
        }
        memory::prepare_for_hog(session, Setup { control: iocost.into(), ..setup })
    }

    /// Runs the hog with iocost off until the disk's write rate is level. Returns the last such trial.
    pub fn wear_in(&self, session: &mut Session, footprint: Bytes) -> Result<ScaleTrial, ExperimentError> {
        let (start, window) = (session.now(), session.profile().search.hog_seconds);
        let (mut count, mut rate_before) = (0, f64::MAX);
        loop {
            let trial = self.run(session, None, footprint, window, StopRule::WholeWindow)?;
            session.learn_available_memory(start)?;
            let beside_hog = |sample: &&Sample| trial.period.contains(sample.at) && sample.hog.is_some();
            let written = |sample: &Sample| sample.per_second(sample.groups[Group::ROOT].io("wbytes") as f64);
            let rates: Vec<f64> = session.recorder.samples().iter().filter(beside_hog).map(written).collect();
            count += 1;
            let is_level = count >= FEWEST_WEAR_TRIALS && mean(&rates) >= LEVEL * rate_before;
            if is_level || rates.is_empty() || count == MOST_WEAR_TRIALS {
                return Ok(trial);
            }
            rate_before = mean(&rates);
        }
    }

    /// The trial's `vrate` and `is_confirmation` are the caller's to fill in.
    pub fn run(
        &self,
        session: &mut Session,
        iocost: Option<IocostParams>,
        footprint: Bytes,
        window: u32,
        stop_rule: StopRule,
    ) -> Result<ScaleTrial, ExperimentError> {
        let start = session.now();
        self.prepare(session, iocost, footprint)?;
        let mut prober = Prober::new(self.setting, self.criterion, Self::patience(session.profile()));
        // With iocost off, the service's own swapping can swamp the disk. That is no reason to spare it.
        prober.runs_if_unsettled = iocost.is_none();
        let result = prober.try_footprint(session, footprint, window, stop_rule)?;
        let timeline = Timeline::new(session.recorder.samples());
        let scores = result.scored.iter().flat_map(|(record, _)| isolation_scores(record, &timeline));
        Ok(ScaleTrial {
            period: Span(start, session.now()),
            vrate: None,
            footprint,
            is_confirmation: false,
            outcome: result.outcome,
            seconds: scores.map(|score| score as f32).collect(),
            isol: result.scored.map(|(_, isol)| isol),
            finding: result.finding,
            baseline: prober.base_period,
        })
    }
}
