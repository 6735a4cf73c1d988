//! What a command asks for, which becomes a plan once the stored jobs are known.

use isobench_analysis::tune::{self, Fit, TuneRequest};
use isobench_results::job::Job;
use isobench_results::profile::Profile;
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
        match self {
            Self::Jobs(specs) => planner.add_all(specs)?,
            Self::Verify { place, solution } => {
                planner.plan.proof = Some(Proof::Of { place: *place, solution: solution.clone() })
            }
            Self::Tune { budget, fit, measures_model } => {
                if *measures_model {
                    // `tune` leaves nothing but its result.
                    let props = vec![[("commit".to_owned(), "false".to_owned())].into()];
                    planner.add_all(&[JobSpec { props, ..JobSpec::new(Kind::IocostParams) }])?;
                }
                let step = adaptive_step(&planner.plan, stored, *budget, profile)?;
                planner.plan.steps.extend(step);
                planner.add_all(&[JobSpec::new(Kind::IocostTune)])?;
                let solved = planner.plan.steps.last().and_then(|step| stored.get(step.slot?));
                if planner.plan.measures() || solved.is_none_or(|job| lacks_proof(job, *fit)) {
                    planner.plan.proof = Some(Proof::OfRecommended);
                }
            }
        }
        Ok(planner.plan)
    }
}

/// `None` if the file holds a sweep of the user's own, which `tune` then finishes and solves.
fn adaptive_step(
    plan: &Plan,
    stored: &[Job],
    asked: Option<Seconds>,
    profile: &Profile,
) -> Result<Option<Step>, PlanError> {
    let slot = stored.iter().rposition(|job| job.spec.kind == Kind::IocostQos);
    let so_far = slot.and_then(|slot| stored[slot].annex().ok()??.adaptive);
    match (slot, so_far, asked) {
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
    Ok(Some(Step { benchmark: Benchmark::adaptive_sweep(budget, Seconds(left.max(0.0))), slot, is_done }))
}

fn lacks_proof(job: &Job, fit: Fit) -> bool {
    let Ok(mut result) = job.result::<TuneResult>() else { return true };
    tune::solve(&TuneRequest::default().with_fit(fit), &mut result).is_err()
        || result.recommended().is_some_and(|solution| result.verification_of(solution).is_none())
}
