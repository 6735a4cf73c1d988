//! What the flags ask of any command that measures.

use std::path::PathBuf;

use anyhow::{Context, Result};
use isobench_analysis::trust::Waivers;
use isobench_analysis::tune::Solve;
use isobench_deploy::{Candidate, Choice, Destination, Wish, select};
use isobench_experiments::Overrides;
use isobench_host::{DiskChoice, MemProfile, ProfileChoice};
use isobench_lab::LabChoice;
use isobench_model::extension::Origin;
use isobench_model::iocost::IocostParams;
use isobench_model::lab_disk::LabDisk;
use isobench_model::units::Bytes;
use isobench_tui::{Console, noting};

#[derive(Clone, Debug)]
pub struct MachineChoice {
    /// Without a lab, the run measures this machine's own disk.
    pub lab: Option<LabChoice>,
    pub disk: DiskChoice,
    pub profile: ProfileChoice,
}

impl MachineChoice {
    pub fn origin(&self) -> Result<Origin> {
        Ok(match &self.lab {
            Some(lab) => self.profile.in_lab(lab.disk.unwrap_or_default())?,
            None => self.profile.on_host(&self.disk.survey())?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Purpose {
    Tune,
    Verify,
    Demo,
    Tour,
    Try,
    Run,
}

#[derive(Clone, Copy, Debug)]
pub enum Consent {
    Given,
    /// The function fails unless the user agrees.
    Ask(fn() -> Result<()>),
    /// The command only says what it would do.
    DryRun,
}

#[derive(Clone, Debug)]
pub struct Measuring {
    pub purpose: Purpose,
    pub machine: MachineChoice,
    pub overrides: Overrides,
    pub available_memory: Option<Bytes>,
    /// Whether the host's live iocost parameters are the base.
    pub uses_live_model: bool,
    pub force: bool,
    pub consent: Consent,
    pub solve: Solve,
    pub console: Console,
}

impl Measuring {
    pub fn is_dry_run(&self) -> bool {
        matches!(self.consent, Consent::DryRun)
    }

    /// The parameters in force on the host, if they are to be the base.
    pub(crate) fn live_model(&self) -> Result<Option<IocostParams>> {
        let live = || self.machine.disk.survey().iocost().and_then(|state| state.active());
        let lack = "--iocost-from-sys needs iocost to be on for the disk; `apply` turns it on";
        self.uses_live_model.then(|| live().context(lack)).transpose()
    }

    /// Chooses the parameters to test on the run's disk. `lab_disk` is the one that a result from the lab must be for.
    pub fn select(
        &self,
        candidates: &[Candidate],
        solution: Option<&str>,
        lab_disk: Option<LabDisk>,
    ) -> Result<Choice> {
        let disk = self.machine.lab.is_none().then(|| self.machine.disk.survey().disk.ok());
        let testbed =
            disk.as_ref().map_or(Destination::LabTest(lab_disk), |disk| Destination::HostTest(disk.as_ref()));
        let wish = Wish { solution, waivers: Waivers::new(self.force, false), ..Wish::default() };
        Ok(noting(|notes| select(candidates, testbed, &wish, notes))?)
    }

    /// The flags that a later command needs to add to the same file, and that the file cannot tell.
    pub fn flags(&self) -> Vec<(&'static str, String)> {
        let MachineChoice { lab, disk, profile } = &self.machine;
        let path = |path: &PathBuf| path.to_string_lossy().into_owned();
        let memory = profile.memory.filter(|_| lab.is_none()).map(|memory| match memory {
            MemProfile::Gib(gib) => gib.to_string(),
            MemProfile::Off => "off".to_owned(),
        });
        let flags = [
            ("--lab-kernel", lab.as_ref().and_then(|lab| lab.kernel.clone())),
            ("-d", disk.dir.as_ref().map(path)),
            ("-D", disk.device.clone().filter(|_| lab.is_none())),
            ("-M", memory),
            ("--mem-margin", profile.margin.map(|margin| margin.to_string())),
            ("--no-mglru", (lab.is_none() && profile.keeps_mglru == Some(false)).then(String::new)),
            ("--profile-changes", profile.changes.as_ref().map(path)),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))).collect()
    }
}
