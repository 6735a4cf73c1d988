//! How the time of `tune` is shared out. A budget covers every command that adds to one file.

use isobench_model::job::{Job, JobData};
use isobench_model::profile::{CliffProfile, Profile};
use isobench_model::units::Seconds;

use crate::allowance::Allowance;
use crate::qos::adaptive;
use crate::{iocost_params, search, verify};

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub time: Seconds,
    /// Whether the user named the budget. The default gives way to a disk that is slow to reach any answer.
    pub is_firm: bool,
    /// Whether the budget exceeds that of a sweep that had ended, so the user wants more than it found.
    pub was_raised: bool,
    /// A search has a cliff profile, and a sweep has none.
    pub cliff: Option<CliffProfile>,
}

impl Budget {
    /// The time for the model, the fewest trials or probes that can be solved, and the verification.
    pub fn least(self, profile: &Profile) -> Seconds {
        let probes = (1 + adaptive::MIN_VRATES) as f64 * adaptive::probe_estimate(profile).0;
        let measuring = self.cliff.map_or(probes, |cliff| search::least_time(profile, cliff).0);
        Seconds(iocost_params::estimate(profile).0 + measuring + self.for_verification(profile).0)
    }

    pub fn for_verification(self, profile: &Profile) -> Seconds {
        if self.cliff.is_some() { verify::estimate_after_search(profile) } else { verify::estimate(profile) }
    }

    /// What the model and the verifications in `jobs` took.
    fn spent_outside_sweep(jobs: &[Job]) -> Seconds {
        let time = |job: &Job| match &job.data {
            JobData::IocostParams(_) => job.period.seconds(),
            JobData::Tune(_, tuned) => tuned.verifications.iter().map(|each| each.period.seconds()).sum(),
            _ => 0,
        };
        Seconds(jobs.iter().map(time).sum::<u64>() as f64)
    }

    pub fn allowance(self, jobs: &[Job], profile: &Profile) -> Allowance {
        let Self { time, is_firm, was_raised, .. } = self;
        let for_sweep =
            Seconds(time.0 - Self::spent_outside_sweep(jobs).0 - self.for_verification(profile).0);
        Allowance { budget: time, for_sweep, is_firm, was_raised }
    }
}
