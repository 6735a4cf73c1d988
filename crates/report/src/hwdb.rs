//! A drive's solutions as a udev hwdb entry, which systemd's `iocost` helper reads.

use isobench_model::file::FileError;
use isobench_model::hwdb::{self, LISTED};
use isobench_model::job::Job;
use isobench_model::sysinfo::Drive;
use isobench_model::tune::TuneResult;
use serde::Serialize;

use crate::source::Source;
use crate::text::{Page, put};
use crate::tune;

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
        let drive = drive_of(job)?;
        let matches = match &result.measured.pool {
            Some(pool) if by_firmware && pool.firmwares.len() > 1 => {
                let of_firmware = |name: &String| hwdb::match_lines(&drive.with_firmware(name), true);
                pool.firmwares.iter().flat_map(of_firmware).collect()
            }
            _ => hwdb::match_lines(&drive, by_firmware),
        };
        let properties = hwdb::properties_of_all(&result.solved.solutions);
        Ok((!properties.is_empty()).then_some(Self { matches, properties }))
    }
}

fn drive_of(job: &Job) -> Result<Drive, FileError> {
    job.sysinfo()?.sysreqs_report.map(|system| system.drive()).ok_or_else(|| FileError::BadJob {
        job: job.spec.label(),
        part: "sysinfo",
        cause: "it does not name the drive".to_owned(),
    })
}

pub fn write(page: &mut Page, job: &Job, by_firmware: bool) -> Result<(), FileError> {
    let result: TuneResult = job.result()?;
    put!(page, "# {}", tune::headline(&result));
    for (label, note) in Source::of(job)?.notes(&result) {
        put!(page, "# {label}: {note}");
    }
    let drive = drive_of(job)?;
    if let Some(warning) = drive.short_names_warning().filter(|_| by_firmware || drive.model_may_be_cut()) {
        put!(page, "# warning: {warning}");
        page.line("# Until then, put ID_MODEL and ID_REVISION from `udevadm info DEVICE` in the key.");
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
