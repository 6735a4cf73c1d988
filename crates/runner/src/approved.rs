//! Where a run takes place, and all that comes before it there: checks, the list of changes, the dry run and consent.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use isobench_experiments::Options;
use isobench_host::doctor::{self, Status};
use isobench_host::rig_process::RigProcess;
use isobench_host::{MemProfile, RequiredResources, Takeover, TakeoverPlan, likely_writes, require_root};
use isobench_lab::{LabChoice, LabRig};
use isobench_linux::journal::{Journal, Owner};
use isobench_model::extension::{Origin, Warning};
use isobench_model::rig::{RequiredFeatures, Rig};
use isobench_model::units::{Bytes, Seconds};
use isobench_report::{NextCommand, printable};
use isobench_tui::Logger;
use serde::Serialize;

use crate::request::{Consent, Measuring, Purpose};

const EMULATOR_RETRIES: u32 = 2;

/// A dry run ends with this as its error, as `--help` does in clap. The caller prints it, and succeeds.
#[derive(Debug, Default, Serialize, thiserror::Error)]
#[error("{text}")]
pub struct DryRunReport {
    changes: Vec<String>,
    lasting: Vec<String>,
    warnings: Vec<Warning>,
    seconds: Seconds,
    writes: Option<Bytes>,
    #[serde(skip)]
    text: String,
}

impl DryRunReport {
    pub(crate) fn without_changes(seconds: Seconds) -> Self {
        let text = format!("This changes nothing on this machine, and takes about {}.", duration(seconds));
        Self { seconds, text, ..Self::default() }
    }
}

/// What is known beforehand of a run's size.
pub struct Forecast {
    pub features: RequiredFeatures,
    pub time: Seconds,
    pub generating: Seconds,
    pub wbps: Option<Bytes>,
}

/// A run that may begin.
pub struct ApprovedRun {
    location: Location,
    pub options: Options,
    /// The findings, as `doctor` prints them.
    pub findings: String,
}

enum Location {
    Lab(LabChoice),
    Host { journal: Journal, plan: Box<TakeoverPlan>, starts_with_iocost_off: bool },
}

impl ApprovedRun {
    pub fn approve(request: &Measuring, origin: Origin, forecast: &Forecast) -> Result<Self> {
        let is_unbounded =
            request.machine.lab.is_none() && request.machine.profile.memory == Some(MemProfile::Off);
        let options = Options {
            available_memory: request
                .available_memory
                .or(is_unbounded.then_some(origin.profile.memory.share)),
            origin,
            force: request.force,
            caveats: Vec::new(),
            overrides: request.overrides,
            dither_draw: rand::random(),
        };
        let Some(lab) = &request.machine.lab else { return Self::on_host(request, options, forecast) };
        ensure!(!request.is_dry_run(), DryRunReport::without_changes(forecast.time));
        let location = Location::Lab(LabChoice { disk: options.origin.lab_disk, ..lab.clone() });
        Ok(Self { location, options, findings: "This run was in the lab.\n".to_owned() })
    }

    fn on_host(request: &Measuring, options: Options, forecast: &Forecast) -> Result<Self> {
        let privilege = require_root("measuring this machine");
        let journal = (privilege.is_ok() && !request.is_dry_run()).then(lock_and_recover).transpose()?;
        let offer = lab_offer(match request.purpose {
            Purpose::Verify | Purpose::Run => Purpose::Tune,
            other => other,
        });
        let (survey, needs) = (
            request.machine.disk.survey(),
            RequiredResources::only_for(&options.origin.profile, forecast.features),
        );
        let findings = doctor::examine(&survey, &needs);
        let blockers = doctor::table(findings.iter().filter(|finding| finding.blocks(request.force)));
        ensure!(blockers.is_empty(), "this machine cannot be measured as it is:\n{blockers}{offer}");
        if let (Err(error), false) = (privilege, request.is_dry_run()) {
            bail!("{error}. {offer}");
        }

        let plan = TakeoverPlan::new(&survey, &needs, request.overrides.swappiness)?;
        let mut caveats = doctor::caveats(&findings);
        caveats.extend(plan.caveat());
        let TakeoverPlan { changes, lasting, .. } = plan;
        let disk = survey.disk.as_ref().map_err(|reason| anyhow!(reason.clone()))?;
        let (writes, wbps) = likely_writes(disk, &needs, forecast.wbps, forecast.time, forecast.generating);
        let items = |lines: &[String]| {
            lines.iter().map(|line| format!("  - {}\n", printable(line))).collect::<String>()
        };
        let text = format!(
            "To measure {}, isobench will:\n{}All of that is put back afterwards. Until the next boot:\n{}{}\
             It takes about {}, and writes about {writes} if the disk writes {wbps}/s.",
            printable(&disk.to_string()),
            items(&changes),
            items(&lasting),
            doctor::table(findings.iter().filter(|finding| finding.status >= Status::Caveat)),
            duration(forecast.time),
        );
        let Some(journal) = journal else {
            bail!(DryRunReport {
                changes,
                lasting,
                warnings: caveats,
                seconds: forecast.time,
                writes: Some(writes),
                text
            });
        };
        isobench_tui::log(&text);
        if let Consent::Ask(ask) = request.consent {
            ask()?;
        }
        // The machine is read again, since the answer may have been long in coming.
        let plan =
            TakeoverPlan::new(&request.machine.disk.survey(), &needs, request.overrides.swappiness)?.into();
        // The demo's first half leaves iocost as it finds it.
        let location =
            Location::Host { journal, plan, starts_with_iocost_off: request.purpose == Purpose::Demo };
        Ok(Self { location, options: Options { caveats, ..options }, findings: doctor::table(&findings) })
    }

    /// Gives `work` a rig. `work` must resume where it stopped if it is called again, and leaves its result in `file`.
    pub fn run<T>(
        &self,
        logger: &Logger,
        file: Option<&Path>,
        mut work: impl FnMut(&mut dyn Rig) -> Result<T>,
    ) -> Result<T> {
        let takeover = match &self.location {
            Location::Lab(lab) => return in_lab(lab, logger, work),
            Location::Host { journal, plan, starts_with_iocost_off } => {
                Takeover::begin(journal, plan, *starts_with_iocost_off)?
            }
        };
        let outcome = RigProcess::start(&takeover).map_err(Into::into).and_then(|mut rig| work(&mut rig));
        logger.line("putting the machine back");
        match (takeover.end(), outcome, file) {
            (Ok(()), outcome, _) => outcome,
            (Err(undoing), Ok(_), Some(file)) => bail!("the result is in {}, but {undoing}", file.display()),
            (Err(undoing), Ok(_), None) => Err(undoing.into()),
            (Err(undoing), Err(error), _) => bail!("{error:#}\nAlso, {undoing}"),
        }
    }
}

fn in_lab<T>(lab: &LabChoice, logger: &Logger, mut work: impl FnMut(&mut dyn Rig) -> Result<T>) -> Result<T> {
    let mut retries = 0..EMULATOR_RETRIES;
    loop {
        let log = logger.clone();
        let mut rig = LabRig::new(lab, move |line| log.line(line));
        match work(&mut rig) {
            Err(_) if rig.fell_to_emulator_bug() && retries.next().is_some() => {
                logger.line("the guest crashed on a known race in QEMU's emulation; resuming in a new one");
            }
            outcome => return outcome,
        }
    }
}

pub fn lock_and_recover() -> Result<Journal> {
    let root = Path::new("/");
    let journal = Journal::lock(root)?;
    if Journal::is_pending(root, Owner::Run) {
        isobench_tui::log("An earlier run was cut off. Putting back what it changed:");
        journal.undo(Owner::Run)?.iter().for_each(|line| isobench_tui::log(&format!("  {line}")));
    }
    Ok(journal)
}

pub fn lab_offer(command: Purpose) -> String {
    let next = NextCommand::new(format!("{command} --lab"));
    format!("`{}` uses an emulated disk in a QEMU guest instead, without root", next.for_terminal())
}

fn duration(Seconds(seconds): Seconds) -> String {
    match seconds / 60.0 {
        minutes if minutes < 1.5 => "a minute".to_owned(),
        minutes if minutes < 100.0 => format!("{minutes:.0} minutes"),
        minutes => format!("{:.1} hours", minutes / 60.0),
    }
}
