//! What runs must have in common to be pooled.

use isobench_model::extension::Origin;
use isobench_model::profile::{Essentials, Profile};
use isobench_model::records::MergeId;
use isobench_model::spec::{Kind, PropGroup};
use isobench_model::units::Bytes;

use super::MergeOptions;
use super::run::TunedRun;

/// A field is `None` where the options say to ignore it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub id: Option<String>,
    /// resctl-bench's versions, or our method's.
    method: Option<String>,
    mem_profile: Option<u32>,
    page_size: Bytes,
    model: String,
    /// The size counts only where the name may be that of several models.
    size: Option<Bytes>,
    firmware: Option<String>,
    sweep: String,
    criterion: String,
    origin: String,
    profile_values: Essentials,
}

impl Key {
    pub fn of(run: &TunedRun, options: MergeOptions) -> Self {
        let origin = run.extension.as_ref().map(|extension| &extension.origin);
        let method = match origin {
            Some(origin) => format!("isobench method {}", origin.method_version),
            None => {
                let mut versions = versions(run).to_vec();
                versions.dedup();
                format!("resctl-bench {}", versions.join("/"))
            }
        };
        // resctl-bench measures hardware by what is our standard profile. Memory has a field of its own.
        let standard = Profile::standard();
        let profile = origin.map_or(&standard, |origin| &origin.profile);

        Self {
            id: run.source.id.clone().filter(|_| options.by_id),
            method: (!options.ignore_versions).then_some(method),
            mem_profile: run.result.measured.mem_profile,
            page_size: run.system.page_size(),
            model: if run.drive.has_name() { run.drive.model().to_owned() } else { String::new() },
            size: (run.drive.model_may_be_cut() || !run.drive.has_name()).then_some(run.drive.size),
            firmware: (!options.pool_firmware).then(|| run.drive.firmware().to_owned()),
            sweep: match &run.result.measured.search {
                Some(search) if search.latency_trials.is_empty() => "search for the cliff".to_owned(),
                Some(_) => "search for two scales".to_owned(),
                None => classifier(&run.record.qos_props),
            },
            criterion: format!(
                "isol-{} >= {}",
                run.result.measured.criterion.percentile, run.result.measured.criterion.threshold
            ),
            origin: origin.map_or_else(
                || format!("{}, profile {}", run.provenance.name(), standard.name),
                |origin| Origin { provenance: run.provenance, ..origin.clone() }.to_string(),
            ),
            profile_values: profile.essentials_for_any_memory(),
        }
    }

    /// Whether what a kernel said of a run with this key holds for one with `other`, if they are as fast.
    pub fn shares_verifications_with(&self, other: &Self) -> bool {
        let drive = |key: &Self| (key.model.clone(), key.size, key.firmware.clone(), key.origin.clone());
        drive(self) == drive(other) && self.criterion == other.criterion
    }

    /// The key in resctl-bench's terms. `run` is one of the group.
    pub fn merge_id(&self, run: Option<&TunedRun>) -> MergeId {
        MergeId {
            kind: Kind::IocostTune,
            id: self.id.clone(),
            versions: run.filter(|_| self.method.is_some()).map(versions),
            mem_profile: self.mem_profile,
            storage_model: Some(self.model.clone()),
            storage_fwver: self.firmware.clone(),
            classifier: Some(self.sweep.clone()),
        }
    }

    /// How this key differs from `other`, in words.
    pub fn differences(&self, other: &Self) -> String {
        let fields = |key: &Self| {
            [
                ("version", key.method.clone().unwrap_or_default(), "; --ignore-versions pools them"),
                ("memory profile", key.mem_profile.unwrap_or(0).to_string(), ""),
                ("page size", key.page_size.to_string(), ""),
                ("model", key.model.clone(), ""),
                ("size", key.size.map(|size| size.0.to_string()).unwrap_or_default(), ""),
                ("firmware", key.firmware.clone().unwrap_or_default(), "; --pool-firmware pools them"),
                ("sweep", key.sweep.clone(), ""),
                ("isolation criterion", key.criterion.clone(), "; these are never pooled"),
                ("origin", key.origin.clone(), ""),
            ]
        };
        let differences: Vec<String> = (fields(self).into_iter().zip(fields(other)))
            .filter(|(ours, theirs)| ours != theirs)
            .map(|((name, ours, advice), (_, theirs, _))| {
                format!("{name} ({ours:?}, not {theirs:?}{advice})")
            })
            .collect();
        if differences.is_empty() { "profile values".to_owned() } else { differences.join(", ") }
    }
}

fn versions(run: &TunedRun) -> [String; 3] {
    run.releases().map(|(major, minor)| format!("{major}.{minor}"))
}

/// The sweep's properties, but for how many points it took and which, since `tune` chooses its own.
fn classifier(groups: &[PropGroup]) -> String {
    let item = |(key, value): (&String, &String)| match value.is_empty() {
        true => key.clone(),
        false => format!("{key}={value}"),
    };
    let group = |group: &PropGroup| {
        group.iter().filter(|(key, _)| *key != "vrate-intvs").map(item).collect::<Vec<_>>().join(",")
    };
    let is_one_point = |group: &PropGroup| group.keys().eq(["vrate"]);
    groups.iter().filter(|group| !is_one_point(group)).map(group).collect::<Vec<_>>().join(":")
}
