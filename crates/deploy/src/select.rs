//! Picks a candidate and its disk, and checks the guards. All parameters pass through here before they are used.

use std::path::Path;

use isobench_analysis::trust::{
    Expected, IntendedUse, Judged, MeasuredOn, Params, SafetyReport, Testbed, Waivers, judge,
};
use isobench_model::extension::Provenance;
use isobench_model::iocost::Model;
use isobench_model::lab_disk::LabDisk;
use isobench_model::recipe::Recipe;
use isobench_model::sysinfo::{Drive, Likeness};
use isobench_telemetry::block::Disk;

use crate::candidate::{Candidate, NAME_THE_DISK, Wish};
use crate::deployment::{Control, Source};
use crate::error::{Result, refuse};
use crate::machine::Disks;
use crate::notes::{Note, Notes};

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// The disk among these that the parameters are for.
    Here(&'a Disks<'a>),
    /// A test on this machine, on the disk of its work directory.
    HostTest(Option<&'a Disk>),
    /// A test in the lab, on the disk that the user named, if any.
    LabTest(Option<LabDisk>),
    /// A disk of another machine, which the user names.
    NamedElsewhere,
    /// Each drive that has the name of the measured one.
    EveryLikeDrive,
}

#[derive(Clone, Debug)]
pub struct Choice {
    /// The index of the chosen candidate.
    pub index: usize,
    /// The disk of this machine that the parameters are for.
    pub disk: Option<Disk>,
    pub control: Control,
    pub source: Source,
    /// The speed of the drive that was measured, if that was in another machine.
    pub expected: Option<Expected>,
    /// Whether the choice passed a guard only because a flag waived it.
    pub is_waived: bool,
}

pub fn select(
    candidates: &[Candidate],
    destination: Destination<'_>,
    wish: &Wish<'_>,
    notes: &mut Notes,
) -> Result<Choice> {
    let root = if let Destination::Here(disks) = destination { disks.root } else { Path::new("/") };
    let index = fitting_candidate(candidates, destination, root)?;
    let (candidate, measured_on) = (&candidates[index], candidates[index].measured_on());
    let disk = match (destination, &measured_on) {
        // A missing disk is reported after the guards, which may have a better reason to refuse.
        (Destination::Here(disks), Some(measured_on)) => disks.like(measured_on).map(Some),
        (Destination::Here(disks), None) => Ok(Some(disks.named_by(match candidate {
            Candidate::Imported(imported) => &imported.sets,
            _ => &[],
        })?)),
        (Destination::HostTest(disk), _) => Ok(disk.cloned()),
        _ => Ok(None),
    };
    let found = disk.as_ref().ok().and_then(Option::as_ref);
    let drive = found.map(|disk| disk.drive(root));
    let testbed = destination.testbed(drive.as_ref());
    let offer = candidate.offer(wish, found, root, testbed.is_some(), notes)?;

    let intended_use = match (&measured_on, testbed, destination) {
        (Some(measured_on), Some(testbed), _) => IntendedUse::Test(measured_on, testbed),
        (Some(measured_on), _, Destination::EveryLikeDrive) => {
            if !matches!(candidate, Candidate::Listed(..)) && !has_telling_name(measured_on) {
                refuse!("its drive has no name that tells it from other disks; {NAME_THE_DISK}");
            }
            IntendedUse::Hwdb(measured_on)
        }
        (Some(measured_on), ..) => IntendedUse::Disk(measured_on, drive.as_ref()),
        (None, ..) => offer
            .set
            .zip(drive.as_ref())
            .map_or(IntendedUse::Shown, |(set, drive)| IntendedUse::Named(set, drive)),
    };
    let (safety_report, name) = (
        offer.evidence.map_or_else(|| intended_use.safety_report(), |evidence| judge(evidence, intended_use)),
        &offer.source.solution,
    );
    enforce_guards(&safety_report, name, wish.waivers, notes)?;
    if let (Some(Params::Solved(result, solution)), None) = (offer.evidence, testbed) {
        let scale = isobench_report::scales(solution.scale_factor, solution.read_scale);
        let assurance = isobench_report::assurance(result, solution);
        notes.0.extend(assurance.map(|text| Note::Info(format!("{name} has a scale of {scale}: {text}"))));
        let doubt = safety_report.doubt.as_ref().filter(|_| result.defect(solution).is_none());
        doubt.into_iter().for_each(|doubt| notes.warn(format!("{name} {doubt}")));
    }
    Ok(Choice {
        index,
        disk: disk?,
        control: offer.control,
        source: offer.source,
        expected: offer.expected,
        is_waived: !safety_report.objections.is_empty(),
    })
}

/// Notes the safety report's warnings, and fails at any guard that no flag waives. `name` is the solution's.
pub fn enforce_guards(
    safety_report: &SafetyReport,
    name: &str,
    waivers: Waivers,
    notes: &mut Notes,
) -> Result<()> {
    safety_report.warnings.iter().for_each(|text| notes.warn(text));
    safety_report.overridden(name, waivers)?.into_iter().for_each(|text| notes.warn(text));
    Ok(())
}

impl Choice {
    /// The model that a governor can start from. A volume's holds both of its caps with no other setting.
    pub(crate) fn starting_model(&self) -> Option<Model> {
        let fixed =
            || self.control.setting()?.params().map(|params| params.model.scaled(params.qos.max / 100.0));
        let of_caps = self.source.volume.map(|volume| volume.lines(None).model);
        self.control.adaptive().map_or_else(|| of_caps.or_else(fixed), |adaptive| adaptive.start)
    }

    /// The settings that `protect` makes beside the parameters.
    pub(crate) fn recipe(&self, has_background: bool) -> Recipe {
        match (self.source.volume, self.control) {
            (_, Control::Adaptive(_)) => Recipe::default(),
            (Some(volume), _) => volume.set_up(has_background).1,
            (None, Control::Iocost(setting)) => Recipe::of(&setting, self.source.write_bound),
            (None, Control::Other(_)) => Recipe::default(),
        }
    }
}

impl Destination<'_> {
    fn testbed(self, drive: Option<&Drive>) -> Option<Testbed<'_>> {
        match self {
            Self::HostTest(_) => Some(Testbed::Host(drive)),
            Self::LabTest(disk) => Some(Testbed::Lab(disk)),
            _ => None,
        }
    }
}

fn has_telling_name(MeasuredOn { drive, provenance, .. }: &MeasuredOn) -> bool {
    drive.name_identifies() && !drive.model_may_be_cut() && *provenance != Provenance::Virtual
}

/// The index of the only candidate, or else of the one that is for a drive here and, among those, for its firmware.
/// A test finds out what a name does not tell, so it takes the latest of the candidates that fit equally well.
fn fitting_candidate(candidates: &[Candidate], destination: Destination<'_>, root: &Path) -> Result<usize> {
    if candidates.len() == 1 {
        return Ok(0);
    }
    let drives: Vec<Drive> = match destination {
        Destination::Here(disks) => disks.eligible().iter().map(|disk| disk.drive(root)).collect(),
        Destination::HostTest(disk) => disk.iter().map(|disk| disk.drive(root)).collect(),
        Destination::LabTest(_) => Vec::new(),
        _ => refuse!("it has several tuning results; leave -D out, and each goes to its own drive"),
    };
    let fits = |measured_on: &MeasuredOn, by_firmware: bool| {
        drives.iter().any(|here| {
            measured_on.likeness(here) == Likeness::Same
                && (!by_firmware || measured_on.drive.covers_firmware_of(here))
        })
    };
    let mut left: Vec<(usize, MeasuredOn)> = candidates
        .iter()
        .enumerate()
        .filter_map(|(index, each)| Some((index, each.measured_on()?)))
        .collect();
    if let Some(testbed) = destination.testbed(drives.first()) {
        let is_testable =
            |measured_on| IntendedUse::Test(measured_on, testbed).safety_report().objections.is_empty();
        let best = left.iter().max_by_key(|(_, measured_on)| {
            (is_testable(measured_on), fits(measured_on, false), fits(measured_on, true))
        });
        return Ok(best.map_or(0, |(index, _)| *index));
    }
    for by_firmware in [false, true] {
        if left.len() > 1 {
            left.retain(|(_, measured_on)| fits(measured_on, by_firmware));
        }
    }
    match &left[..] {
        [(index, _)] => Ok(*index),
        _ => refuse!(
            "it has several tuning results, and {} are for a drive and firmware here; name the disk with -D, or merge \
             them into one",
            left.len()
        ),
    }
}
