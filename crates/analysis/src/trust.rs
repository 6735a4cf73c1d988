//! Whether given parameters may go onto a given disk, and why not.

use isobench_model::annex::{Origin, Provenance};
use isobench_model::iocost::Qos;
use isobench_model::job::Job;
use isobench_model::lab_disk::LabDisk;
use isobench_model::parse;
use isobench_model::search::Outcome;
use isobench_model::sysinfo::{Drive, SystemReport};
use isobench_model::tune::{Solution, Solutions, TuneResult};
use isobench_model::units::percent;
use isobench_model::verification::Verification;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it has no solution {name:?}: {why}")]
    NoSolution { name: String, why: String },
    #[error("it does not name its drive")]
    NoDrive,
    #[error(
        "it has several tuning results, and {0} are for a drive and firmware here; name the disk with -D, or merge \
         them into one"
    )]
    Ambiguous(usize),
    #[error("its disk was {}; --allow-emulated applies it all the same", .0.name())]
    StandIn(Provenance),
    #[error("{name} {defect}; --force applies it all the same")]
    Unsafe { name: String, defect: String },
    #[error("it is for a {:?} of {}, not for {}, a {:?} of {}; --force applies it all the same", measured.model(), measured.size, found.device, found.model(), found.size)]
    OtherDrive { measured: Box<Drive>, found: Box<Drive> },
}

/// Why a solution cannot be tested on the disk at hand.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("it is from the lab, so add --lab")]
    FromLab,
    #[error("its lab disk was {0}")]
    OtherLabDisk(LabDisk),
    #[error("it is for a {0:?}, not for the lab")]
    NotFromLab(String),
    #[error("it is for a {measured:?}, not for this machine's {found:?}")]
    OtherDrive { measured: String, found: String },
}

/// What may go on, with a warning if there is cause for one.
pub type Permitted = Result<Option<String>, Refusal>;

pub fn solution_named<'a>(result: &'a TuneResult, name: &str) -> Result<&'a Solution, Refusal> {
    let Solutions { solutions, unsolved, .. } = &result.solved;
    solutions.get(name).ok_or_else(|| {
        let stored: Vec<&str> = solutions.keys().map(String::as_str).collect();
        Refusal::NoSolution {
            name: name.to_owned(),
            why: unsolved.get(name).cloned().unwrap_or_else(|| parse::suggest(name, &stored)),
        }
    })
}

pub fn drive_of(job: &Job) -> Result<Drive, Refusal> {
    job.system().map(SystemReport::drive).ok_or(Refusal::NoDrive)
}

/// The only job, or else the only one that is for one of these drives.
pub fn job_for(mut jobs: Vec<Job>, drives: &[Drive]) -> Result<Job, Refusal> {
    for by_firmware in [false, true] {
        let fits = |drive: Drive| {
            drives
                .iter()
                .any(|here| drive.is_same_model(here) && (!by_firmware || drive.covers_firmware_of(here)))
        };
        if jobs.len() > 1 {
            jobs.retain(|job| drive_of(job).is_ok_and(fits));
        }
    }
    <[Job; 1]>::try_from(jobs).map(|[job]| job).map_err(|jobs| Refusal::Ambiguous(jobs.len()))
}

pub fn of_origin(origin: Option<&Origin>, allow_emulated: bool) -> Permitted {
    let warning = "this is from a quick run, with short windows; tune without --quick for production";
    match origin {
        Some(origin) if origin.provenance != Provenance::Hardware && !allow_emulated => {
            Err(Refusal::StandIn(origin.provenance))
        }
        _ => Ok(origin.filter(|origin| origin.profile.is_quick()).map(|_| warning.to_owned())),
    }
}

pub fn of_solution(result: &TuneResult, name: &str, force: bool) -> Permitted {
    match defect(result, solution_named(result, name)?) {
        Some(defect) if !force => Err(Refusal::Unsafe { name: name.to_owned(), defect }),
        defect => Ok(defect.map(|defect| format!("{name} {defect}"))),
    }
}

pub fn of_drive(measured: Drive, found: Drive, force: bool) -> Permitted {
    match measured.is_same_model(&found) {
        false if !force => Err(Refusal::OtherDrive { measured: measured.into(), found: found.into() }),
        is_same => Ok((is_same && !measured.covers_firmware_of(&found)).then(|| {
            format!(
                "it was measured with firmware {:?}, and this disk has {:?}",
                measured.firmware(),
                found.firmware()
            )
        })),
    }
}

/// `named` is the lab disk that the user asked for, if they asked for one.
pub fn mismatch(job: &Job, here: &Origin, named: Option<LabDisk>) -> Option<Mismatch> {
    let measured = job.system().map_or("", |system| system.scr_dev_model.trim()).to_owned();
    match (job.origin().and_then(|origin| origin.lab_disk), here.lab_disk) {
        (Some(_), None) => Some(Mismatch::FromLab),
        (Some(theirs), Some(_)) => {
            named.filter(|ours| *ours != theirs).map(|_| Mismatch::OtherLabDisk(theirs))
        }
        (None, Some(_)) => Some(Mismatch::NotFromLab(measured)),
        (None, None) => here
            .host
            .as_ref()
            .filter(|host| host.drive != measured)
            .map(|host| Mismatch::OtherDrive { measured, found: host.drive.clone() }),
    }
}

/// Why a stored solution should not be put in force, if it should not.
pub fn defect(result: &TuneResult, solution: &Solution) -> Option<String> {
    let Qos { rpct, rlat, wpct, wlat, .. } = solution.qos;
    if result.measured.misses_threshold(solution) {
        Some(shortfall(result, solution))
    } else if let Some(failed) = result.verification_of(solution).filter(|latest| !latest.passed()) {
        Some(failure(failed).replace("failed on", "failed verification on"))
    } else if (rpct > 0.0 && rlat.0 == 0) || (wpct > 0.0 && wlat.0 == 0) {
        Some("has a latency target of 0, which no disk meets".to_owned())
    } else {
        None
    }
}

/// Says by how much `solution` misses the threshold.
fn shortfall(result: &TuneResult, solution: &Solution) -> String {
    let (reached, needed) =
        (percent(solution.isol.unwrap_or(0.0)), percent(result.measured.criterion.threshold));
    format!(
        "misses its threshold: isol-{} is {reached}%, under {needed}%",
        result.measured.criterion.percentile
    )
}
/// Why it did not pass, after the solution's name.
pub fn failure(verification: &Verification) -> String {
    match verification.outcome() {
        Outcome::Starved => {
            "starved the service of IO, so it needs a higher scale or a smaller footprint".to_owned()
        }
        Outcome::CouldNotTell => {
            "could not be verified; mend what the warnings name, and verify again".to_owned()
        }
        Outcome::Protected | Outcome::Disturbed => {
            format!("failed on {}", verification.failures().join(" and "))
        }
    }
}
