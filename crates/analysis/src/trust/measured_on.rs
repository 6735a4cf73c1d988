//! Where parameters come from, as far as that bears on where they may go.

use isobench_model::control_comparison::ControlComparison;
use isobench_model::extension::Provenance;
use isobench_model::job::Job;
use isobench_model::lab_disk::LabDisk;
use isobench_model::percentile::Criterion;
use isobench_model::sysinfo::{Drive, Likeness};

#[derive(Clone, Debug)]
pub struct MeasuredOn {
    pub provenance: Provenance,
    pub drive: Drive,
    /// The disks that a verification found to be as fast as `drive`.
    pub proven: Vec<Drive>,
    pub lab_disk: Option<LabDisk>,
    pub criterion: Criterion,
    /// The names of the requirements that the run missed.
    pub missed: Vec<String>,
    pub warnings: Vec<String>,
}

impl MeasuredOn {
    /// A drive of this provenance, with nothing else known against it.
    pub fn new(provenance: Provenance, drive: Drive) -> Self {
        let (proven, missed, warnings) = Default::default();
        Self { provenance, drive, proven, lab_disk: None, criterion: Criterion::default(), missed, warnings }
    }

    pub fn of(job: &Job) -> Self {
        let mut measured_on = Self::new(job.provenance(), job.drive().unwrap_or_default());
        measured_on.missed = job.sysinfo.sysreqs_missed.keys().map(|name| format!("{name:?}")).collect();
        if let Some(extension) = job.extension() {
            let quick = "this is from a quick run, with short windows; tune without --quick for production";
            measured_on.lab_disk = extension.origin.lab_disk;
            measured_on.warnings.extend(extension.origin.profile.name.is_quick().then(|| quick.to_owned()));
            measured_on.warnings.extend(extension.warnings.iter().map(|warning| warning.text.clone()));
        }
        if let Some(result) = job.tuned() {
            measured_on.criterion = result.measured.criterion;
            measured_on.proven = result.own_verifications().filter_map(|each| each.drive.clone()).collect();
            measured_on.warnings.extend(result.measured.pool.iter().flat_map(|pool| pool.warnings.clone()));
        }
        measured_on
    }

    pub fn for_comparison(ControlComparison { origin, system, warnings, .. }: &ControlComparison) -> Self {
        let quick = "this is from a quick run, with short windows; try without --quick for production";
        let quick = origin.profile.name.is_quick().then(|| quick.to_owned());
        Self {
            lab_disk: origin.lab_disk,
            warnings: quick.into_iter().chain(warnings.iter().map(|warning| warning.text.clone())).collect(),
            ..Self::new(origin.provenance, system.as_ref().map(|system| system.drive()).unwrap_or_default())
        }
    }

    pub fn likeness(&self, disk: &Drive) -> Likeness {
        match self.drive.likeness(disk) {
            // Some virtual disks are known as such only by the bus that they are on.
            Likeness::Same if self.provenance != Provenance::Virtual => Likeness::Same,
            Likeness::Same | Likeness::Unknown => {
                let is_it =
                    |known: &Drive| known.fingerprint.is_some() && known.fingerprint == disk.fingerprint;
                let is_known = is_it(&self.drive) || self.proven.iter().any(is_it);
                if is_known { Likeness::Same } else { Likeness::Unknown }
            }
            other => other,
        }
    }
}
