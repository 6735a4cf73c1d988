//! What one job is to do.

use isobench_analysis::tune::Rules;
use isobench_model::profile::Profile;

use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Enforce;
use isobench_model::units::Seconds;

use crate::budget::Budget;
use crate::hashd_params::HashdProps;
use crate::iocost_params;
use crate::protection::HogScenario;
use crate::qos::QosProps;
use crate::search::{self, SearchProps};
use crate::storage::StorageProps;

pub enum Task {
    IocostParams,
    HashdParams(HashdProps),
    Storage(StorageProps),
    Protection(Vec<HogScenario>),
    IocostQos(QosProps),
    AdaptiveSweep { budget: Budget, estimate: Seconds },
    Search { budget: Budget, props: SearchProps, estimate: Seconds },
    IocostTune(Rules),
}

pub struct Benchmark {
    pub spec: JobSpec,
    pub task: Task,
    pub enforce: Enforce,
    pub apply: bool,
    pub commit: bool,
}

impl Benchmark {
    /// The sweep's properties are only known once it has run.
    pub fn adaptive_sweep(budget: Budget, estimate: Seconds) -> Self {
        let (spec, task) = (JobSpec::new(Kind::IocostQos), Task::AdaptiveSweep { budget, estimate });
        Self { spec, task, enforce: Enforce::EVERYTHING, apply: false, commit: false }
    }

    pub fn search(budget: Budget, props: SearchProps, estimate: Seconds) -> Self {
        let (spec, task) = (search::spec(), Task::Search { budget, props, estimate });
        Self { spec, task, enforce: Enforce::EVERYTHING, apply: false, commit: false }
    }

    /// Whether the benchmark chooses its own vrates.
    pub fn is_adaptive(&self) -> bool {
        matches!(self.task, Task::AdaptiveSweep { .. } | Task::Search { .. })
    }

    pub fn estimate(&self, profile: &Profile) -> Seconds {
        match &self.task {
            Task::IocostParams => iocost_params::estimate(profile),
            Task::HashdParams(props) => props.estimate(profile),
            Task::Storage(props) => props.estimate(profile),
            Task::Protection(scenarios) => {
                Seconds(scenarios.iter().map(|scenario| scenario.estimate(profile).0).sum())
            }
            Task::IocostQos(props) => props.estimate(profile),
            Task::AdaptiveSweep { estimate, .. } | Task::Search { estimate, .. } => *estimate,
            Task::IocostTune(_) => Seconds(0.0),
        }
    }
}
