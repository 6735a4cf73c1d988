//! Decides what a command has to measure: adds missing prerequisites and finds finished jobs.

use isobench_experiments::task::{Benchmark, Task};
use isobench_experiments::verify;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::profile::Profile;
use isobench_model::rig::RequiredFeatures;

use isobench_model::spec::{JobSpec, Kind, SpecError};
use isobench_model::units::Seconds;
use isobench_resctl::grammar;

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("bad job {spec:?}: {cause}")]
    BadJob { spec: String, cause: SpecError },
    #[error("that budget cannot reach a solution; by this profile, give --budget {:.0}m or more", (.0.0 / 60.0).ceil())]
    SmallBudget(Seconds),
    #[error(
        "the file holds a fixed sweep, which no budget changes; leave --budget out, or name a new file with -r"
    )]
    FixedSweep,
    #[error(
        "the file holds a search for the cliff, and --sweep and --solver classic need a sweep; name a new file with -r"
    )]
    HoldsSearch,
    #[error("the file holds a search for the cliff that has not ended; finish it with isobench tune")]
    UnfinishedSearch,
}

/// A verification after the steps.
pub(crate) enum Verify {
    Named {
        index: usize,
        solution: String,
    },
    /// The recommended solution, with a back-off while it fails. `index` defaults to the last step's job.
    Recommended {
        index: Option<usize>,
    },
}

pub(crate) struct PlannedJob {
    pub benchmark: Benchmark,
    /// The stored job that this one continues or replaces.
    pub slot: Option<usize>,
    /// Whether the job in `slot` is this same job, and has finished.
    pub is_done: bool,
}

impl PlannedJob {
    pub fn measures(&self) -> bool {
        !self.is_done && !matches!(self.benchmark.task, Task::IocostTune(_))
    }
}

pub struct Plan {
    pub(crate) steps: Vec<PlannedJob>,
    pub(crate) committed: Parameters,
    pub(crate) verification: Option<Verify>,
    uses_committed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Iocost,
    Service,
    Sweep,
}

impl Need {
    fn of(kind: Kind) -> &'static [Self] {
        match kind {
            Kind::Protection => &[Self::Iocost, Self::Service],
            Kind::IocostQos => &[Self::Iocost],
            Kind::IocostTune => &[Self::Sweep],
            _ => &[],
        }
    }

    fn is_met_by(self, benchmark: &Benchmark) -> bool {
        match (self, benchmark.spec.kind) {
            (Self::Iocost, Kind::IocostParams) | (Self::Service, Kind::HashdParams | Kind::Storage) => {
                benchmark.apply
            }
            (Self::Sweep, Kind::IocostQos) => true,
            _ => false,
        }
    }
}

impl Plan {
    /// Whether any step needs the rig.
    pub fn measures(&self) -> bool {
        self.verification.is_some() || self.steps.iter().any(PlannedJob::measures)
    }

    pub fn features(&self) -> RequiredFeatures {
        let any = |does: fn(&Benchmark) -> bool| {
            self.steps.iter().any(|step| step.measures() && does(&step.benchmark))
        };
        let verifies = self.verification.is_some();
        RequiredFeatures {
            model: any(|job| job.spec.kind == Kind::IocostParams),
            service: verifies || any(|job| job.spec.kind != Kind::IocostParams),
            iocost: verifies
                || any(|job| job.enforce.io && matches!(job.spec.kind, Kind::Protection | Kind::IocostQos)),
            tuning: any(Benchmark::is_adaptive),
            comparison: false,
        }
    }

    /// How long the measuring takes in all, and how much of that is the IO generator's.
    pub fn estimate(&self, profile: &Profile) -> (Seconds, Seconds) {
        let time = |is_counted: fn(Kind) -> bool| {
            let steps =
                self.steps.iter().filter(|step| step.measures() && is_counted(step.benchmark.spec.kind));
            Seconds(steps.map(|step| step.benchmark.estimate(profile).0).sum())
        };
        (
            Seconds(time(|_| true).0 + self.verification_estimate(profile).0),
            time(|kind| kind == Kind::IocostParams),
        )
    }

    pub(crate) fn verification_estimate(&self, profile: &Profile) -> Seconds {
        let after_search = self.steps.iter().find_map(|step| match step.benchmark.task {
            Task::Search { budget, .. } if step.measures() => Some(budget.for_verification(profile)),
            _ => None,
        });
        self.verification.as_ref().map_or(Seconds(0.0), |_| after_search.unwrap_or(verify::estimate(profile)))
    }

    /// Whether a prerequisite is met by what an earlier command committed.
    pub fn uses_committed(&self) -> bool {
        self.uses_committed
    }
}

fn checked(spec: JobSpec) -> Result<Benchmark, PlanError> {
    let text = spec.to_string();
    grammar::benchmark(spec).map_err(|cause| PlanError::BadJob { spec: text, cause })
}

pub(crate) struct Planner<'a> {
    pub plan: Plan,
    stored: &'a [Job],
    profile: &'a Profile,
}

impl<'a> Planner<'a> {
    pub fn new(stored: &'a [Job], committed: Parameters, profile: &'a Profile) -> Self {
        Self {
            plan: Plan { steps: Vec::new(), committed, verification: None, uses_committed: false },
            stored,
            profile,
        }
    }

    pub fn add_all(&mut self, specs: &[JobSpec]) -> Result<(), PlanError> {
        let mut later = specs.iter().rev().cloned().map(checked).collect::<Result<Vec<_>, _>>()?;
        while let Some(benchmark) = later.pop() {
            self.add(benchmark, &mut later)?;
        }
        Ok(())
    }

    /// `later` holds the command's remaining jobs, the next one last.
    fn add(&mut self, benchmark: Benchmark, later: &mut Vec<Benchmark>) -> Result<(), PlanError> {
        if !self.find_slot(&benchmark.spec).1 {
            for need in Need::of(benchmark.spec.kind) {
                if let Some(prerequisite) = self.prerequisite(*need, &benchmark.spec, later)? {
                    self.add(prerequisite, later)?;
                }
            }
        }
        let (slot, is_done) = self.find_slot(&benchmark.spec);
        if !is_done && slot.is_some_and(|slot| self.stored[slot].search().is_some()) {
            return Err(PlanError::UnfinishedSearch);
        }
        self.plan.steps.push(PlannedJob { benchmark, slot, is_done });
        Ok(())
    }

    /// The job's slot, and whether it is done. Solving never is: it is cheap, and its input may have grown.
    fn find_slot(&self, spec: &JobSpec) -> (Option<usize>, bool) {
        let unclaimed = |index: &usize| self.plan.steps.iter().all(|step| step.slot != Some(*index));
        let namesakes = || {
            (0..self.stored.len()).filter(unclaimed).filter(|index| {
                let stored = &self.stored[*index].spec;
                (stored.kind, &stored.id) == (spec.kind, &spec.id)
            })
        };
        match namesakes().find(|index| self.stored[*index].spec.measures_same_as(spec)) {
            Some(index) => (Some(index), self.stored[index].is_finished() && spec.kind != Kind::IocostTune),
            // A sweep whose probes were measured in another way stays as it is, beside the new one.
            None if spec.kind == Kind::IocostQos => {
                (namesakes().find(|index| grammar::can_share_probes(&self.stored[*index].spec, spec)), false)
            }
            None => (namesakes().next(), false),
        }
    }

    /// A need is met by, in order of preference: an earlier job, a later one brought forward, a stored one,
    /// the committed parameters, and a new job.
    fn prerequisite(
        &mut self,
        need: Need,
        dependant: &JobSpec,
        later: &mut Vec<Benchmark>,
    ) -> Result<Option<Benchmark>, PlanError> {
        if self.plan.steps.iter().any(|step| need.is_met_by(&step.benchmark)) {
            return Ok(None);
        }
        let (is_committed, spec) = match need {
            Need::Iocost => (self.plan.committed.iocost.is_some(), JobSpec::new(Kind::IocostParams)),
            Need::Service => (self.plan.committed.hashd.is_some(), JobSpec::new(Kind::HashdParams)),
            Need::Sweep => (false, grammar::tuning_spec(self.profile)),
        };
        if let Some(index) =
            later.iter().rposition(|benchmark| benchmark.spec.kind == spec.kind && need.is_met_by(benchmark))
        {
            return Ok(Some(later.remove(index)));
        }
        let mut stored = self.stored.iter().rev().filter_map(|job| grammar::benchmark(job.spec.clone()).ok());
        if let Some(benchmark) = stored.find(|benchmark| need.is_met_by(benchmark)) {
            return Ok(Some(Benchmark { commit: false, ..benchmark }));
        }
        if is_committed {
            self.plan.uses_committed = true;
            return Ok(None);
        }
        checked(JobSpec { passive: dependant.passive.clone(), ..spec }).map(Some)
    }
}
