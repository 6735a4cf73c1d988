//! What each benchmark records, and what analysis makes of it, in the shapes of resctl-bench 2.2.

mod merge;
mod params;
mod protection;
mod qos;
mod stat;
mod storage;

pub use merge::{Fate, MergeEntry, MergeId, MergeRecord, MergeSource, Pool, PooledFailure, SourceFate};
pub use params::{HashdRecord, IocostParamsRecord};
pub use protection::{
    HogRecord, HogReport, HogResult, HogRun, HogTuneRecord, HogTuneResult, ProtectionRecord,
    ProtectionResult, RunFailure, ScenarioRecord, ScenarioResult,
};
pub use qos::{QosRecord, QosResult, QosRun, QosRunResult, TuneRecord};
pub use stat::{ResourceStat, StatTable};
pub use storage::{StorageRecord, StorageResult};
