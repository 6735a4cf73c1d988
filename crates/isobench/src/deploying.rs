//! The flags that `apply` and `protect` share, and what both print of a disk.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use isobench_analysis::trust::{Guard, Waivers};
use isobench_analysis::tune::Solve;
use isobench_deploy::{
    Candidate, Change, Choice, Database, Lifetime, Machine, Notes, Parameters, Request, Selection, Usage,
    Wish,
};
use isobench_host::{DiskChoice, require_root};
use isobench_linux::journal::Journal;
use isobench_model::iocost::{IocostParams, Setting};
use isobench_results::Opened;
use isobench_telemetry::block::Disk;
use isobench_tui::noting;
use serde::Serialize;

use crate::db::PolicyArgs;

use crate::output::Format;

#[derive(Debug, Default, Args)]
pub struct ApplyArgs {
    /// The solution's name, or auto for the kernel's own model [default: the one that the file or the drive's entry recommends]
    solution: Option<String>,

    /// Keep it across reboots
    #[arg(long)]
    pub persist: bool,

    /// Take a result from an emulated or simulated disk
    #[arg(long)]
    pub allow_emulated: bool,

    /// Get past one guard: threshold, verification, latency, speed or drive
    #[arg(long, value_name = "GUARD", value_delimiter = ',')]
    pub waive: Vec<Guard>,

    /// Instead of a result: give each disk its entry in a database, a build of one, a build's index.json, or an hwdb file
    #[arg(long, value_name = "DIR")]
    pub database: Option<PathBuf>,

    /// Where a firmware was not measured, take the model's best entry
    #[arg(long)]
    pub any_firmware: bool,

    #[command(flatten)]
    pub policy: PolicyArgs,
}

impl ApplyArgs {
    /// A playbook passes an empty name for the default.
    pub fn solution(&self) -> Option<&str> {
        self.solution.as_deref().filter(|name| !name.is_empty())
    }

    pub fn lifetime(&self) -> Lifetime {
        if self.persist { Lifetime::Persistent } else { Lifetime::ThisBoot }
    }
}

pub struct Deploying<'a> {
    pub args: &'a ApplyArgs,
    pub file: Option<&'a Path>,
    pub disk: DiskChoice,
    pub solve: Solve,
    pub force: bool,
    pub is_dry_run: bool,
    pub format: Format,
}

impl Deploying<'_> {
    pub fn waivers(&self) -> Waivers {
        Waivers::new(self.force, self.args.allow_emulated).naming(&self.args.waive)
    }

    /// A dry run has no journal. Read the machine after this: undoing a cut-off run may change what is in force.
    pub fn open_journal(&self, command: &str) -> Result<Option<Journal>> {
        if self.is_dry_run {
            return Ok(None);
        }
        require_root(command)?;
        isobench_runner::lock_and_recover().map(Some)
    }

    pub fn machine(&self) -> Result<Machine> {
        Ok(Machine::read(Path::new("/"), &self.disk.all_named()?)?)
    }

    pub fn database(&self, path: PathBuf) -> Database {
        let mut policy = self.args.policy.policy();
        let named =
            self.args.solution().map(|name| isobench_db::Choice { model: None, solution: name.to_owned() });
        policy.choices.splice(..0, named);
        Database { path, policy, any_firmware: self.args.any_firmware, solve: self.solve }
    }

    /// The parameters that the command line names, if it names any.
    pub fn named_parameters(&self) -> Result<Option<Parameters>> {
        let is_auto = self.args.solution().is_some_and(|name| name.eq_ignore_ascii_case(Setting::AUTO));
        Ok(match (self.file, &self.args.database) {
            (Some(path), _) => Some(Parameters::Candidates(Opened::open(path)?.candidates(path)?)),
            (None, Some(path)) => Some(Parameters::Database(self.database(path.clone()))),
            (None, None) => is_auto.then(|| Parameters::Candidates(vec![Candidate::Auto])),
        })
    }

    /// An error of `work` names the file, if there is one. `label` is that file as `status` will name it.
    pub fn wishing<T>(
        &self,
        verb: &str,
        label: fn(&Path) -> String,
        has_background: bool,
        work: impl FnOnce(&Wish<'_>, &mut Notes) -> Result<T, isobench_deploy::DeployError>,
    ) -> Result<T> {
        let file = self.file.map(label).unwrap_or_default();
        let wish =
            Wish { solution: self.args.solution(), file: &file, waivers: self.waivers(), has_background };
        let outcome = noting(|notes| work(&wish, notes));
        match self.file {
            Some(path) => outcome.with_context(|| format!("cannot {verb} {}", path.display())),
            None => Ok(outcome?),
        }
    }

    /// `protect` gives its `units`, with the disks that they use.
    pub fn choose(
        &self,
        parameters: &Parameters,
        machine: &Machine,
        units: Option<(&Request, &Usage)>,
    ) -> Result<Selection> {
        let (named, used) =
            (self.disk.all_named()?, units.map(|(_, usage)| usage.disks()).unwrap_or_default());
        let absolute = |path: &Path| path::absolute(path).as_deref().unwrap_or(path).display().to_string();
        self.wishing(
            "apply",
            absolute,
            units.is_some_and(|(request, _)| request.has_background()),
            |wish, notes| {
                let mut selection = parameters.choose(machine, &named, &used, wish, notes)?;
                units.map(|_| selection.keep_others(machine, wish)).transpose()?;
                Ok(selection)
            },
        )
    }

    /// What became of each disk that gets iocost, once the changes are made or, in a dry run, listed.
    pub fn applied<'s>(
        &self,
        selection: &'s Selection,
        changes: &[Change],
        machine: &Machine,
    ) -> Vec<Applied<'s>> {
        let applied = |(disk, choice): &'s (Disk, Choice)| {
            let setting = choice.control.setting()?;
            let changed = changes.iter().any(|change| {
                matches!(change, Change::Iocost { disk: target, .. } | Change::Persist { disk: target, .. } if target.number == disk.number)
            });
            let (is_done, persisted_by) = (!self.is_dry_run || !changed, machine.persisted_by(disk));
            if let Some(earlier) = persisted_by.as_ref().filter(|_| changed && !self.args.persist) {
                isobench_tui::notice(&format!(
                    "{} sets the earlier parameters again at the disk's next udev event; --persist replaces it",
                    earlier.display()
                ));
            }
            let shown = machine.iocost_state(disk).and_then(|state| state.active()).filter(|_| is_done);
            Some(Applied {
                solution: &choice.source.solution,
                device: &disk.name,
                disk,
                params: shown.or(setting.params()),
                in_force: !self.is_dry_run,
                changed,
                persisted_by: persisted_by.filter(|_| self.args.persist && is_done),
            })
        };
        selection.chosen.iter().filter_map(applied).collect()
    }
}

#[derive(Serialize)]
pub struct Applied<'a> {
    pub solution: &'a str,
    device: &'a str,
    #[serde(skip)]
    pub disk: &'a Disk,
    /// The kernel's own parameters are not known until they are in force.
    #[serde(flatten)]
    pub params: Option<IocostParams>,
    pub in_force: bool,
    pub changed: bool,
    pub persisted_by: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Skipped<'a> {
    device: &'a str,
    reason: &'a str,
}

pub fn skipped(selection: &Selection) -> Vec<Skipped<'_>> {
    selection.skipped.iter().map(|each| Skipped { device: &each.disk.name, reason: &each.reason }).collect()
}
