//! What a command asks for, which becomes a plan once the stored jobs are known.

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{Rules, Solve};
use isobench_experiments::budget::Budget;
use isobench_experiments::iocost_params;
use isobench_experiments::search::SearchProps;
use isobench_experiments::task::Benchmark;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::parse::UsageError;
use isobench_model::profile::Profile;

use isobench_model::spec::{JobSpec, Kind};
use isobench_model::units::Seconds;

use crate::plan::{Plan, PlanError, PlannedJob, Planner, Verify};

/// How `tune` finds its answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Approach {
    /// A search for the cliff, unless the file has a sweep.
    #[default]
    Search,
    Sweep,
    /// Whole windows at these vrates, and no verification: how a lab disk's true cliff is found.
    Listed(Vec<f64>),
}

#[derive(Clone, Debug)]
pub enum Request {
    Jobs(Vec<JobSpec>),
    /// The model, a search or a sweep, the solutions, and a verification of the recommended one.
    Tune {
        budget: Option<Seconds>,
        solve: Solve,
        approach: Approach,
        /// When this is false, the committed parameters are the base.
        measures_model: bool,
    },
    /// The recommended solution of the `iocost-tune` job at `index`, verified as `Tune` verifies it.
    VerifyOrBackOff {
        index: usize,
    },
    /// A solution of the `iocost-tune` job at `index`.
    Verify {
        index: usize,
        solution: String,
    },
}

impl Request {
    /// `stored` is the result file's jobs, and `committed` what earlier commands committed.
    pub fn plan(&self, stored: &[Job], committed: Parameters, profile: &Profile) -> Result<Plan, UsageError> {
        self.steps(stored, committed, profile).map_err(|error| UsageError(error.to_string()))
    }

    fn steps(&self, stored: &[Job], committed: Parameters, profile: &Profile) -> Result<Plan, PlanError> {
        let mut planner = Planner::new(stored, committed, profile);
        match self {
            Self::Jobs(specs) => planner.add_all(specs)?,
            Self::Verify { index, solution } => {
                planner.plan.verification = Some(Verify::Named { index: *index, solution: solution.clone() })
            }
            Self::VerifyOrBackOff { index } => {
                planner.plan.verification = Some(Verify::Recommended { index: Some(*index) })
            }
            Self::Tune { budget, solve, approach, measures_model } => {
                if *measures_model {
                    // `tune` leaves nothing but its result.
                    let props = vec![[("commit".to_owned(), "false".to_owned())].into()];
                    planner.add_all(&[JobSpec { props, ..JobSpec::new(Kind::IocostParams) }])?;
                }
                let step = adaptive_step(&planner.plan, stored, *budget, approach, profile)?;
                planner.plan.steps.extend(step);
                planner.add_all(&[JobSpec::new(Kind::IocostTune)])?;
                let solved = planner.plan.steps.last().and_then(|step| stored.get(step.slot?));
                let is_due =
                    planner.plan.measures() || solved.is_none_or(|job| lacks_verification(job, *solve));
                if is_due && !matches!(approach, Approach::Listed(_)) {
                    planner.plan.verification = Some(Verify::Recommended { index: None });
                }
            }
        }
        Ok(planner.plan)
    }

    /// A request that only verifies adds no job, and what it measures keeps an origin of its own.
    pub fn only_verifies(&self) -> bool {
        matches!(self, Self::Verify { .. } | Self::VerifyOrBackOff { .. })
    }
}

/// Returns `None` if the file holds the user's own sweep, which `tune` then finishes and solves.
fn adaptive_step(
    plan: &Plan,
    stored: &[Job],
    asked: Option<Seconds>,

    approach: &Approach,
    profile: &Profile,
) -> Result<Option<PlannedJob>, PlanError> {
    let slot = stored.iter().rposition(|job| job.spec.kind == Kind::IocostQos);
    let so_far = slot.and_then(|slot| stored[slot].extension()?.adaptive.as_ref());
    let searches = slot.map_or(*approach != Approach::Sweep, |slot| stored[slot].search().is_some());
    match (slot, so_far, asked) {
        _ if searches && *approach == Approach::Sweep => return Err(PlanError::HoldsSearch),
        (Some(_), None, Some(_)) => return Err(PlanError::FixedSweep),
        (Some(_), None, None) => return Ok(None),
        _ => {}
    }
    let cliff = profile.cliff.filter(|_| searches);
    let usual = cliff.map_or(profile.search.budget, |cliff| cliff.budget);
    let time = asked.or(so_far.map(|so_far| so_far.budget)).unwrap_or(usual);
    let was_raised = so_far.is_some_and(|so_far| time > so_far.budget);
    let budget = Budget { time, is_firm: asked.is_some(), was_raised, cliff };
    if budget.is_firm && time < budget.least(profile) {
        return Err(PlanError::SmallBudget(budget.least(profile)));
    }

    let model_time = if plan.measures() { iocost_params::estimate(profile).0 } else { 0.0 };
    let left = budget.allowance(stored, profile).for_sweep.0
        - model_time
        - so_far.map_or(0.0, |so_far| so_far.spent.0);
    let is_done = !was_raised && slot.is_some_and(|slot| stored[slot].is_finished());
    let listed = if let Approach::Listed(vrates) = approach { vrates.clone() } else { Vec::new() };
    let benchmark = match cliff {
        Some(cliff) => Benchmark::search(budget, SearchProps { cliff, listed }, Seconds(left.max(0.0))),
        None => Benchmark::adaptive_sweep(budget, Seconds(left.max(0.0))),
    };
    Ok(Some(PlannedJob { benchmark, slot, is_done }))
}

fn lacks_verification(job: &Job, solve: Solve) -> bool {
    let Some(mut result) = job.tuned().cloned() else { return true };
    let Ok(solved) = solve(&result.measured, &result.verifications, &Rules::default()) else { return true };
    result.solved = solved;
    result.recommended().is_some_and(|solution| !result.is_verified(solution))
}
