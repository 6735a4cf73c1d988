//! The `iocost-qos` sweep, and the record of the `iocost-tune` job that reads it.

use serde::{Deserialize, Serialize};

use super::{ProtectionRecord, ProtectionResult, StorageRecord, StorageResult};
use crate::dist::{Dist, LatencyTable, ReadWrite, Reports};
use crate::extension::Extension;
use crate::iocost::{IocostParams, Model, Qos, QosOverride};
use crate::spec::PropGroup;
use crate::units::{Bytes, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QosRecord {
    pub base_model: Model,
    pub base_qos: Qos,
    #[serde(with = "crate::absent")]
    pub mem_profile: Option<u32>,
    pub dither_dist: Option<f64>,
    /// The probes, with `None` for one that was skipped or failed. The list is empty until the sweep ends.
    pub runs: Vec<Option<QosRun>>,
    /// The probes of an unfinished sweep.
    pub inc_runs: Vec<QosRun>,
    #[serde(rename = "isobench", default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QosRun {
    pub period: Span,
    pub ovr: QosOverride,
    pub qos: Option<Qos>,
    pub stor: StorageRecord,
    pub prot: ProtectionRecord,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QosResult {
    pub runs: Vec<Option<QosRunResult>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QosRunResult {
    pub stor: StorageResult,
    pub prot: ProtectionResult,
    pub adjusted_mem_size: Option<Bytes>,
    /// aMOF.
    pub adjusted_mem_offload_factor: Option<f64>,
    pub adjusted_mem_offload_delta: Option<f64>,
    pub vrate: Dist,
    pub iolat: ReadWrite<LatencyTable>,
    pub nr_reports: Reports,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TuneRecord {
    pub qos_props: Vec<PropGroup>,
    /// Whether `qos_props` are resctl-bench's default sweep.
    pub dfl_qos: bool,
    #[serde(rename = "isobench", default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}

impl QosRecord {
    pub fn new(base: IocostParams, extension: Extension) -> Self {
        let mem_profile = extension.origin.profile.memory.gib;
        let (runs, inc_runs) = Default::default();
        Self {
            base_model: base.model,
            base_qos: base.qos,
            mem_profile,
            dither_dist: None,
            runs,
            inc_runs,
            extension: Some(extension),
        }
    }

    pub fn base(&self) -> IocostParams {
        IocostParams { model: self.base_model, qos: self.base_qos }
    }
}
