//! One source of a merge, and how to know the same measurement again.

use std::collections::BTreeSet;

use isobench_model::extension::{Extension, Provenance};
use isobench_model::iocost::Model;
use isobench_model::job::{Job, JobData};
use isobench_model::records::{MergeSource, TuneRecord};
use isobench_model::series::SeriesName;
use isobench_model::sysinfo::{Drive, Sysinfo, SystemReport};
use isobench_model::tune::TuneResult;
use isobench_model::units::Span;
use sha1::{Digest, Sha1};

use crate::tune;
use crate::tune::{Rules, SolveError};

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it is not a finished iocost-tune job")]
    NotTuned,
    #[error(transparent)]
    Samples(#[from] SolveError),
    #[error("it does not name its drive")]
    NoDrive,
    #[error("its sweep has no points")]
    NoPoints,
    #[error("a value of its base model is 0")]
    EmptyModel,
}

/// A sample, by the index of its series among the default ones. The coordinates are rounded, since
/// resctl-bench may change a number's last digit when it rewrites a file.
type SampleKey = (usize, u32, u32);

pub struct TunedRun {
    pub source: MergeSource,
    pub period: Span,
    pub sysinfo: Sysinfo,
    pub system: SystemReport,
    pub drive: Drive,
    pub provenance: Provenance,
    pub extension: Option<Extension>,
    pub record: TuneRecord,
    pub result: TuneResult,
    /// The run's own digest, or those of the runs that isobench merged into it.
    pub digests: BTreeSet<String>,
    samples: BTreeSet<SampleKey>,
}

impl TunedRun {
    pub fn read(source: MergeSource, job: &Job) -> Result<Self, Unusable> {
        let JobData::Tune(record, result) = job.data.clone() else { return Err(Unusable::NotTuned) };
        let (sysinfo, extension) = (job.sysinfo.clone(), record.extension.clone());
        let system = sysinfo.sysreqs_report.clone().ok_or(Unusable::NoDrive)?;

        if result.measured.points() == 0 {
            return Err(Unusable::NoPoints);
        }
        if result.measured.base.model.values().contains(&0) {
            return Err(Unusable::EmptyModel);
        }
        tune::check_samples(&Rules::default(), &result.measured)?;
        let samples = sample_keys(&result);
        let digests = match &result.measured.pool {
            Some(pool) if !pool.runs.is_empty() => pool.runs.iter().cloned().collect(),
            _ => [digest(&result, &samples)].into(),
        };
        let drive = system.drive();
        Ok(Self {
            source,
            period: job.period,
            sysinfo,
            system,
            drive,
            provenance: job.provenance(),
            extension,
            record,
            result,
            digests,
            samples,
        })
    }

    pub fn model(&self) -> Model {
        self.result.measured.base.model
    }

    /// Our method's version, or `None` for a run of resctl-bench's.
    pub fn method_version(&self) -> Option<u32> {
        self.extension.as_ref().map(|extension| extension.origin.method_version)
    }

    /// The release of the program that measured the run.
    pub fn release(&self) -> (u32, u32) {
        major_and_minor(&self.sysinfo.bench_version)
    }

    /// The releases of the program that measured the run, of its agent and of its service.
    pub fn releases(&self) -> [(u32, u32); 3] {
        [&self.sysinfo.bench_version, &self.system.agent_version, &self.system.hashd_version]
            .map(|version| major_and_minor(version))
    }

    /// Whether `other` would count one of this source's runs again. resctl-bench's merges name no
    /// runs, but they hold their samples unchanged.
    pub fn overlaps(&self, other: &Self) -> bool {
        !self.digests.is_disjoint(&other.digests)
            || (self.result.measured.search.is_none()
                && self.result.measured.points() > other.result.measured.points()
                && self.samples.is_superset(&other.samples))
    }
}

fn major_and_minor(version: &str) -> (u32, u32) {
    let mut parts = version.split([' ', '.', '-']).map(|part| part.parse().unwrap_or(0));
    (parts.next().unwrap_or(0), parts.next().unwrap_or(0))
}

fn sample_keys(result: &TuneResult) -> BTreeSet<SampleKey> {
    let rounded = |value: f64| (value as f32).to_bits();
    let keys = |(index, name): (usize, SeriesName)| {
        result.measured.samples_of(name).iter().map(move |point| (index, rounded(point.x), rounded(point.y)))
    };
    SeriesName::defaults().enumerate().flat_map(keys).collect()
}

/// Merged results store this digest, so what goes into it must not change.
fn digest(result: &TuneResult, samples: &BTreeSet<SampleKey>) -> String {
    let numbers = samples.iter().flat_map(|&(index, x, y)| [index as u64, x.into(), y.into()]);
    let mut hash = Sha1::new();
    for number in result.measured.base.model.values().into_iter().chain(numbers) {
        hash.update(number.to_le_bytes());
    }
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
