//! The summaries of `iocost-params` and `hashd-params`, and those parameters wherever they recur.

use isobench_results::file::FileError;
use isobench_results::iocost::{IocostParams, Model};
use isobench_results::job::Job;
use isobench_results::parse;
use isobench_results::records::{HashdRecord, IocostParamsRecord};
use isobench_results::service::HashdParams;
use isobench_results::units::Bytes;

use crate::source::Source;
use crate::text::{Page, put};

pub fn write_iocost(page: &mut Page, job: &Job) -> Result<(), FileError> {
    let IocostParamsRecord { model, qos, .. } = job.record()?;
    write_model_and_qos(page, 0, IocostParams { model, qos });
    Ok(())
}

pub fn write_hashd(page: &mut Page, job: &Job) -> Result<(), FileError> {
    let record: HashdRecord = job.record()?;
    put!(page, "Params: log_bps={}", log_bps(job, "log-bps")?);
    page.gap();
    put!(page, "Result: {}", hashd(&record.params));
    Ok(())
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
pub fn write_sizing(page: &mut Page, job: &Job, knobs: &HashdParams, log_key: &str) -> Result<(), FileError> {
    let log_bps = log_bps(job, log_key)?;
    put!(page, "Params: hash_size={} rps_max={} log_bps={log_bps}", knobs.hash_size, knobs.rps_max);
    page.gap();
    Ok(())
}

/// No record holds it, so it comes from the job's properties or else from its profile.
fn log_bps(job: &Job, key: &str) -> Result<Bytes, FileError> {
    match job.spec.first_group().get(key, parse::size) {
        Ok(Some(given)) => Ok(given),
        _ => Ok(Source::of(job)?.profile().service.log_bps),
    }
}
