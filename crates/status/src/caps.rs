//! The lines of `io.max`, and whether their cgroups run into them.

use std::collections::BTreeMap;

use isobench_names::Names;
use isobench_telemetry::cgroup::IoCounters;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Cap {
    pub cgroup: String,
    /// A container's, a guest's or a pod's name.
    #[serde(skip)]
    name: Option<String>,
    /// The keys are those of `io.max`, and `target` for `io.latency`.
    pub limits: BTreeMap<String, u64>,
    /// The key of the limit that the cgroup is at.
    pub reached: Option<String>,
}

impl Cap {
    /// `done` is what the cgroup did in so many seconds.
    pub(crate) fn of(
        cgroup: String,
        names: &Names,
        limits: &[(&str, u64)],
        done: Option<(IoCounters, f64)>,
    ) -> Self {
        let is_reached =
            |(key, limit): &&(&str, u64)| done.is_some_and(|(io, seconds)| io.reaches(key, *limit, seconds));
        Self {
            name: names.label(&cgroup).map(str::to_owned),
            cgroup,
            reached: limits.iter().find(is_reached).map(|(key, _)| (*key).to_owned()),
            limits: limits.iter().map(|(key, limit)| ((*key).to_owned(), *limit)).collect(),
        }
    }

    pub(crate) fn describe(&self) -> String {
        let limits: Vec<String> = self.limits.iter().map(|(key, limit)| format!("{key}={limit}")).collect();
        let reached = self.reached.as_ref().map(|key| format!(", and is held at its {key}"));
        format!(
            "{} has {}{}.",
            self.name.as_ref().unwrap_or(&self.cgroup),
            limits.join(" "),
            reached.unwrap_or_default()
        )
    }
}
