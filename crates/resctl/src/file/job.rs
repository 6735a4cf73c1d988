//! One job as a file holds it. Its parts stay as the text that was read, so that a rewrite keeps all
//! that it does not change, and a command pays only for the jobs that it reads.

use std::collections::BTreeMap;

use isobench_analysis::study;
use isobench_model::extension::{Extension, FORMAT_VERSION};
use isobench_model::iocost::{Model, QosOverride};
use isobench_model::job::{Job, JobData, JobError};
use isobench_model::records::{
    HashdRecord, IocostParamsRecord, MergeRecord, ProtectionRecord, ProtectionResult, QosRecord, QosResult,
    QosRunResult, StorageRecord, StorageResult, TuneRecord,
};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Sysinfo;
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::units::Span;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::layout::Edit;
use super::tune::StoredTune;
use super::{layout, unknown_keys};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredJob {
    spec: StoredSpec,
    period: Span,
    sysinfo: Box<RawValue>,
    record: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredSpec {
    #[serde(flatten)]
    known: JobSpec,
    #[serde(flatten)]
    unknown: BTreeMap<String, Value>,
}

/// Just the `isobench` key of a record.
#[derive(Deserialize)]
struct Extended<T> {
    isobench: Option<T>,
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Strictness {
    Strict,
    ToSolve,
    Mended,
}

/// The probes of a sweep's record, as text.
#[derive(Deserialize)]
struct Probes<'a> {
    #[serde(borrow)]
    runs: Vec<&'a RawValue>,
    base_model: Option<Model>,
}

#[derive(Deserialize)]
struct Setting {
    ovr: QosOverride,
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
enum Record<'a> {
    IocostParams(&'a IocostParamsRecord),
    HashdParams(&'a HashdRecord),
    Storage(&'a StorageRecord),
    Protection(&'a ProtectionRecord),
    Sweep(&'a QosRecord),
    Tune(&'a TuneRecord),
    MergeInfo(&'a MergeRecord),
    Unfinished { isobench: &'a Option<Extension> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum StoredResult<'a> {
    /// A job whose record says it all stores `true`.
    Done(bool),
    Storage(&'a StorageResult),
    Protection(&'a ProtectionResult),
    Sweep(&'a QosResult),
    Tune(Box<StoredTune>),
}

fn parts(job: &Job) -> (Record<'_>, Option<StoredResult<'_>>) {
    let done = Some(StoredResult::Done(true));
    match &job.data {
        JobData::IocostParams(record) => (Record::IocostParams(record), done),
        JobData::HashdParams(record) => (Record::HashdParams(record), done),
        JobData::Storage(record, result) => (Record::Storage(record), Some(StoredResult::Storage(result))),
        JobData::Protection(record, result) => {
            (Record::Protection(record), Some(StoredResult::Protection(result)))
        }
        JobData::Sweep(record, result) => (Record::Sweep(record), result.as_ref().map(StoredResult::Sweep)),
        JobData::Tune(record, result) => {
            (Record::Tune(record), Some(StoredResult::Tune(Box::new(result.clone().into()))))
        }
        JobData::MergeInfo(record) => (Record::MergeInfo(record), done),
        JobData::Unfinished(isobench) => (Record::Unfinished { isobench }, None),
    }
}

impl StoredJob {
    pub(super) fn new(job: &Job) -> serde_json::Result<Self> {
        Self::edited(job, None)
    }

    /// `edit` sees each text of its record and result, with its key.
    pub(super) fn edited(job: &Job, edit: Option<Edit>) -> serde_json::Result<Self> {
        let (record, result) = parts(job);
        Ok(Self {
            spec: StoredSpec { known: job.spec.clone(), unknown: BTreeMap::new() },
            period: job.period,
            sysinfo: layout::job_part(&job.sysinfo, None)?,
            record: Some(layout::job_part(&record, edit)?),
            result: result.as_ref().map(|result| layout::job_part(result, edit)).transpose()?,
            unknown: BTreeMap::new(),
        })
    }

    /// A job that was only analysed again keeps the keys that this release does not know.
    pub(super) fn update(&mut self, job: &Job) -> serde_json::Result<()> {
        let (record, result) = parts(job);
        let before =
            self.read().ok().filter(|before| before.period == job.period && before.sysinfo == job.sysinfo);
        let understood =
            before.as_ref().map(parts).filter(|(old, _)| *old == record).and_then(|(_, old)| old);
        let (Some(old), Some(understood), Some(result)) = (&self.result, understood, result) else {
            return Self::new(job).map(|new| *self = new);
        };
        let mut new = serde_json::to_value(result)?;
        unknown_keys::carry_over(
            &serde_json::from_str(old.get())?,
            &serde_json::to_value(understood)?,
            &mut new,
        );
        (self.spec.known, self.result) = (job.spec.clone(), Some(layout::job_part(&new, None)?));
        Ok(())
    }

    pub fn spec(&self) -> &JobSpec {
        &self.spec.known
    }

    pub fn is_finished(&self) -> bool {
        self.result.is_some()
    }

    pub fn read(&self) -> Result<Job, JobError> {
        self.read_as(Strictness::Strict)
    }

    /// Reads the job for a command that solves again. Solutions that are not valid are left out.
    pub fn read_to_solve(&self) -> Result<Job, JobError> {
        self.read_as(Strictness::ToSolve)
    }

    /// Reads the job for a command that analyses it again, and so can do without a result that is damaged.
    pub fn read_mended(&self) -> Result<Job, JobError> {
        self.read_as(Strictness::Mended)
    }

    fn read_as(&self, reading: Strictness) -> Result<Job, JobError> {
        let job = self.decode(reading);
        // A later format need not decode at all, and that is then the better explanation.
        let version = match &job {
            Ok(Job { data: JobData::Unfinished(None), .. }) | Err(_) => self
                .record::<Extended<Versioned>>()
                .ok()
                .and_then(|record| Some(record.isobench?.format_version)),
            Ok(job) => job.extension().map(|extension| extension.format_version),
        };
        match version.filter(|version| *version > FORMAT_VERSION) {
            Some(version) => Err(JobError::NewerFormat { job: self.spec().label(), version }),
            None => job,
        }
    }

    fn decode(&self, reading: Strictness) -> Result<Job, JobError> {
        let mends = reading == Strictness::Mended;
        let sysinfo: Sysinfo = self.part("sysinfo", Some(&self.sysinfo))?;
        let cpus = sysinfo.sysreqs_report.as_ref().map_or(0, |system| system.nr_cpus);
        let data = match self.spec().kind {
            Kind::IocostQos if !self.is_finished() => JobData::Sweep(self.record()?, None),
            _ if !self.is_finished() => JobData::Unfinished(
                self.record::<Extended<Extension>>().ok().and_then(|record| record.isobench),
            ),
            Kind::IocostParams => JobData::IocostParams(self.record()?),
            // The record is read in two parts, since a flattened record would hold all its unknown keys in memory.
            Kind::HashdParams => JobData::HashdParams(HashdRecord {
                params: self.record()?,
                extension: self.record::<Extended<Extension>>()?.isobench,
            }),
            Kind::MergeInfo => JobData::MergeInfo(self.record()?),
            Kind::Storage => self.studied(mends, |record| study::storage(record, cpus), JobData::Storage)?,
            Kind::Protection => {
                self.studied(mends, |record| study::protection(record, cpus), JobData::Protection)?
            }
            Kind::IocostQos => {
                self.studied(mends, |record| study::qos(record, cpus).map(Some), JobData::Sweep)?
            }
            Kind::IocostTune => match (self.record::<TuneRecord>()?, self.tuning(reading)) {
                (record, Err(_)) if mends => JobData::Unfinished(record.extension),
                (record, result) => JobData::Tune(record, result?),
            },
        };
        let mut job = Job { spec: self.spec().clone(), period: self.period, sysinfo, data };
        job.mark_foreign_verifications();
        Ok(job)
    }

    fn tuning(&self, reading: Strictness) -> Result<TuneResult, JobError> {
        let cause = match self.tuning_with::<Solution>() {
            Ok(result) => {
                let flaw =
                    |(name, solution)| Some(format!("{name} has {}", result.measured.flaw_of(solution)?));
                match result.solved.solutions.iter().find_map(flaw) {
                    Some(flaw) => flaw,
                    None => return Ok(result),
                }
            }
            Err(JobError::Damaged { cause, .. }) => cause,
            Err(other) => return Err(other),
        };
        let measured = self.tuning_with::<IgnoredAny>()?;
        match reading {
            Strictness::Strict => Err(JobError::BadSolution { job: self.spec().label(), cause }),
            Strictness::ToSolve | Strictness::Mended => Ok(measured),
        }
    }

    fn tuning_with<S: DeserializeOwned>(&self) -> Result<TuneResult, JobError>
    where
        TuneResult: From<StoredTune<S>>,
    {
        let stored: StoredTune<S> = self.part("result", self.result.as_deref())?;
        match stored.excess() {
            Some(excess) => Err(JobError::damaged(self.spec(), "result", excess)),
            None => Ok(stored.into()),
        }
    }

    /// Only a sweep with this base model counts. No other probe is decoded, which saves most of the time.
    pub(super) fn probe_with_iocost_off(&self, base: Model) -> Option<QosRunResult> {
        let record: Probes<'_> = serde_json::from_str(self.record.as_ref()?.get()).ok()?;
        let setting: Setting = serde_json::from_str(record.runs.first()?.get()).ok()?;
        if !setting.ovr.off || record.base_model != Some(base) {
            return None;
        }
        // The list of probes is all that a result holds, and the rest of it need not even be scanned.
        let (_, probes) = self.result.as_ref()?.get().split_once('[')?;
        serde_json::Deserializer::from_str(probes).into_iter().next()?.ok()
    }

    fn studied<R: DeserializeOwned, T: DeserializeOwned>(
        &self,
        mends: bool,
        study: impl Fn(&R) -> Result<T, study::NoSamples>,
        data: fn(R, T) -> JobData,
    ) -> Result<JobData, JobError> {
        let record = self.record()?;
        let mended = |error| mends.then(|| study(&record).ok()).flatten().ok_or(error);
        let result = self.part("result", self.result.as_deref()).or_else(mended)?;
        Ok(data(record, result))
    }

    fn record<T: DeserializeOwned>(&self) -> Result<T, JobError> {
        self.part("record", self.record.as_deref())
    }

    fn part<T: DeserializeOwned>(&self, part: &'static str, raw: Option<&RawValue>) -> Result<T, JobError> {
        let raw = raw.ok_or_else(|| JobError::damaged(self.spec(), part, "it is missing"))?;
        serde_json::from_str(raw.get())
            .map_err(|error| JobError::damaged(self.spec(), part, isobench_store::brief(&error)))
    }
}
