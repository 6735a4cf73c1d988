//! The summaries of `iocost-params` and `hashd-params`, and those parameters wherever they recur.

use isobench_model::baseline::{Baseline, ParameterRun};
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::job::Job;
use isobench_model::parse;
use isobench_model::records::{HashdRecord, IocostParamsRecord};
use isobench_model::service::HashdParams;
use isobench_model::units::Bytes;
use isobench_report::text::{Page, put};
use isobench_report::verification::rate_of;

pub fn write_iocost(
    page: &mut Page,
    &IocostParamsRecord { model, qos, ref extension, .. }: &IocostParamsRecord,
) {
    write_model_and_qos(page, 0, IocostParams { model, qos });
    extension
        .iter()
        .flat_map(|extension| &extension.baseline)
        .for_each(|baseline| write_baseline(page, baseline));
}

fn write_baseline(page: &mut Page, baseline: &Baseline) {
    page.gap();
    put!(page, "{:9} {:>10} {:>7} {:>6}  burst", "", "sustained", "spread", "time");
    for ParameterRun { name, sustained, spread, steady, burst, seconds } in &baseline.parameters {
        let burst = burst.map_or_else(
            || "none seen".to_owned(),
            |burst| format!("{} for {:.0} s", rate_of(name, burst.rate), burst.seconds.0),
        );
        let (rate, note) = (rate_of(name, *sustained), if *steady { "" } else { "; never steady" });
        put!(page, "{name:9} {rate:>10} {:>6.1}% {:>4.0} s  {burst}{note}", 100.0 * spread, seconds.0);
    }
    page.gap();
    page.line("What the disk did, over what the model allows:");
    baseline.checks.iter().for_each(|check| put!(page, "  {:.2}  {}", check.ratio, check.load));
}

pub fn write_hashd(page: &mut Page, job: &Job, record: &HashdRecord) {
    put!(page, "Params: log_bps={}", log_bps(job, "log-bps"));
    page.gap();
    put!(page, "Result: {}", hashd(&record.params));
}

pub fn write_model_and_qos(page: &mut Page, indent: usize, IocostParams { model, qos }: IocostParams) {
    let Model { rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops } = model;
    put!(page, "{:indent$}iocost model: rbps={rbps} rseqiops={rseqiops} rrandiops={rrandiops}", "");
    put!(page, "{:indent$}              wbps={wbps} wseqiops={wseqiops} wrandiops={wrandiops}", "");
    put!(page, "{:indent$}iocost QoS: {qos}", "");
}

pub fn hashd(params: &HashdParams) -> String {
    let HashdParams { hash_size, rps_max, chunk_pages, fake_cpu_load, .. } = *params;
    let (footprint, fake) = (params.footprint(), if fake_cpu_load { " fake_cpu_load" } else { "" });
    format!("hash_size={hash_size} rps_max={rps_max} mem_actual={footprint} chunk_pages={chunk_pages}{fake}")
}

/// The settings that a footprint was searched with. `log_key` is the job's property for log writes.
pub fn write_sizing(page: &mut Page, job: &Job, knobs: &HashdParams, log_key: &str) {
    let log_bps = log_bps(job, log_key);
    put!(page, "Params: hash_size={} rps_max={} log_bps={log_bps}", knobs.hash_size, knobs.rps_max);
    page.gap();
}

/// No record holds the log's rate, so it comes from the job's properties or else from its profile.
fn log_bps(job: &Job, key: &str) -> Bytes {
    job.spec
        .first_group()
        .get(key, parse::size)
        .ok()
        .flatten()
        .unwrap_or_else(|| job.profile().service.log_bps)
}
