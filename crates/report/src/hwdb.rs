//! A drive's solutions as a udev hwdb entry, which systemd's `iocost` helper reads.

use isobench_model::hwdb::{self, LISTED};
use isobench_model::job::{Job, JobError};
use isobench_model::sysinfo::{Drive, SystemReport};
use isobench_model::tune::TuneResult;
use serde::Serialize;

use crate::text::{Page, put};
use crate::view::{JobView, tune};

#[derive(Serialize)]
pub struct HwdbEntry {
    /// Any of these selects the drive.
    matches: Vec<String>,
    /// `NAME=VALUE` lines.
    properties: Vec<String>,
}

impl HwdbEntry {
    /// `None` without a solution that hwdb has a place for.
    pub fn of(job: &Job, result: &TuneResult, by_firmware: bool) -> Result<Option<Self>, JobError> {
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

fn drive_of(job: &Job) -> Result<Drive, JobError> {
    job.system()
        .map(SystemReport::drive)
        .ok_or_else(|| JobError::damaged(&job.spec, "sysinfo", "it does not name the drive"))
}

pub fn write(
    page: &mut Page,
    view @ JobView { job, .. }: &JobView<'_>,
    result: &TuneResult,
    by_firmware: bool,
) -> Result<(), JobError> {
    put!(page, "# {}", tune::headline(result));
    for (label, note) in view.notes(result) {
        put!(page, "# {label}: {note}");
    }
    let drive = drive_of(job)?;
    if let Some(warning) = drive.short_names_warning().filter(|_| by_firmware || drive.model_may_be_cut()) {
        put!(page, "# warning: {warning}");
        page.line("# Until then, put ID_MODEL and ID_REVISION from `udevadm info DEVICE` in the key.");
    }
    match HwdbEntry::of(job, result, by_firmware)? {
        Some(HwdbEntry { matches, properties }) => {
            matches.iter().for_each(|line| page.line(line));
            properties.iter().for_each(|line| put!(page, "  {line}"));
        }
        None => put!(page, "# no entry: hwdb takes solutions named {} or rlat...", LISTED.join(", ")),
    }
    Ok(())
}
