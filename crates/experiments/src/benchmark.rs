//! A job spec, checked and turned into settings.

use isobench_analysis::tune::Rules;
use isobench_model::iocost::IocostParams;
use isobench_model::parse;
use isobench_model::profile::Profile;
use isobench_model::service::HashdParams;
use isobench_model::shard::Shard;
use isobench_model::spec::{JobSpec, Kind, SpecError};
use isobench_model::sysinfo::Enforce;
use isobench_model::units::{Bytes, Seconds};
use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::hashd_params::HashdProps;
use crate::iocost_params;
use crate::protection::Scenario;
use crate::qos::QosProps;
use crate::search::{self, SearchProps};
use crate::storage::StorageProps;

/// What `apply` hands to later jobs, and `commit` to later commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub iocost: Option<IocostParams>,
    pub hashd: Option<HashdParams>,
    /// Goes with `hashd`; `None` is the profile's.
    pub log_bps: Option<Bytes>,
}

impl Parameters {
    /// Takes those that `newer` has.
    pub fn update(&mut self, newer: &Self) {
        self.iocost = newer.iocost.or(self.iocost);
        if newer.hashd.is_some() {
            (self.hashd, self.log_bps) = (newer.hashd, newer.log_bps);
        }
    }
}

pub(crate) enum Task {
    IocostParams,
    HashdParams(HashdProps),
    Storage(StorageProps),
    Protection(Vec<Scenario>),
    IocostQos(QosProps),
    AdaptiveSweep { budget: Budget, shard: Option<Shard>, estimate: Seconds },
    Search { budget: Budget, props: SearchProps, estimate: Seconds },
    IocostTune(Rules),
}

pub(crate) struct Benchmark {
    pub spec: JobSpec,
    pub task: Task,
    pub enforce: Enforce,
    pub apply: bool,
    pub commit: bool,
}

impl Benchmark {
    pub fn new(spec: JobSpec) -> Result<Self, SpecError> {
        let kind = spec.kind;
        let inconsistent = |text: String| Err(SpecError::Inconsistent(text));
        let enforce = match &spec.passive {
            Some(words) => Enforce::from_passive(words)
                .map_err(|problem| SpecError::BadProperty { key: "passive".to_owned(), problem })?,
            None if kind == Kind::Storage => Enforce::ONLY_CRITICAL,
            None => Enforce::EVERYTHING,
        };
        let mut reader = spec.first_group();
        let (mut apply, mut commit) = (false, false);
        if matches!(kind, Kind::IocostParams | Kind::HashdParams | Kind::Storage) {
            if !spec.later_groups().is_empty() {
                return inconsistent(format!("{kind} takes one group of properties; part them with commas"));
            }
            let default = kind != Kind::Storage;
            commit = reader.get("commit", parse::boolean)?.unwrap_or(default);
            apply = reader.get("apply", parse::boolean)?.unwrap_or(default) || commit;
        }
        let task = match kind {
            Kind::IocostParams => Task::IocostParams,
            Kind::HashdParams => Task::HashdParams(HashdProps::read(&mut reader)?),
            Kind::Storage => Task::Storage(StorageProps::read(&mut reader, "")?),
            Kind::Protection if spec.props.first().is_some_and(|group| !group.is_empty()) => {
                return inconsistent(
                    "a scenario goes in a later group, as in protection::scenario=mem-hog,loops=1".to_owned(),
                );
            }
            Kind::Protection => Task::Protection(Scenario::read_all(spec.later_groups())?),
            Kind::IocostQos if !enforce.io => {
                return inconsistent("iocost-qos has to set iocost, so passive cannot cover io".to_owned());
            }
            Kind::IocostQos => Task::IocostQos(QosProps::read(&mut reader, spec.later_groups())?),
            Kind::IocostTune => Task::IocostTune(Rules::from_spec(&spec)?),
            Kind::MergeInfo => return inconsistent("merge-info is not a benchmark".to_owned()),
        };
        if kind != Kind::IocostTune {
            reader.finish()?;
        }
        Ok(Self { spec, task, enforce, apply, commit })
    }

    /// Its properties are only known once it has run.
    pub fn adaptive_sweep(budget: Budget, shard: Option<Shard>, estimate: Seconds) -> Self {
        let (spec, task) = (JobSpec::new(Kind::IocostQos), Task::AdaptiveSweep { budget, shard, estimate });
        Self { spec, task, enforce: Enforce::EVERYTHING, apply: false, commit: false }
    }

    pub fn search(budget: Budget, props: SearchProps, estimate: Seconds) -> Self {
        let (spec, task) = (search::spec(), Task::Search { budget, props, estimate });
        Self { spec, task, enforce: Enforce::EVERYTHING, apply: false, commit: false }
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
