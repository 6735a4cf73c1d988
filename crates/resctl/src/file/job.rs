//! One job as a file holds it. Its parts stay as the text that was read, so that a rewrite keeps all
//! that it does not change, and a command pays only for the jobs that it reads.

use std::collections::BTreeMap;

use isobench_analysis::study;
use isobench_model::annex::{Annex, FORMAT_VERSION};
use isobench_model::job::{Job, JobData, JobError};
use isobench_model::records::{
    HashdRecord, IocostParamsRecord, MergeRecord, ProtectionRecord, ProtectionResult, QosRecord, QosResult,
    StorageRecord, StorageResult, TuneRecord,
};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Sysinfo;
use isobench_model::units::Span;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tune::StoredTune;
use super::{layout, unknown_keys};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredJob {
    spec: StoredSpec,
    period: Span,
    sysinfo: Box<RawValue>,
    pub(super) record: Option<Box<RawValue>>,
    pub(super) result: Option<Box<RawValue>>,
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
struct Annexed<T> {
    isobench: Option<T>,
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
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
    Unfinished { isobench: &'a Option<Annex> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome<'a> {
    /// `true`, for a job whose record says it all.
    Done(bool),
    Storage(&'a StorageResult),
    Protection(&'a ProtectionResult),
    Sweep(&'a QosResult),
    Tune(Box<StoredTune>),
}

fn parts(job: &Job) -> (Record<'_>, Option<Outcome<'_>>) {
    let done = Some(Outcome::Done(true));
    match &job.data {
        JobData::IocostParams(record) => (Record::IocostParams(record), done),
        JobData::HashdParams(record) => (Record::HashdParams(record), done),
        JobData::Storage(record, result) => (Record::Storage(record), Some(Outcome::Storage(result))),
        JobData::Protection(record, result) => {
            (Record::Protection(record), Some(Outcome::Protection(result)))
        }
        JobData::Sweep(record, result) => (Record::Sweep(record), result.as_ref().map(Outcome::Sweep)),
        JobData::Tune(record, result) => {
            (Record::Tune(record), Some(Outcome::Tune(Box::new(result.clone().into()))))
        }
        JobData::MergeInfo(record) => (Record::MergeInfo(record), done),
        JobData::Unfinished(isobench) => (Record::Unfinished { isobench }, None),
    }
}

impl StoredJob {
    pub(super) fn new(job: &Job) -> serde_json::Result<Self> {
        let (record, result) = parts(job);
        Ok(Self {
            spec: StoredSpec { known: job.spec.clone(), unknown: BTreeMap::new() },
            period: job.period,
            sysinfo: layout::job_part(&job.sysinfo)?,
            record: Some(layout::job_part(&record)?),
            result: result.as_ref().map(layout::job_part).transpose()?,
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
        (self.spec.known, self.result) = (job.spec.clone(), Some(layout::job_part(&new)?));
        Ok(())
    }

    pub fn spec(&self) -> &JobSpec {
        &self.spec.known
    }

    pub fn is_finished(&self) -> bool {
        self.result.is_some()
    }

    pub fn read(&self) -> Result<Job, JobError> {
        self.read_as(false)
    }

    /// For a command that analyses jobs again, and so can do without a result that is damaged.
    pub fn read_mended(&self) -> Result<Job, JobError> {
        self.read_as(true)
    }

    fn read_as(&self, mends: bool) -> Result<Job, JobError> {
        let job = self.decode(mends);
        // A later format need not decode at all, and that is then the better explanation.
        let version = match &job {
            Ok(Job { data: JobData::Unfinished(None), .. }) | Err(_) => self
                .record::<Annexed<Versioned>>()
                .ok()
                .and_then(|record| Some(record.isobench?.format_version)),
            Ok(job) => job.annex().map(|annex| annex.format_version),
        };
        match version.filter(|version| *version > FORMAT_VERSION) {
            Some(version) => Err(JobError::NewerFormat { job: self.spec().label(), version }),
            None => job,
        }
    }

    fn decode(&self, mends: bool) -> Result<Job, JobError> {
        let sysinfo: Sysinfo = self.part("sysinfo", Some(&self.sysinfo))?;
        let cpus = sysinfo.sysreqs_report.as_ref().map_or(0, |system| system.nr_cpus);
        let data = match self.spec().kind {
            Kind::IocostQos if !self.is_finished() => JobData::Sweep(self.record()?, None),
            _ if !self.is_finished() => {
                JobData::Unfinished(self.record::<Annexed<Annex>>().ok().and_then(|record| record.isobench))
            }
            Kind::IocostParams => JobData::IocostParams(self.record()?),
            Kind::HashdParams => JobData::HashdParams(self.record()?),
            Kind::MergeInfo => JobData::MergeInfo(self.record()?),
            Kind::Storage => self.studied(mends, |record| study::storage(record, cpus), JobData::Storage)?,
            Kind::Protection => {
                self.studied(mends, |record| study::protection(record, cpus), JobData::Protection)?
            }
            Kind::IocostQos => {
                self.studied(mends, |record| study::qos(record, cpus).map(Some), JobData::Sweep)?
            }
            Kind::IocostTune => match (
                self.record::<TuneRecord>()?,
                self.part::<StoredTune>("result", self.result.as_deref()),
            ) {
                (record, Err(_)) if mends => JobData::Unfinished(record.annex),
                (record, result) => JobData::Tune(record, result?.into()),
            },
        };
        Ok(Job { spec: self.spec().clone(), period: self.period, sysinfo, data })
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
