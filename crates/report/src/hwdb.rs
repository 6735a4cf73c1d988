//! A drive's solutions as a udev hwdb entry, which systemd's `iocost` helper reads.

use isobench_results::file::FileError;
use isobench_results::hwdb;
use isobench_results::job::Job;
use isobench_results::tune::TuneResult;
use serde::Serialize;

use crate::source::Source;
use crate::text::{Page, put};
use crate::tune;

/// In order of preference: systemd applies the first unless told otherwise.
const LISTED: [&str; 4] = ["isolation", "isolated-bandwidth", "bandwidth", "naive"];

#[derive(Serialize)]
pub struct Entry {
    /// Any of these selects the drive.
    matches: Vec<String>,
    /// `NAME=VALUE` lines.
    properties: Vec<String>,
}

impl Entry {
    /// `None` without a solution that hwdb has a place for.
    pub fn of(job: &Job, result: &TuneResult, by_firmware: bool) -> Result<Option<Self>, FileError> {
        let system = job.sysinfo()?.sysreqs_report.ok_or_else(|| FileError::BadJob {
            job: job.spec.label(),
            part: "sysinfo",
            cause: "it does not name the drive".to_owned(),
        })?;
        let firmwares = match &result.pool {
            _ if !by_firmware => vec!["*".to_owned()],
            Some(pool) if !pool.firmwares.is_empty() => {
                pool.firmwares.iter().map(|name| hwdb::literal(name)).collect()
            }
            _ => vec![hwdb::literal(&system.scr_dev_fwrev)],
        };
        let model = hwdb::literal(&system.scr_dev_model);
        let matches = firmwares.iter().map(|firmware| hwdb::match_line(&model, firmware)).collect();

        let listed: Vec<&str> =
            LISTED.into_iter().filter(|name| result.solutions.contains_key(*name)).collect();
        let by_latency = result.solutions.keys().map(String::as_str).filter(|name| name.starts_with("rlat"));
        let mut properties = vec![format!("IOCOST_SOLUTIONS={}", listed.join(" "))];
        for name in listed.iter().copied().chain(by_latency) {
            properties.extend(hwdb::properties(name, &result.solutions[name].params()));
        }
        Ok((properties.len() > 1).then_some(Self { matches, properties }))
    }
}

pub fn write(page: &mut Page, job: &Job, by_firmware: bool) -> Result<(), FileError> {
    let result: TuneResult = job.result()?;
    put!(page, "# {}", tune::headline(&result));
    for (label, note) in Source::of(job)?.notes(&result) {
        put!(page, "# {label}: {note}");
    }
    match Entry::of(job, &result, by_firmware)? {
        Some(Entry { matches, properties }) => {
            matches.iter().for_each(|line| page.line(line));
            properties.iter().for_each(|line| put!(page, "  {line}"));
        }
        None => put!(page, "# no entry: hwdb takes solutions named {} or rlat...", LISTED.join(", ")),
    }
    Ok(())
}
