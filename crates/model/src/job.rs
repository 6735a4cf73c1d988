//! One job of a result: what was asked for, on what machine, and what came of it.

use crate::extension::{Extension, Origin, Provenance};
use crate::profile::{MemoryProfile, Profile};
use crate::records::{
    HashdRecord, IocostParamsRecord, MergeRecord, ProtectionRecord, ProtectionResult, QosRecord, QosResult,
    StorageRecord, StorageResult, TuneRecord,
};
use crate::search::Search;
use crate::spec::JobSpec;
use crate::sysinfo::{Drive, Sysinfo, SystemReport};
use crate::tune::TuneResult;
use crate::units::{Bytes, Span};

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub spec: JobSpec,
    pub period: Span,
    pub sysinfo: Sysinfo,
    pub data: JobData,
}

/// What was recorded, and then what analysis made of it.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a result has a handful of jobs")]
pub enum JobData {
    IocostParams(IocostParamsRecord),
    HashdParams(HashdRecord),
    Storage(StorageRecord, StorageResult),
    Protection(ProtectionRecord, ProtectionResult),
    /// A sweep or a search. It has no result until it ends, and can be resumed until then.
    Sweep(QosRecord, Option<QosResult>),
    Tune(TuneRecord, TuneResult),
    MergeInfo(MergeRecord),
    /// Any other job without a result, which can only be measured anew.
    Unfinished(Option<Extension>),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum JobError {
    #[error("the {part} of job {job} is damaged ({cause}); restore the file from a copy")]
    Damaged { job: String, part: &'static str, cause: String },
    #[error("a solution of job {job} is not valid ({cause})")]
    BadSolution { job: String, cause: String },
    #[error("job {job} has format version {version}; upgrade isobench to read it")]
    NewerFormat { job: String, version: u32 },
}

impl JobError {
    pub fn damaged(spec: &JobSpec, part: &'static str, cause: impl Into<String>) -> Self {
        Self::Damaged { job: spec.label(), part, cause: cause.into() }
    }
}

impl Job {
    pub fn is_finished(&self) -> bool {
        !matches!(self.data, JobData::Sweep(_, None) | JobData::Unfinished(_))
    }

    /// A job that isobench did not measure has no extension.
    pub fn extension(&self) -> Option<&Extension> {
        match &self.data {
            JobData::IocostParams(IocostParamsRecord { extension, .. })
            | JobData::HashdParams(HashdRecord { extension, .. })
            | JobData::Storage(StorageRecord { extension, .. }, _)
            | JobData::Protection(ProtectionRecord { extension, .. }, _)
            | JobData::Sweep(QosRecord { extension, .. }, _)
            | JobData::Tune(TuneRecord { extension, .. }, _)
            | JobData::Unfinished(extension) => extension.as_ref(),
            JobData::MergeInfo(_) => None,
        }
    }

    pub fn extension_mut(&mut self) -> Option<&mut Extension> {
        match &mut self.data {
            JobData::IocostParams(IocostParamsRecord { extension, .. })
            | JobData::HashdParams(HashdRecord { extension, .. })
            | JobData::Storage(StorageRecord { extension, .. }, _)
            | JobData::Protection(ProtectionRecord { extension, .. }, _)
            | JobData::Sweep(QosRecord { extension, .. }, _)
            | JobData::Tune(TuneRecord { extension, .. }, _)
            | JobData::Unfinished(extension) => extension.as_mut(),
            JobData::MergeInfo(_) => None,
        }
    }

    pub fn drive(&self) -> Option<Drive> {
        self.system().map(SystemReport::drive)
    }

    /// The drive's name may decide: resctl-bench records no provenance, and format 1 called all but QEMU's hardware.
    pub fn provenance(&self) -> Provenance {
        match self.origin().map(|origin| origin.provenance) {
            None | Some(Provenance::Hardware) => {
                self.drive().map_or(Provenance::Hardware, |drive| drive.provenance())
            }
            Some(recorded) => recorded,
        }
    }

    /// Marks the verifications that ran on another drive. Whatever reads or adds one calls this.
    pub fn mark_foreign_verifications(&mut self) {
        let (drive, origin) = (self.drive().unwrap_or_default(), self.origin().cloned());
        let Some(TuneResult { measured, verifications, .. }) = self.tuned_mut() else { return };
        for verification in verifications {
            verification.is_elsewhere = !verification.ran_on(&drive, measured.base.model, origin.as_ref());
        }
    }

    /// The memory that a MOF of this job's tuning result is a multiple of.
    pub fn memory_under_test(&self) -> Option<Bytes> {
        let measured = &self.tuned()?.measured;
        (measured.search.as_ref().map(|search| search.memory))
            .or(self.origin().map(|origin| origin.profile.memory.target))
            .or(measured.mem_profile.map(|gib| MemoryProfile::of_machine(gib).target))
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.extension().map(|extension| &extension.origin)
    }

    /// The advice to give if the job is unfinished.
    pub fn how_to_finish(&self) -> &'static str {
        match self.origin().is_none_or(Origin::has_current_method) {
            true => "the command that began it resumes it",
            false => "this release only reads its method, so start anew in another file",
        }
    }

    /// The defaults that the job ran with. resctl-bench's are the standard profile.
    pub fn profile(&self) -> Profile {
        self.origin().map_or_else(Profile::standard, |origin| origin.profile.clone())
    }

    pub fn system(&self) -> Option<&SystemReport> {
        self.sysinfo.sysreqs_report.as_ref()
    }

    pub fn cpus(&self) -> u32 {
        self.system().map_or(0, |system| system.nr_cpus)
    }

    pub fn model_record(&self) -> Option<&IocostParamsRecord> {
        if let JobData::IocostParams(record) = &self.data { Some(record) } else { None }
    }

    pub fn storage(&self) -> Option<(&StorageRecord, &StorageResult)> {
        if let JobData::Storage(record, result) = &self.data { Some((record, result)) } else { None }
    }

    pub fn protection(&self) -> Option<(&ProtectionRecord, &ProtectionResult)> {
        if let JobData::Protection(record, result) = &self.data { Some((record, result)) } else { None }
    }

    /// The record of a sweep or a search, whether it has ended or not.
    pub fn sweep_record(&self) -> Option<&QosRecord> {
        if let JobData::Sweep(record, _) = &self.data { Some(record) } else { None }
    }

    /// The record and result of a sweep or a search that has ended.
    pub fn sweep(&self) -> Option<(&QosRecord, &QosResult)> {
        if let JobData::Sweep(record, Some(result)) = &self.data { Some((record, result)) } else { None }
    }

    /// Only the job that ran the trials has a search.
    pub fn search(&self) -> Option<&Search> {
        self.extension()?.search.as_ref()
    }

    pub fn tuned(&self) -> Option<&TuneResult> {
        if let JobData::Tune(_, result) = &self.data { Some(result) } else { None }
    }

    pub fn tuned_mut(&mut self) -> Option<&mut TuneResult> {
        if let JobData::Tune(_, result) = &mut self.data { Some(result) } else { None }
    }
}
