//! What each source of parameters has for one kind of drive.

use std::path::Path;

use isobench_analysis::control_comparison::{Conclusion, Table};
use isobench_analysis::trust::{self, Expected, MeasuredOn, Params, Waivers};
use isobench_db::{DriveEntry, Policy};
use isobench_model::control::IoControl;
use isobench_model::control_comparison::{Configuration, ControlComparison};
use isobench_model::hwdb;
use isobench_model::imported::{DiskMatch, Form, ParameterSet};
use isobench_model::iocost::Setting;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::{Drive, Likeness};
use isobench_model::volume::Volume;
use isobench_resctl::file::ResultFile;
use isobench_telemetry::block::Disk;

use crate::deployment::{Control, DiskPolicy, Source};
use crate::error::{DeployError, Result, refuse};
use crate::imported::{Imported, solution_in};
use crate::notes::Notes;

pub(crate) const AUTO_SOURCE: &str = "the kernel's own model";
/// The name of the solution that a disk had in force already.
pub(crate) const IN_FORCE: &str = "live";
pub(crate) const NAME_THE_DISK: &str =
    "name the disk for the udev rule with -D, as /dev/disk/by-id/NAME; it need not be here";

#[derive(Clone)]
pub enum Candidate {
    /// An `iocost-tune` job, with its index in its file.
    Tuned(usize, Box<Job>),
    Imported(Imported),
    /// A result of `try`.
    Tried(Box<ControlComparison>),
    /// An entry of a database, with what the keeper of the fleet asks of it.
    Listed(Box<DriveEntry>, Policy),
    /// The kernel's own model.
    Auto,
    Caps(Volume),
    InForce(Setting, Source),
    /// What an earlier command gave a disk.
    Stored(Control, Source),
}

/// What the user asks of the candidates.
#[derive(Clone, Copy, Default)]
pub struct Wish<'a> {
    /// Without a name, a candidate offers the solution that it recommends.
    pub solution: Option<&'a str>,
    /// The name that `status` will show for the candidates' file.
    pub file: &'a str,
    pub waivers: Waivers,
    pub has_background: bool,
}

/// One solution, before the guards have seen it.
pub(crate) struct Offer<'a> {
    pub control: Control,
    pub source: Source,
    /// Parameters that are worked out here, or are in force already, have no evidence to judge.
    pub evidence: Option<Params<'a>>,
    pub set: Option<&'a ParameterSet>,
    /// The speed of the drive that was measured, if that was in another machine.
    pub expected: Option<Expected>,
}

impl Offer<'_> {
    fn new(setting: Setting, solution: &str, text: String) -> Self {
        let source = Source { solution: solution.to_owned(), text, ..Source::default() };
        Self { control: Control::Iocost(setting), source, evidence: None, set: None, expected: None }
    }
}

impl Candidate {
    /// Returns each tuning result of a file, or else its bare model.
    pub fn all_in(file: &ResultFile) -> Result<Vec<Self>> {
        if let Some(model) = file.lone_model()?.and_then(Imported::from_model) {
            return Ok(vec![Self::Imported(model)]);
        }
        let indices = file.find(&JobSpec::new(Kind::IocostTune))?;
        indices.into_iter().map(|index| Ok(Self::Tuned(index, Box::new(file.job(index)?)))).collect()
    }

    /// A volume's parameters are worked out again, since they depend on whether there is a background.
    pub(crate) fn of_policy(policy: &DiskPolicy) -> Self {
        policy.source.volume.map_or_else(|| Self::Stored(policy.control, policy.source.clone()), Self::Caps)
    }

    /// The job that measured this candidate, if the file has that job.
    pub fn job(&self) -> Option<&Job> {
        match self {
            Self::Tuned(_, job) => Some(job),
            Self::Imported(imported) => imported.job.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn measured_on(&self) -> Option<MeasuredOn> {
        match self {
            Self::Tried(comparison) => Some(MeasuredOn::for_comparison(comparison)),
            // The lines of an hwdb entry say themselves which drives it is for.
            Self::Listed(entry, _) => entry.hwdb_lines.is_empty().then(|| entry.measured_on()),
            _ => self.job().map(MeasuredOn::of),
        }
    }

    /// Whether this candidate is for such a drive, or `None` if it names no drive.
    pub(crate) fn fits(&self, drive: &Drive) -> Option<bool> {
        match (self, self.measured_on()) {
            (_, Some(measured_on)) => Some(measured_on.likeness(drive) == Likeness::Same),
            (Self::Imported(imported), None) => {
                imported.sets.iter().map(|set| set.is_named_for(drive)).max()?
            }
            _ => None,
        }
    }

    /// The hwdb lines by which udev would find this candidate's drives.
    pub(crate) fn match_lines(&self, by_firmware: bool) -> Result<Vec<String>> {
        match (self, self.measured_on()) {
            (Self::Listed(entry, _), None) => Ok(entry.hwdb_lines.clone()),
            (Self::Listed(..), Some(MeasuredOn { drive, .. })) => match drive.short_names_warning() {
                Some(reason) => Err(DeployError::Refused(reason)),
                None => Ok(hwdb::match_lines(&drive, true)),
            },
            (_, Some(measured_on)) => Ok(hwdb::match_lines(&measured_on.drive, by_firmware)),
            (Self::Imported(Imported { sets, .. }), None) => match &sets[..] {
                [ParameterSet { disk_match: DiskMatch::Names(lines), .. }] => Ok(lines.clone()),
                _ => {
                    refuse!("it names no drive, and a disk's number can change at any boot; {NAME_THE_DISK}")
                }
            },
            _ => refuse!("{NAME_THE_DISK}"),
        }
    }

    /// A test of a result of `try` gets the parameters that it started from, and not its winner.
    pub(crate) fn offer(
        &self,
        wish: &Wish<'_>,
        disk: Option<&Disk>,
        root: &Path,
        is_test: bool,
        notes: &mut Notes,
    ) -> Result<Offer<'_>> {
        let file = wish.file;
        Ok(match self {
            Self::Tuned(_, job) => tuned_offer(job, wish)?,
            Self::Imported(imported) => {
                imported_offer(imported.form, imported.set_for(disk, root)?, wish, notes)?
            }
            Self::Tried(comparison) => {
                let (name, control) = match &comparison.iocost {
                    Some(base) if is_test => (Configuration::Iocost, IoControl::Cost(base.params)),
                    None if is_test => refuse!("it has no model"),
                    _ => tried_control(comparison, wish.solution, notes)?,
                };
                Offer {
                    control: control.into(),
                    evidence: control.iocost().map(Params::Imported),
                    ..Offer::new(Setting::Auto, &name.to_string(), format!("the result of `try` in {file}"))
                }
            }
            Self::Listed(entry, policy) => listed_offer(entry, policy, notes)?,
            Self::Auto => {
                notes.warn(
                    "the kernel's own model promises no isolation: it is a guess for any disk, and has no latency target, \
                     so it may throttle far too much or not at all",
                );
                Offer::new(Setting::Auto, Setting::AUTO, AUTO_SOURCE.to_owned())
            }
            Self::Caps(volume) => {
                if volume.needs_background() && !wish.has_background {
                    notes.warn(
                        "on a volume this fast, IOs near the size where both caps meet lose up to half of their \
                         throughput; name the neighbour with --background to avoid that",
                    );
                }
                let setting = Setting::User(volume.set_up(wish.has_background).0);
                let mut offer = Offer::new(setting, "caps", volume.to_string());
                offer.source.volume = Some(*volume);
                offer
            }
            Self::InForce(setting, source) => {
                if let Some((disk, text)) =
                    disk.zip(setting.params().and_then(|params| params.qos.period_warning()))
                {
                    notes.warn(format!("{} keeps the parameters that it has, but {text}", disk.name));
                }
                let mut offer = Offer::new(*setting, IN_FORCE, source.text.clone());
                offer.source.write_bound = source.write_bound;
                offer
            }
            Self::Stored(control, source) => {
                Offer { control: *control, source: source.clone(), evidence: None, set: None, expected: None }
            }
        })
    }
}

fn tuned_offer<'a>(job: &'a Job, wish: &Wish<'_>) -> Result<Offer<'a>> {
    let Some(result) = job.tuned() else { refuse!("it has no tuning result") };
    let name = wish.solution.unwrap_or(result.default_solution());
    let solution = trust::solution_named(result, name)?;
    let text = format!("the {name} solution of {}", wish.file);
    let mut offer = Offer::new(Setting::User(solution.deployed()), name, text);
    offer.source.write_bound = result.measured.write_bound(solution);
    // A merge is what a database or a fleet hands on.
    let expected = result.measured.pool.as_ref().map(|_| Expected::Peak(result.measured.base.model));
    Ok(Offer { evidence: Some(Params::Solved(result, solution)), expected, ..offer })
}

fn imported_offer<'a>(
    form: Form,
    set: &'a ParameterSet,
    wish: &Wish<'_>,
    notes: &mut Notes,
) -> Result<Offer<'a>> {
    let ((name, params), file) = (solution_in(set, wish.solution)?, wish.file);
    set.notes.iter().for_each(|note| notes.warn(note));
    notes.warn_once(form.disclaimer());
    let (text, expected) = match form {
        Form::Hwdb => (format!("the {name} solution of {file}"), Some(Expected::of_entry(set, params))),
        _ => (format!("the parameters in {file}"), None),
    };
    let offer = Offer::new(set.automatic.unwrap_or(Setting::User(params)), name, text);
    Ok(Offer { evidence: Some(Params::Imported(params)), set: Some(set), expected, ..offer })
}

fn listed_offer<'a>(entry: &DriveEntry, policy: &Policy, notes: &mut Notes) -> Result<Offer<'a>> {
    let (name, listed) = policy.solution_in(entry).map_err(DeployError::Refused)?;
    let (params, is_hwdb) = (listed.params(), !entry.hwdb_lines.is_empty());
    entry.warnings.iter().filter(|_| is_hwdb).for_each(|text| notes.warn(text));
    if listed.is_doubtful() {
        notes.warn(format!("{name} is at {}", listed.assurance()));
    }
    Ok(Offer {
        evidence: Some(if is_hwdb { Params::Imported(params) } else { Params::Listed(params) }),
        expected: Some(listed.expected()),
        ..Offer::new(Setting::User(params), name, format!("the {name} solution of a database"))
    })
}

/// Returns the control of this name, or else the one that the verdict chose.
fn tried_control(
    comparison: &ControlComparison,
    name: Option<&str>,
    notes: &mut Notes,
) -> Result<(Configuration, IoControl)> {
    let table = Table::of(comparison);
    let configuration = match (name, Conclusion::of(comparison, &table)) {
        (_, Conclusion::Unfinished) => refuse!("it is unfinished; the command that began it resumes it"),
        (Some(name), _) => {
            name.parse::<Configuration>().map_err(|cause| DeployError::Refused(cause.to_string()))?
        }
        (None, verdict) => match verdict.choice() {
            Some(winner) => winner,
            None => refuse!(
                "its verdict is {verdict}, so it has no winner; to deploy a control all the same, name it after the command"
            ),
        },
    };
    let Some(figures) = table.get(configuration) else { refuse!("{configuration} was skipped in it") };
    if configuration.is_control() && !table.is_better_than_none(figures) {
        notes.warn(format!("{configuration} did no better than no control, beyond the noise"));
    }
    Ok((configuration, figures.control.deployed()))
}
