//! The cgroups of a sample, by name.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::kernel_stats::StatFile;
use crate::units::{Bytes, Micros, Seconds};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group(pub Cow<'static, str>);

/// Every rig samples these three.
impl Group {
    pub const ROOT: Self = Self(Cow::Borrowed("root"));
    pub const WORKLOAD: Self = Self(Cow::Borrowed("workload"));
    pub const SYSTEM: Self = Self(Cow::Borrowed("system"));
}

/// A list takes a third of a map's memory, and a result holds tens of thousands of samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredGroups", into = "StoredGroups")]
pub struct Groups(Vec<(Group, CgroupSample)>);

#[derive(Serialize, Deserialize)]
struct StoredGroups {
    root: CgroupSample,
    workload: CgroupSample,
    system: CgroupSample,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    groups: BTreeMap<Group, CgroupSample>,
}

impl From<StoredGroups> for Groups {
    fn from(StoredGroups { root, workload, system, groups }: StoredGroups) -> Self {
        [(Group::ROOT, root), (Group::WORKLOAD, workload), (Group::SYSTEM, system)]
            .into_iter()
            .chain(groups)
            .collect()
    }
}

impl From<Groups> for StoredGroups {
    fn from(Groups(all): Groups) -> Self {
        let mut groups = BTreeMap::from_iter(all);
        let [root, workload, system] = [Group::ROOT, Group::WORKLOAD, Group::SYSTEM]
            .map(|name| groups.remove(&name).unwrap_or_default());
        Self { root, workload, system, groups }
    }
}

impl FromIterator<(Group, CgroupSample)> for Groups {
    fn from_iter<I: IntoIterator<Item = (Group, CgroupSample)>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}

impl Groups {
    pub fn get(&self, name: &Group) -> Option<&CgroupSample> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, group)| group)
    }
}

/// Indexing is for the three groups that every rig samples. Any other may be absent, which [`Groups::get`] tells.
impl Index<Group> for Groups {
    type Output = CgroupSample;

    fn index(&self, name: Group) -> &CgroupSample {
        static IDLE: LazyLock<CgroupSample> = LazyLock::new(CgroupSample::default);
        self.get(&name).unwrap_or(&IDLE)
    }
}

impl IndexMut<Group> for Groups {
    fn index_mut(&mut self, name: Group) -> &mut CgroupSample {
        let index = self.0.iter().position(|(key, _)| *key == name).unwrap_or(self.0.len());
        self.0.extend((index == self.0.len()).then(|| (name, CgroupSample::default())));
        &mut self.0[index].1
    }
}

/// Times are those spent within the sample; sizes are those at its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CgroupSample {
    pub cpu: Micros,
    pub cpu_system: Micros,
    pub memory: Bytes,
    pub swap: Bytes,
    /// A kernel without PSI has no pressure.
    pub cpu_pressure: Option<Micros>,
    pub memory_pressure: Option<SomeFull<Micros>>,
    pub io_pressure: Option<SomeFull<Micros>>,
    /// The values of [`crate::kernel_stats::MEMORY_STAT`], in order; `None` where the kernel lacks one.
    pub memory_stat: Vec<Option<u64>>,
    /// The values of [`crate::kernel_stats::IO_STAT`], in order.
    pub io_stat: Vec<Option<u64>>,
}

impl CgroupSample {
    pub fn io(&self, name: &str) -> u64 {
        StatFile::Io.pick(&self.io_stat, name).unwrap_or(0)
    }

    /// Device time that iocost charged.
    pub fn io_cost(&self) -> Seconds {
        Micros(self.io("cost.usage")).seconds()
    }
}

/// Pressure on some tasks, then on all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SomeFull<T>(pub T, pub T);
