//! A drive's solutions as a udev hwdb entry, which systemd's `iocost` helper reads.

use isobench_analysis::trust::{
    Guard, IntendedUse, MeasuredOn, Objection, Params, SafetyReport, Waivers, judge,
};
use isobench_model::hwdb::{self, LISTED};
use isobench_model::job::{Job, JobError};
use isobench_model::sysinfo::Drive;
use isobench_model::tune::TuneResult;
use serde::Serialize;

use crate::text::{Page, put};
use crate::view::{JobView, tune};

#[derive(Serialize)]
pub struct HwdbEntry {
    /// Any one of these lines selects the drive.
    matches: Vec<String>,
    /// `NAME=VALUE` lines.
    properties: Vec<String>,
}

impl HwdbEntry {
    /// Returns `None` unless a solution passes the safety checks and has a name that hwdb takes.
    pub fn of(
        job: &Job,
        result: &TuneResult,
        by_firmware: bool,
        force: bool,
    ) -> Result<Option<Self>, JobError> {
        let drive = drive_of(job)?;
        let matches = match &result.measured.pool {
            Some(pool) if by_firmware && pool.firmwares.len() > 1 => {
                let firmware_lines = |name: &String| hwdb::match_lines(&drive.with_firmware(name), true);
                pool.firmwares.iter().flat_map(firmware_lines).collect()
            }
            _ => hwdb::match_lines(&drive, by_firmware),
        };
        let (measured_on, mut offered) = (MeasuredOn::of(job), result.solved.solutions.clone());
        offered.retain(|name, solution| {
            judge(Params::Solved(result, solution), IntendedUse::Hwdb(&measured_on))
                .overridden(name, waivers(force))
                .is_ok()
        });
        let properties = hwdb::properties_of_all(&offered);
        Ok((!properties.is_empty()).then_some(Self { matches, properties }))
    }
}

/// An emulated disk's entry matches only such disks, and its comments say what it is.
fn waivers(force: bool) -> Waivers {
    Waivers::new(force, true)
}

/// The warnings that whoever installs the entry must see. A comment in the entry is easy to miss.
pub fn warnings(job: &Job, result: &TuneResult, force: bool) -> Vec<String> {
    let measured_on = MeasuredOn::of(job);
    let SafetyReport { objections, warnings, .. } = IntendedUse::Hwdb(&measured_on).safety_report();
    let drive_warnings = objections.into_iter().map(|Objection { guard, text }| match guard {
        Guard::Origin => text,
        _ => format!("there is no hwdb entry: {text}"),
    });
    let solution_warnings = tune::in_order(result).into_iter().flat_map(|(name, solution)| {
        let outcome =
            judge(Params::Solved(result, solution), IntendedUse::Shown).overridden(name, waivers(force));
        outcome.unwrap_or_else(|refusal| vec![format!("left out as UNSAFE: {refusal}")])
    });
    warnings.into_iter().chain(drive_warnings).chain(solution_warnings).collect()
}

fn drive_of(job: &Job) -> Result<Drive, JobError> {
    job.drive().ok_or_else(|| JobError::damaged(&job.spec, "sysinfo", "it does not name the drive"))
}

pub fn write(
    page: &mut Page,
    view @ JobView { job, .. }: &JobView<'_>,
    result: &TuneResult,
    by_firmware: bool,
    force: bool,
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
    match HwdbEntry::of(job, result, by_firmware, force)? {
        Some(HwdbEntry { matches, properties }) => {
            matches.iter().for_each(|line| page.line(line));
            properties.iter().for_each(|line| put!(page, "  {line}"));
        }
        None => {
            match IntendedUse::Hwdb(&MeasuredOn::of(job)).safety_report().overridden("", waivers(force)) {
                Err(refusal) => put!(page, "# no entry: {refusal}"),
                Ok(_) => {
                    put!(page, "# no entry: hwdb takes safe solutions named {} or rlat...", LISTED.join(", "))
                }
            }
        }
    }
    Ok(())
}
