//! The intended uses of parameters, and what each asks of the result that they come from.

use isobench_model::extension::Provenance;
use isobench_model::imported::ParameterSet;
use isobench_model::iocost::Model;
use isobench_model::lab_disk::LabDisk;
use isobench_model::percentile::Criterion;
use isobench_model::sysinfo::{Drive, Likeness};

use super::measured_on::MeasuredOn;
use super::safety_report::{Guard, SafetyReport};

/// What 8 lanes of PCIe 6.0 carry, in bytes and in IOs of 4 KiB.
const MOST_BPS: u64 = 64_000_000_000;
const MOST_IOPS: u64 = 16_000_000;
/// These floors are under the slowest hard disks and memory cards.
const LEAST_BPS: u64 = 1_000_000;
const LEAST_IOPS: u64 = 10;

#[derive(Clone, Copy)]
pub enum IntendedUse<'a> {
    /// The parameters are shown to a reader, beside the result's origin.
    Shown,
    /// `apply` sets them on a disk. The drive is `None` if no disk was found.
    Disk(&'a MeasuredOn, Option<&'a Drive>),
    /// They go to this drive, from a source that at most names the drives that it is for.
    Named(&'a ParameterSet, &'a Drive),
    /// `verify` tests them.
    Test(&'a MeasuredOn, Testbed<'a>),
    /// They go to every drive of the same name, through udev.
    Hwdb(&'a MeasuredOn),
    /// They go to other people's drives, with this base model.
    Database(&'a MeasuredOn, Model),
}

#[derive(Clone, Copy)]
pub enum Testbed<'a> {
    /// The lab, with the disk that the user named, if they named one.
    Lab(Option<LabDisk>),
    Host(Option<&'a Drive>),
}

impl IntendedUse<'_> {
    /// What stands against this use, whichever of a result's solutions it is for.
    pub fn safety_report(self) -> SafetyReport {
        let mut safety_report = SafetyReport::default();
        self.weigh(&mut safety_report);
        safety_report
    }

    pub(super) fn weigh(self, safety_report: &mut SafetyReport) {
        match self {
            Self::Shown => {}
            Self::Disk(measured_on, disk) => {
                safety_report.object_if(Guard::Origin, stand_in(measured_on));
                safety_report
                    .object_if(Guard::Drive, disk.and_then(|disk| other_drive(measured_on, disk, false)));
                safety_report.warnings.extend(disk.and_then(|disk| other_firmware(&measured_on.drive, disk)));
                pass_on_warnings(measured_on, safety_report);
            }
            Self::Named(set, disk) => {
                let text =
                    || format!("it is for {}, not for {}, {}", set.disk_match, disk.device, describe(disk));
                safety_report.object_if(Guard::Drive, (set.is_named_for(disk) == Some(false)).then(text));
            }
            Self::Test(measured_on, testbed) => {
                safety_report.object_if(Guard::Drive, other_testbed(measured_on, testbed))
            }
            Self::Hwdb(measured_on) => {
                safety_report.object_if(Guard::Origin, stand_in(measured_on));
                safety_report.object_if(Guard::Sharing, unidentified(measured_on));
                pass_on_warnings(measured_on, safety_report);
            }
            Self::Database(measured_on, base) => {
                let MeasuredOn { criterion, provenance, .. } = measured_on;
                let weak = criterion.is_weak().then(|| {
                    format!(
                        "its criterion, {criterion}, is weaker than the standard {}, and promises nothing; measure \
                         again without isol-pct and isol-thr",
                        Criterion::default()
                    )
                });
                safety_report.object_if(Guard::Origin, stand_in(measured_on));
                safety_report.object_if(Guard::Sharing, unidentified(measured_on));
                safety_report.object_if(Guard::Sharing, weak);
                safety_report
                    .object_if(Guard::Sharing, implausible(base).filter(|_| !provenance.is_stand_in()));
                safety_report.object_if(
                    Guard::Sharing,
                    missed(measured_on).map(|text| text + "; mend them and measure again"),
                );
            }
        }
    }
}

fn pass_on_warnings(measured_on: &MeasuredOn, safety_report: &mut SafetyReport) {
    safety_report
        .warnings
        .extend(missed(measured_on).into_iter().chain(measured_on.warnings.iter().cloned()));
}

fn missed(MeasuredOn { missed, .. }: &MeasuredOn) -> Option<String> {
    (!missed.is_empty()).then(|| format!("its run missed requirements ({})", missed.join(", ")))
}

fn stand_in(MeasuredOn { provenance, .. }: &MeasuredOn) -> Option<String> {
    provenance.is_stand_in().then(|| format!("its disk was {}", provenance.name()))
}

fn unidentified(MeasuredOn { provenance, drive, .. }: &MeasuredOn) -> Option<&'static str> {
    if *provenance == Provenance::Virtual {
        Some(
            "its disk is a virtual or cloud one, and others of that name may have any speed; tune each kind of volume",
        )
    } else {
        (!drive.has_name()).then_some("its drive has no model name, so no other machine could find it")
    }
}

fn implausible(base: Model) -> Option<String> {
    let is_odd = |(name, value): &(&str, u64)| {
        !if name.ends_with("bps") { LEAST_BPS..=MOST_BPS } else { LEAST_IOPS..=MOST_IOPS }.contains(value)
    };
    let (name, value) = Model::NAMES.into_iter().zip(base.values()).find(is_odd)?;
    Some(format!("its speed is implausible: no drive has {name}={value}; measure it again"))
}

fn describe(drive: &Drive) -> String {
    match drive.has_name() {
        true => format!("a {:?} of {}", drive.model(), drive.size),
        false => format!("a nameless disk of {}", drive.size),
    }
}

/// A test measures the disk's speed, and so finds out what its name does not tell.
fn other_drive(measured_on: &MeasuredOn, disk: &Drive, is_test: bool) -> Option<String> {
    let (measured, device) = (describe(&measured_on.drive), &disk.device);
    match measured_on.likeness(disk) {
        Likeness::Same => None,
        Likeness::Unknown if is_test => None,
        Likeness::Unknown => Some(format!(
            "it is for {measured}, whose name identifies no drive, so {device} may have another speed; \
             `isobench verify` finds that out"
        )),
        Likeness::OtherSize | Likeness::OtherModel => {
            Some(format!("it is for {measured}, not for {device}, {}", describe(disk)))
        }
    }
}

fn other_firmware(measured: &Drive, disk: &Drive) -> Option<String> {
    (measured.is_same_model(disk) && !measured.covers_firmware_of(disk)).then(|| {
        format!(
            "it was measured with firmware {:?}, and this disk has {:?}",
            measured.firmware(),
            disk.firmware()
        )
    })
}

fn other_testbed(measured_on: &MeasuredOn, testbed: Testbed<'_>) -> Option<String> {
    match (measured_on.lab_disk, testbed) {
        (Some(_), Testbed::Host(_)) => Some("it is from the lab, so add --lab".to_owned()),
        (Some(theirs), Testbed::Lab(named)) => {
            named.filter(|ours| *ours != theirs).map(|_| format!("its lab disk was {theirs}"))
        }
        (None, Testbed::Lab(_)) => {
            Some(format!("it is for {}, not for the lab", describe(&measured_on.drive)))
        }
        (None, Testbed::Host(disk)) => other_drive(measured_on, disk?, true),
    }
}
