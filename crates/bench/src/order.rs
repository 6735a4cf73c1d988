//! What a command asks for, which becomes a plan once the stored jobs are known.

use isobench_analysis::tune::{self, Fit, TuneRequest};
use isobench_results::job::Job;
use isobench_results::profile::Profile;
use isobench_results::shard::Shard;
use isobench_results::spec::{JobSpec, Kind};
use isobench_results::tune::TuneResult;
use isobench_results::units::Seconds;

use crate::benchmark::{Benchmark, Parameters};
use crate::budget::Budget;
use crate::iocost_params;
use crate::plan::{Plan, PlanError, Planner, Proof, Step};

#[derive(Clone, Debug)]
pub enum Order {
    Jobs(Vec<JobSpec>),
    /// The model, an adaptive sweep, the solutions, and a verification of the recommended one.
    Tune {
        budget: Option<Seconds>,
        fit: Fit,
        /// False to take the committed parameters as the base.
        measures_model: bool,
    },
    /// As `Tune`, on one shard's vrates. What is verified is the merge of the shards.
    Shard {
        shard: Shard,
        budget: Option<Seconds>,
        measures_model: bool,
    },
    /// The recommended solution of the `iocost-tune` job at `place`, as `Tune` verifies its own.
    VerifyOrBackOff {
        place: usize,
    },
    /// A solution of the `iocost-tune` job at `place`.
    Verify {
        place: usize,
        solution: String,
    },
}

impl Order {
    /// `stored` is the result file's jobs, and `committed` what earlier commands committed.
    pub fn plan(&self, stored: &[Job], committed: Parameters, profile: &Profile) -> Result<Plan, PlanError> {
        let mut planner = Planner::new(stored, committed, profile);
        let mut add_tuning = |measures_model, budget, shard| {
            if measures_model {
                // `tune` leaves nothing but its result.
                let props = vec![[("commit".to_owned(), "false".to_owned())].into()];
                planner.add_all(&[JobSpec { props, ..JobSpec::new(Kind::IocostParams) }])?;
            }
            let step = adaptive_step(&planner.plan, stored, budget, shard, profile)?;
            planner.plan.steps.extend(step);
            planner.add_all(&[JobSpec::new(Kind::IocostTune)])
        };
        match self {
            Self::Jobs(specs) => planner.add_all(specs)?,
            Self::Verify { place, solution } => {
                planner.plan.proof = Some(Proof::Of { place: *place, solution: solution.clone() })
            }
            Self::VerifyOrBackOff { place } => {
                planner.plan.proof = Some(Proof::OfRecommended { place: Some(*place) })
            }
            Self::Shard { shard, budget, measures_model } => {
                add_tuning(*measures_model, *budget, Some(*shard))?
            }
            Self::Tune { budget, fit, measures_model } => {
                add_tuning(*measures_model, *budget, None)?;
                let solved = planner.plan.steps.last().and_then(|step| stored.get(step.slot?));
                if planner.plan.measures() || solved.is_none_or(|job| lacks_proof(job, *fit)) {
                    planner.plan.proof = Some(Proof::OfRecommended { place: None });
                }
            }
        }
        Ok(planner.plan)
    }

    /// Then it adds no job, and what it measures keeps an origin of its own.
    pub fn only_verifies(&self) -> bool {
        matches!(self, Self::Verify { .. } | Self::VerifyOrBackOff { .. })
    }
}

/// `None` if the file holds a sweep of the user's own, which `tune` then finishes and solves.
fn adaptive_step(
    plan: &Plan,
    stored: &[Job],
    asked: Option<Seconds>,
    shard: Option<Shard>,
    profile: &Profile,
) -> Result<Option<Step>, PlanError> {
    let slot = stored.iter().rposition(|job| job.spec.kind == Kind::IocostQos);
    let so_far = slot.and_then(|slot| stored[slot].annex().ok()??.adaptive);
    let stored_shard = so_far.and_then(|so_far| so_far.shard);
    match (slot, so_far, asked) {
        (Some(_), ..) if stored_shard != shard => {
            return Err(PlanError::OtherShard { stored: stored_shard, asked: shard });
        }
        (Some(_), None, Some(_)) => return Err(PlanError::FixedSweep),
        (Some(_), None, None) => return Ok(None),
        (.., Some(asked)) if asked < Budget::least(profile) => {
            return Err(PlanError::SmallBudget(Budget::least(profile)));
        }
        _ => {}
    }
    let time = asked.or(so_far.map(|so_far| so_far.budget)).unwrap_or(profile.search.budget);
    let was_raised = so_far.is_some_and(|so_far| time > so_far.budget);
    let budget = Budget { time, is_firm: asked.is_some(), was_raised };

    let model_time = if plan.measures() { iocost_params::estimate(profile).0 } else { 0.0 };
    let left = budget.allowance(stored, profile).for_sweep.0
        - model_time
        - so_far.map_or(0.0, |so_far| so_far.spent.0);
    let is_done = !was_raised && slot.is_some_and(|slot| stored[slot].is_finished());
    Ok(Some(Step {
        benchmark: Benchmark::adaptive_sweep(budget, shard, Seconds(left.max(0.0))),
        slot,
        is_done,
    }))
}

fn lacks_proof(job: &Job, fit: Fit) -> bool {
    let Ok(mut result) = job.result::<TuneResult>() else { return true };
    tune::solve(&TuneRequest::default().with_fit(fit), &mut result).is_err()
        || result.recommended().is_some_and(|solution| result.verification_of(solution).is_none())
}
