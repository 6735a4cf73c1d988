//! Which parameters go onto which disk of this machine, for `apply` and `protect`.

use std::path::{self, Path};

use anyhow::{Result, bail};
use isobench_analysis::trust::{self, Expected, Judged, Params, Pedigree, Route, Ruling, Waivers, judge};
use isobench_db::{Directory, Grant, Policy, Query};
use isobench_host::DiskChoice;
use isobench_host::apply::{self, Assignment};
use isobench_host::protect::Alternative;
use isobench_model::contest::Contest;
use isobench_model::given::{Form, ParameterSet};
use isobench_model::iocost::Setting;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::{Drive, Likeness};
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::volume::Volume;
use isobench_report::printable;
use isobench_resctl::file::ResultFile;
use isobench_telemetry::block::Disk;

use crate::source::{Given, Source, choice_of, solution_of};
use crate::stored::tuned;

pub const AUTO_DISCLAIMER: &str = "the kernel's own model promises no isolation: it is a guess for any disk, and has no latency \
                                   target, so it may throttle far too much or not at all";

pub struct Pick {
    pub solution: String,
    pub assignment: Assignment,
    /// Of parameters that were measured on another machine.
    pub expected: Option<Expected>,
}

/// What a contest's choice comes to.
pub enum Deployment {
    Iocost(Box<Pick>),
    Other(Box<Alternative>),
}

#[derive(Default)]
pub struct Picks {
    pub served: Vec<Pick>,
    /// Each with the reason.
    pub skipped: Vec<(Disk, String)>,
}

impl Pick {
    pub fn of_volume(disk: Disk, volume: Volume, has_background: bool) -> Self {
        warn_of_price(volume, has_background);
        let assignment = Assignment::of_volume(disk, volume, has_background);
        Self { solution: "caps".to_owned(), assignment, expected: None }
    }
}

pub fn warn_of_price(volume: Volume, has_background: bool) {
    if volume.needs_background() && !has_background {
        warn(
            "on a volume this fast, IOs near the size where both caps meet lose up to half of their throughput; \
             name the neighbour with --background to avoid that",
        );
    }
}

impl From<Pick> for Picks {
    fn from(pick: Pick) -> Self {
        Self { served: vec![pick], skipped: Vec::new() }
    }
}

pub fn warn(text: impl AsRef<str>) {
    isobench_tui::log(&printable(&format!("warning: {}", text.as_ref())));
}

/// Passes its warnings on, and fails at any guard that stands.
pub fn heed(ruling: &Ruling, name: &str, waivers: Waivers) -> Result<()> {
    ruling.warnings.iter().for_each(warn);
    ruling.overridden(name, waivers)?.iter().for_each(warn);
    Ok(())
}

/// As [`heed`], and says how sure the solution is.
pub fn heed_solved(
    result: &TuneResult,
    solution: &Solution,
    name: &str,
    route: Route<'_>,
    waivers: Waivers,
) -> Result<()> {
    let ruling = judge(Params::Solved(result, solution), route);
    heed(&ruling, name, waivers)?;
    if let Some(assurance) = isobench_report::assurance(result, solution) {
        isobench_tui::log(&format!(
            "{name} has a scale of {:.1}%: {assurance}",
            100.0 * solution.scale_factor
        ));
    }
    ruling
        .doubt
        .iter()
        .filter(|_| result.defect(solution).is_none())
        .for_each(|doubt| warn(format!("{name} {doubt}")));
    Ok(())
}

/// As `status` will name it, from any folder.
fn whole(path: &Path) -> String {
    path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}

fn drive(disk: &Disk) -> Drive {
    disk.drive(Path::new("/"))
}

pub struct Picker<'a> {
    pub disk: &'a DiskChoice,
    pub solution: Option<&'a str>,
    pub waivers: Waivers,
}

impl Picker<'_> {
    pub fn auto(&self) -> Result<Pick> {
        let disk = self.disk.named()?.map_or_else(apply::only_disk, Ok)?;
        warn(AUTO_DISCLAIMER);
        let assignment = Assignment::new(disk, Setting::Auto, "the kernel's own model".to_owned());
        Ok(Pick { solution: Setting::AUTO.to_owned(), assignment, expected: None })
    }

    pub fn of_file(&self, source: &Source, path: &Path) -> Result<Pick> {
        match source {
            Source::Result(stored) => self.of_result(stored),
            Source::Given(given) => self.of_given(given, path),
            Source::Contest(contest) => match self.of_contest(contest, path)? {
                Deployment::Iocost(pick) => Ok(*pick),
                Deployment::Other(_) => {
                    bail!("its choice is not iocost, and is set on units; `isobench protect` deploys it")
                }
            },
        }
    }

    pub fn of_contest(&self, contest: &Contest, path: &Path) -> Result<Deployment> {
        let ((name, control), pedigree) = (choice_of(contest, self.solution)?, Pedigree::of_contest(contest));
        let disk = self.disk_like(&pedigree)?;
        let found = disk.as_ref().ok().map(drive);
        let route = Route::Disk(&pedigree, found.as_ref());
        heed(
            &control.iocost().map_or_else(|| route.ruling(), |params| judge(Params::Given(params), route)),
            &name.to_string(),
            self.waivers,
        )?;
        Ok(match control.iocost_setting() {
            Some(setting) => {
                let assignment = Assignment::new(disk?, setting, format!("the contest in {}", whole(path)));
                Deployment::Iocost(Box::new(Pick { solution: name.to_string(), assignment, expected: None }))
            }
            None => Deployment::Other(Box::new(Alternative { disk: disk?, control })),
        })
    }

    /// Its error waits until the guards have spoken.
    fn disk_like(&self, pedigree: &Pedigree) -> Result<Result<Disk>> {
        let mut fitting = self.disk.disks()?;
        fitting
            .retain(|disk| self.disk.device.is_some() || pedigree.likeness(&drive(disk)) == Likeness::Same);
        Ok(<[Disk; 1]>::try_from(fitting)
            .map(|[only]| only)
            .or_else(|_| Ok(apply::disk_for(&pedigree.drive.sysfs_model)?)))
    }

    fn of_result(&self, stored: &ResultFile) -> Result<Pick> {
        let jobs =
            stored.find(&JobSpec::new(Kind::IocostTune))?.into_iter().map(|place| stored.jobs[place].read());
        let job = trust::job_for(
            jobs.collect::<Result<_, _>>()?,
            &self.disk.disks()?.iter().map(drive).collect::<Vec<_>>(),
        )?;
        let (result, pedigree) = (tuned(&job)?, Pedigree::of(&job));
        let name = self.solution.unwrap_or(result.default_solution());
        let (solution, disk) = (trust::solution_named(result, name)?, self.disk_like(&pedigree)?);
        heed_solved(
            result,
            solution,
            name,
            Route::Disk(&pedigree, disk.as_ref().ok().map(drive).as_ref()),
            self.waivers,
        )?;
        let source = format!("the {name} solution of {}", whole(&stored.path));
        let assignment = Assignment::new(disk?, Setting::User(solution.deployed()), source);
        // A merge is what a database or a fleet hands on.
        let expected = result.measured.pool.as_ref().map(|_| Expected::Peak(result.measured.base.model));
        Ok(Pick { solution: name.to_owned(), assignment, expected })
    }

    fn of_given(&self, given: &Given, path: &Path) -> Result<Pick> {
        let pedigree = given.job.as_deref().map(Pedigree::of);
        let disk = match (&pedigree, self.disk.named()?) {
            (Some(pedigree), _) => self.disk_like(pedigree)?,
            (None, Some(named)) => Ok(named),
            (None, None) => Ok(disk_named_by(&given.sets, self.disk.disks()?)?),
        };
        let (set, found) = (given.set_for(disk.as_ref().ok())?, disk.as_ref().ok().map(drive));
        let (name, params) = solution_of(set, self.solution)?;
        let route = match (&pedigree, &found) {
            (Some(pedigree), found) => Route::Disk(pedigree, found.as_ref()),
            (None, Some(found)) => Route::Named(set, found),
            (None, None) => Route::Shown,
        };
        set.notes.iter().map(String::as_str).chain([given.form.disclaimer()]).for_each(warn);
        heed(&judge(Params::Given(params), route), name, self.waivers)?;
        let source = given.describe(name, &whole(path));
        let expected = (given.form == Form::Hwdb).then(|| Expected::of_entry(set, params));
        Ok(Pick {
            solution: name.to_owned(),
            assignment: Assignment::new(disk?, Setting::User(params), source),
            expected,
        })
    }

    /// A disk that the database cannot serve is no failure: most machines of a fleet have one.
    pub fn of_database(
        &self,
        directory: &Directory,
        policy: &Policy,
        any_firmware: bool,
        disks: Vec<Disk>,
    ) -> Result<Picks> {
        let mut picks = Picks::default();
        for disk in disks {
            let answer = directory.find(&Query::Disk(&drive(&disk)), any_firmware).pop();
            let granted = apply::obstacle(&disk)
                .map_or(Ok(()), Err)
                .and_then(|()| answer.as_ref().ok_or("it has no entry")?.grant(policy, self.waivers));
            match granted {
                Ok(Grant { solution, params, expected, warnings }) => {
                    warnings.iter().for_each(|text| warn(format!("{}: {text}", disk.name)));
                    let source = format!("the {solution} solution of a database");
                    let assignment = Assignment::new(disk, Setting::User(params), source);
                    picks.served.push(Pick { solution, assignment, expected: Some(expected) });
                }
                Err(reason) if self.disk.device.is_some() => bail!("cannot apply to {disk}: {reason}"),
                Err(reason) => picks.skipped.push((disk, reason)),
            }
        }
        Ok(picks)
    }
}

/// A device number is not enough, since it may be from another machine or another boot.
fn disk_named_by(sets: &[ParameterSet], mut disks: Vec<Disk>) -> Result<Disk> {
    disks.retain(|disk| sets.iter().any(|set| set.is_named_for(&drive(disk)) == Some(true)));
    match disks.len() {
        0 => Ok(apply::only_disk()?),
        1 => Ok(disks.remove(0)),
        count => bail!(
            "it has entries for {count} disks here; name one with -D, or give the file to --database for all of them"
        ),
    }
}
