//! The search of `tune`: sets the scale of reads, brackets the cliff of writes, and confirms the pair.

mod course;
mod p99;

use isobench_analysis::stats::mean;
use isobench_model::baseline::ModelCheck;
use isobench_model::event::{Event, Notice, Phase};
use isobench_model::extension::{AdaptiveSweep, Extension, WarningKind};
use isobench_model::iocost::IocostParams;
use isobench_model::percentile::Criterion;
use isobench_model::profile::{CliffProfile, Profile, SweepProfile};
use isobench_model::records::QosRecord;
use isobench_model::search::{JOB_ID, Outcome, ScaleTrial, Search};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::units::{Bytes, Seconds};
use isobench_model::volume;

use self::course::{Course, FULL_SPEED, Next};
use crate::Precondition;
use crate::allowance::Allowance;
use crate::error::ExperimentError;
use crate::protection::{StopRule, Trials, larger, smaller};
use crate::qos::{Checkpoint, probes};
use crate::session::{Observer, Session};

/// The first footprint over the memory share: 13 GiB at profile 16, near the middle of the ladders of real drives.
const FOOTPRINT: f64 = 13.0 / 12.0;
/// Fewer trials leave too wide a bracket.
const FEWEST_TRIALS: f64 = 3.0;
const RETRIES: u32 = 1;

pub fn first_footprint(profile: &Profile) -> Bytes {
    profile.memory.share.scaled(FOOTPRINT)
}

pub fn spec() -> JobSpec {
    JobSpec { id: Some(JOB_ID.to_owned()), ..JobSpec::new(Kind::IocostQos) }
}

fn confirmation_estimate(profile: &Profile) -> Seconds {
    Trials::estimate(profile, profile.protection.tune_seconds)
}

/// What a search takes at the least.
pub fn least_time(profile: &Profile, cliff: CliffProfile) -> Seconds {
    let trials = FEWEST_TRIALS * Trials::estimate(profile, cliff.trial_seconds).0;
    Seconds(
        p99::estimate(profile).0
            + Trials::wear_estimate(profile).0
            + trials
            + confirmation_estimate(profile).0,
    )
}

#[derive(Clone, Debug)]
pub struct SearchProps {
    pub cliff: CliffProfile,
    /// Whole windows at these vrates take the place of the search, if there are any.
    pub listed: Vec<f64>,
}

pub fn measure(
    session: &mut Session,
    props: &SearchProps,
    allowance: Allowance,
    base: IocostParams,
    checks: &[ModelCheck],
    earlier: Option<QosRecord>,
    checkpoint: Checkpoint<'_>,
) -> Result<QosRecord, ExperimentError> {
    let profile = session.profile().clone();
    let (mut extension, mut search) = resume(session, props.cliff, base, earlier)?;
    let (start, spent_before) =
        (session.now(), extension.adaptive.as_ref().map_or(0.0, |so_far| so_far.spent.0));
    if search.trials.is_empty() {
        session.recorder.expect(allowance.for_sweep);
        search = session
            .retrying(RETRIES, |session| p99::try_neighbours(session, base, checks, search.clone()))?;
    }
    let usual = first_footprint(&profile);
    // A drive whose writes have a ceiling is not a strong one.
    let may_be_strong = search.write_ceiling.is_none();
    let largest = search.footprint().unwrap_or(if may_be_strong { larger(larger(usual)) } else { usual });
    let trials = Trials::new(session, &base.model, Criterion::default(), Some(largest));
    let probing = search.params(base, FULL_SPEED);
    // A strong drive goes on protecting the usual footprint at scales where it has lost larger ones. One step is all that
    // is safe, since a drive carries less under a low scale than under a high one.
    let mut footprint = match search.footprint() {
        Some(earlier) => earlier,
        None if may_be_strong
            && session.retrying(RETRIES, |session| trials.carries_largest(session, probing, usual))? =>
        {
            larger(usual)
        }
        None => usual,
    };
    let refines = if allowance.was_raised { search.trials.len() } else { 0 };
    let mut is_worn_in = false;
    loop {
        let spent = Seconds(spent_before + session.now().seconds_since(start) as f64);
        extension.adaptive = Some(AdaptiveSweep { budget: allowance.budget, spent, shard: None });
        extension.warnings.append(session.recorder.warnings());
        let record = QosRecord::new(base, Extension { search: Some(search.clone()), ..extension.clone() });

        let (left, confirming) = (allowance.for_sweep.0 - spent.0, confirmation_estimate(&profile).0);
        let wearing = if is_worn_in { 0.0 } else { Trials::wear_estimate(&profile).0 };
        let has_time = left >= wearing + usual_time(&profile, props.cliff, &search).0 + confirming;
        let shrunk = smaller(&profile, footprint);
        let course = Course {
            footprint,
            is_enlarged: footprint > usual,
            can_shrink: shrunk.is_some(),
            has_time,
            is_firm: allowance.is_firm,
            refines,
        };
        let next = match props.listed.get(search.scaled().count()) {
            _ if props.listed.is_empty() => course.next(&search),
            listed => listed.map_or(Next::End, |vrate| Next::Trial(*vrate)),
        };
        let (vrate, is_confirmation) = match next {
            Next::End => return Ok(record),
            Next::Shrink => {
                footprint = shrunk.unwrap_or(footprint);
                session.recorder.notice(Notice::Shrinking(footprint));
                continue;
            }
            Next::Trial(vrate) => (vrate, false),
            Next::Confirmation(vrate) => (vrate, true),
        };
        // The verification sets the confirmation against iocost off, at the same footprint.
        is_worn_in &= !is_confirmation || search.unprotected().is_some_and(|off| off.footprint == footprint);
        checkpoint(session, &record)?;
        session.recorder.expect(Seconds(if is_confirmation { confirming } else { left.max(confirming) }));

        let is_whole = is_confirmation || !props.listed.is_empty();
        let window = if is_whole { profile.protection.tune_seconds } else { props.cliff.trial_seconds };
        session.recorder.enter(Some(match (is_worn_in, is_confirmation) {
            (false, _) => Phase::WearingIn,
            (true, false) => Phase::Trial { number: search.scaled().count() + 1, vrate },
            (true, true) => Phase::Confirmation { vrate },
        }));
        let recorded = session.retrying(RETRIES, |session| {
            session.record(|session| match is_worn_in {
                false => trials.wear_in(session, footprint),
                true => trials
                    .run(session, Some(search.params(base, vrate)), footprint, window, StopRule::UntilFailed)
                    .map(|trial| ScaleTrial { vrate: Some(vrate), is_confirmation, ..trial }),
            })
        })?;
        let trial = recorded.value;
        match trial.outcome {
            Outcome::CouldNotTell => session
                .recorder
                .warn(WarningKind::ProbeFailed, format!("could not tell, since {}", trial.finding)),
            _ => session.recorder.notice(Notice::Tried(&trial)),
        }
        session.recorder.event(Event::ScaleTrial(&trial));
        session.recorder.enter(None);
        extension.samples.extend(recorded.extension.samples);
        search.trials.push(trial);
        is_worn_in = true;
    }
}

/// Failures end early, so trials take less than their window on the whole.
fn usual_time(profile: &Profile, cliff: CliffProfile, search: &Search) -> Seconds {
    let short = search.scaled().filter(|(_, trial)| !trial.is_confirmation);
    let times = short.map(|(_, trial)| trial.period.seconds() as f64);
    Seconds(mean(&times.chain([Trials::estimate(profile, cliff.trial_seconds).0]).collect::<Vec<_>>()))
}

/// The trials so far, and the extension that holds their samples.
fn resume(
    session: &mut Session,
    cliff: CliffProfile,
    base: IocostParams,
    earlier: Option<QosRecord>,
) -> Result<(Extension, Search), ExperimentError> {
    let is_of_base = earlier.as_ref().is_none_or(|old| old.base() == base);
    if let Some(mut extension) = earlier.and_then(|record| record.extension)
        && let Some(search) = extension.search.take().filter(|search| !search.trials.is_empty())
    {
        if !is_of_base {
            return Err(Precondition::TrialsOfOtherBase.into());
        }
        extension.warnings.retain(|warning| !session.options().caveats.contains(warning));
        session.recorder.notice(Notice::EarlierTrials(search.scaled().count()));
        search.trials.iter().for_each(|trial| session.recorder.event(Event::ScaleTrial(trial)));
        return Ok((extension, search));
    }

    let profile = session.profile();
    let needs = SweepProfile { min_bps: cliff.min_bps, ..profile.sweep };
    // The kernel takes no vrate below 1%, and nor does resctl-bench.
    let floor = probes::vrate_floor(&base.model, &needs).max(1.0);
    if floor > FULL_SPEED {
        return Err(
            Precondition::TooSlow { bps: needs.min_bps, iops: needs.min_iops, model: base.model }.into()
        );
    }
    let origin = session.options().origin.clone();
    let ceiling = origin.has_capped_disk().then_some(floor.max(volume::MARGIN * FULL_SPEED));
    Ok((Extension::new(origin), Search::new(profile.memory.target, floor, ceiling)))
}
