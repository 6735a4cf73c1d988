//! Works out a result from a record and its per-second samples. That needs no device, so it can be redone.

mod hog;
mod resources;
mod timeline;

use isobench_model::extension::Extension;
use isobench_model::job::{Job, JobData};
use isobench_model::percentile::{PERCENTILES, Percentile};
use isobench_model::records::{
    HogTuneResult, ProtectionRecord, ProtectionResult, QosRecord, QosResult, QosRun, QosRunResult,
    ScenarioRecord, ScenarioResult, StorageRecord, StorageResult,
};
use isobench_model::units::Bytes;

pub use self::hog::{isolation, isolation_scores};
pub(crate) use self::resources::io_latency;
pub use self::timeline::Timeline;
use crate::stats;

#[derive(Debug, thiserror::Error)]
#[error("the record holds no per-second samples, as isobench did not measure it")]
pub struct NoSamples;

fn extension_in(extension: &Option<Extension>) -> Result<&Extension, NoSamples> {
    extension.as_ref().ok_or(NoSamples)
}

pub fn storage(record: &StorageRecord, cpus: u32) -> Result<StorageResult, NoSamples> {
    let timeline = Timeline::new(&extension_in(&record.extension)?.samples);
    let whole = timeline.within(&[record.period]);
    let (usage, size) = (stats::mean(&record.mem_usages), stats::mean(&record.mem_sizes));
    Ok(StorageResult {
        mem_offload_factor: if usage > 0.0 { size / usage } else { 0.0 },
        mem_usage: Bytes::from_f64(usage),
        mem_usage_stdev: Bytes::from_f64(stats::stdev(&record.mem_usages)),
        mem_size: Bytes::from_f64(size),
        mem_size_stdev: Bytes::from_f64(stats::stdev(&record.mem_sizes)),
        all_rstat: resources::root_stat(&whole, cpus),
        final_rstat: resources::root_stat(&timeline.within(&record.final_mem_probe_periods), cpus),
        iolat: resources::io_latency(&whole),
        nr_reports: timeline.reports(&[record.period]),
    })
}

pub fn protection(record: &ProtectionRecord, cpus: u32) -> Result<ProtectionResult, NoSamples> {
    let extension = extension_in(&record.extension)?;
    let study = hog::HogStudy {
        timeline: Timeline::new(&extension.samples),
        latency_target: extension.origin.profile.service.latency_target,
        cpus,
    };
    let mut plain_hogs = Vec::new();
    let mut scenarios = Vec::new();
    for scenario in &record.scenarios {
        scenarios.push(match scenario {
            ScenarioRecord::MemHog(hog) => {
                plain_hogs.push(hog);
                ScenarioResult::MemHog(study.result(&[hog]))
            }
            ScenarioRecord::MemHogTune(tune) => ScenarioResult::MemHogTune(HogTuneResult {
                final_run: tune.final_run.as_ref().map(|hog| study.result(&[hog])),
            }),
        });
    }
    Ok(ProtectionResult {
        scenarios,
        combined_mem_hog: (!plain_hogs.is_empty()).then(|| study.result(&plain_hogs)),
    })
}

pub fn qos(record: &QosRecord, cpus: u32) -> Result<QosResult, NoSamples> {
    let runs = record.runs.iter().map(|run| run.as_ref().map(|run| probe(run, cpus)).transpose());
    Ok(QosResult { runs: runs.collect::<Result<_, _>>()? })
}

pub fn probe(run: &QosRun, cpus: u32) -> Result<QosRunResult, NoSamples> {
    let stor = storage(&run.stor, cpus)?;
    let protected = run.prot.scenarios.iter().find_map(|scenario| match scenario {
        ScenarioRecord::MemHogTune(tune) => tune.final_size,
        ScenarioRecord::MemHog(_) => None,
    });
    let adjusted = protected.map(|size| size.as_f64() / stor.mem_usage.as_f64().max(1.0));
    let timeline = Timeline::new(
        extension_in(&run.stor.extension)?.samples.iter().chain(&extension_in(&run.prot.extension)?.samples),
    );
    let whole = timeline.within(&[run.period]);
    let vrate_keys: Vec<_> =
        PERCENTILES.into_iter().filter(|key| !matches!(key, Percentile::P05 | Percentile::P95)).collect();
    Ok(QosRunResult {
        prot: protection(&run.prot, cpus)?,
        adjusted_mem_size: protected,
        adjusted_mem_offload_factor: adjusted,
        adjusted_mem_offload_delta: adjusted.map(|adjusted| stor.mem_offload_factor - adjusted),
        vrate: stats::dist(whole.iter().map(|sample| sample.vrate.unwrap_or(0.0)), &vrate_keys),
        iolat: resources::io_latency(&whole),
        nr_reports: timeline.reports(&[run.period]),
        stor,
    })
}

/// Works the result out again from the record. A job without samples keeps the result that it has.
pub fn job(job: &mut Job) -> Result<(), NoSamples> {
    let (cpus, has_samples) = (job.cpus(), job.extension().is_some());
    match &mut job.data {
        JobData::Storage(record, result) if has_samples => *result = storage(record, cpus)?,
        JobData::Protection(record, result) if has_samples => *result = protection(record, cpus)?,
        JobData::Sweep(record, result) if has_samples => *result = Some(qos(record, cpus)?),
        _ => {}
    }
    Ok(())
}
