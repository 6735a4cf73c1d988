//! What `format` shows beyond a summary.

use std::collections::BTreeMap;

use isobench_model::dist::{Dist, LatencyTable, ReadWrite};
use isobench_model::job::{Job, JobData};
use isobench_model::records::{HogResult, ProtectionResult, ResourceStat, ScenarioResult, StorageResult};
use isobench_model::series::{Point, Series};
use isobench_model::units::{Bytes, Seconds};
use serde::Serialize;

use crate::layout::Detail;
use crate::view::resources::{self, Row};
use crate::view::sweep::ProbeView;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Details {
    Storage(Box<StorageDetails>),
    Protection { scenarios: Vec<Option<HogDetails>>, mem_hog: Option<Box<HogDetails>> },
    IocostQos { probes: Vec<ProbeDetails> },
    IocostTune { series: BTreeMap<String, SeriesDetails> },
}

#[derive(Serialize)]
pub struct Latencies {
    pub read: LatencyTable,
    pub write: LatencyTable,
}

/// Distributions, keyed by part (such as `root`), then by table, then by row.
type Resources = BTreeMap<&'static str, BTreeMap<&'static str, BTreeMap<String, Dist>>>;

#[derive(Serialize)]
pub struct StorageDetails {
    footprint: Bytes,
    footprint_stdev: Bytes,
    mem_usage: Bytes,
    mem_usage_stdev: Bytes,
    io_latency: Latencies,
    resources: Option<Resources>,
}

#[derive(Serialize)]
pub struct HogDetails {
    baseline_rps: f64,
    baseline_lat: Seconds,
    baseline_lat_stdev: Seconds,
    vrate: f64,
    vrate_stdev: f64,
    io_usage: Seconds,
    io_unused: Seconds,
    hog_io_usage: Seconds,
    hog_io_loss: Seconds,
    hog_bytes: Bytes,
    hog_lost_bytes: Bytes,
    isol: Dist,
    lat_imp: Dist,
    work_csv: f64,
    io_latency: Latencies,
    resources: Option<Resources>,
}

#[derive(Serialize)]
pub struct ProbeDetails {
    run: usize,
    vrate: Dist,
    io_latency: Latencies,
    storage: StorageDetails,
    final_run: Option<HogDetails>,
}

#[derive(Serialize)]
pub struct SeriesDetails {
    samples: Vec<Point>,
    outliers: Vec<Point>,
    curve: Vec<Point>,
    error: f64,
}

impl Details {
    /// Returns `None` for a kind of job whose summary is all there is.
    pub fn of(job: &Job, detail: Detail) -> Option<Self> {
        Some(match &job.data {
            JobData::Storage(_, result) => Self::Storage(Box::new(storage(result, detail))),
            JobData::Protection(_, ProtectionResult { scenarios, combined_mem_hog }) => {
                let scenario = |scenario: &ScenarioResult| match scenario {
                    ScenarioResult::MemHog(run) => Some(hog(run, detail)),
                    ScenarioResult::MemHogTune(tuning) => {
                        tuning.final_run.as_ref().map(|run| hog(run, detail))
                    }
                };
                let mem_hog = combined_mem_hog.as_ref().map(|run| Box::new(hog(run, detail)));
                Self::Protection { scenarios: scenarios.iter().map(scenario).collect(), mem_hog }
            }
            JobData::Sweep(record, Some(result)) => {
                let numbered = ProbeView::all(record, result).into_iter().enumerate();
                Self::IocostQos {
                    probes: numbered.filter_map(|(run, found)| Some(probe(run, found?, detail))).collect(),
                }
            }
            JobData::Tune(_, result) => {
                let named = |(name, series): (String, &Series)| {
                    let Series { data, outliers, lines, error } = series.clone();
                    (name, SeriesDetails { samples: data, outliers, curve: lines.points, error })
                };
                Self::IocostTune { series: result.named_series().into_iter().map(named).collect() }
            }
            _ => return None,
        })
    }
}

fn probe(run: usize, probe: ProbeView<'_>, detail: Detail) -> ProbeDetails {
    ProbeDetails {
        run,
        vrate: probe.result.vrate.clone(),
        io_latency: latencies(&probe.result.iolat),
        storage: storage(&probe.result.stor, detail.of_probe()),
        final_run: probe.final_run().map(|run| hog(run, detail.of_probe())),
    }
}

fn storage(result: &StorageResult, detail: Detail) -> StorageDetails {
    StorageDetails {
        footprint: result.mem_size,
        footprint_stdev: result.mem_size_stdev,
        mem_usage: result.mem_usage,
        mem_usage_stdev: result.mem_usage_stdev,
        io_latency: latencies(&result.iolat),
        resources: tables(&[("all", &result.all_rstat), ("final", &result.final_rstat)], detail),
    }
}

fn hog(run: &HogResult, detail: Detail) -> HogDetails {
    let parts = [("root", &run.root_rstat), ("workload", &run.work_rstat), ("system", &run.sys_rstat)];
    HogDetails {
        baseline_rps: run.base_rps,
        baseline_lat: run.base_lat,
        baseline_lat_stdev: run.base_lat_stdev,
        vrate: run.vrate,
        vrate_stdev: run.vrate_stdev,
        io_usage: run.io_usage,
        io_unused: run.io_unused,
        hog_io_usage: run.hog_io_usage,
        hog_io_loss: run.hog_io_loss,
        hog_bytes: run.hog_bytes,
        hog_lost_bytes: run.hog_lost_bytes,
        isol: run.isol.clone(),
        lat_imp: run.lat_imp.clone(),
        work_csv: run.work_csv,
        io_latency: latencies(&run.iolat),
        resources: tables(&parts, detail),
    }
}

fn latencies(ReadWrite(read, write): &ReadWrite<LatencyTable>) -> Latencies {
    Latencies { read: read.clone(), write: write.clone() }
}

fn tables(parts: &[(&'static str, &ResourceStat)], detail: Detail) -> Option<Resources> {
    let Detail::Full { stats, .. } = detail else { return None };
    let by_label = |rows: Vec<Row>| {
        rows.into_iter().map(|row| (row.label.trim_end_matches('%').to_owned(), row.dist)).collect()
    };
    let part_tables = |stat| {
        let all = [("overview", resources::overview(stat))]
            .into_iter()
            .chain(resources::kernel_tables(stat, stats));
        all.map(|(name, rows)| (name, by_label(rows))).collect()
    };
    Some(parts.iter().map(|(name, stat)| (*name, part_tables(stat))).collect())
}
