//! A job spec, checked and turned into settings.

use isobench_experiments::task::{Benchmark, Task};
use isobench_model::parse;
use isobench_model::spec::{JobSpec, Kind, SpecError};
use isobench_model::sysinfo::Enforce;

use super::protection::scenarios;
use super::rules::rules;
use super::service::{hashd, storage};
use super::sweep::sweep;

pub fn benchmark(spec: JobSpec) -> Result<Benchmark, SpecError> {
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
        Kind::HashdParams => Task::HashdParams(hashd(&mut reader)?),
        Kind::Storage => Task::Storage(storage(&mut reader, "")?),
        Kind::Protection if spec.props.first().is_some_and(|group| !group.is_empty()) => {
            return inconsistent(
                "a scenario goes in a later group, as in protection::scenario=mem-hog,loops=1".to_owned(),
            );
        }
        Kind::Protection => Task::Protection(scenarios(spec.later_groups())?),
        Kind::IocostQos if !enforce.io => {
            return inconsistent("iocost-qos has to set iocost, so passive cannot cover io".to_owned());
        }
        Kind::IocostQos => Task::IocostQos(sweep(&mut reader, spec.later_groups())?),
        Kind::IocostTune => Task::IocostTune(rules(&spec)?),
        Kind::MergeInfo => return inconsistent("merge-info is not a benchmark".to_owned()),
    };
    if kind != Kind::IocostTune {
        reader.finish()?;
    }
    Ok(Benchmark { spec, task, enforce, apply, commit })
}
