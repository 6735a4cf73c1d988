//! `try`.

mod args;

mod pair_file;
mod shell;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_analysis::contest::{Next, next};
use isobench_experiments::{ExperimentError, Options, Session, Unmet, contest};
use isobench_model::contest::{Contest, Entrant, Method, Question};
use isobench_model::rig::{Demands, Rig};
use isobench_model::units::Bytes;
use isobench_report::contest::ContestView;
use isobench_store::{self as store, WriteLock};
use isobench_tui::Progress;

use self::args::Wishes;
pub use self::args::{HELP, TryArgs};
use self::shell::Logs;
use crate::host_run::{self, Forecast};
use crate::output::Format;
use crate::request::{Consent, Measuring, UsageError};
use crate::source::Source;
use crate::{commands, measure, report, rig_run};

/// `named` is the result, unless it holds parameters or `-o` names another.
pub fn run(args: &TryArgs, request: &Measuring, named: Option<&Path>) -> Result<()> {
    let Wishes { pair, p99, rate, controls } = args.wishes()?;
    if pair.own().is_some() && request.machine.lab.is_some() {
        bail!(UsageError(
            "the lab has no shell or programs, so it runs only the built-in scenarios; leave --lab out"
                .to_owned()
        ));
    }
    let (iocost, output) = match (
        named,
        named.filter(|path| path.exists() || args.output.is_some()).map(Source::open).transpose()?,
    ) {
        (Some(path), Some(source)) if args.output.is_some() || !matches!(source, Source::Contest(_)) => {
            let lab_disk = request.machine.lab.as_ref().map(|lab| lab.disk.unwrap_or_default());
            let choice = source.candidates().and_then(|all| request.select(&all, None, lab_disk));
            let choice = choice.with_context(|| format!("cannot try {}", path.display()))?;
            (choice.control.setting().and_then(|setting| setting.params()), args.output.as_deref())
        }
        _ => (None, args.output.as_deref().or(named)),
    };
    let live = || {
        let state = request.machine.disk.survey().iocost().and_then(|state| state.active());
        state.context("--iocost-from-sys needs iocost to be on for the disk; `apply` turns it on")
    };
    let iocost = iocost.map(Ok).or_else(|| request.uses_live_model.then(live)).transpose()?;

    let origin = request.machine.origin()?;
    let mut method = Method::of(&origin.profile);
    if let Some(seconds) = args.seconds {
        (method.round_seconds, method.trial_seconds) = (seconds, (2 * seconds).div_ceil(3));
    }
    method.rounds = args.rounds.unwrap_or(method.rounds);
    let fresh = Contest::new(origin, Question { pair, p99, rate, controls, iocost }, method);
    let is_resumable = |path: &Path| resumed(path, &fresh).is_ok_and(|contest| next(&contest) != Next::End);
    let name = format!("try-{}", fresh.question.pair.name());
    let path = output.map_or_else(|| commands::numbered_result(&name, is_resumable), PathBuf::from);

    let _lock = WriteLock::take(&path)?;
    let mut contest = if path.exists() { resumed(&path, &fresh)? } else { fresh };
    let is_due = next(&contest) != Next::End;
    if (is_due || request.consent == Consent::DryRun) && !measure(&mut contest, &path, request)? {
        return Ok(());
    }
    let (page, name) = (report::leave_page_of_contest(&contest, &path), path.to_string_lossy());
    let view = ContestView::of(&contest, &name);
    match request.format {
        Format::Json => request.format.print(&view.json(), ""),
        Format::Text => commands::print_with_files(&view.summary(), &path, page.as_deref()),
    }
}

/// The contest in this file, with the rounds that `fresh` has if those are more.
fn resumed(path: &Path, fresh: &Contest) -> Result<Contest> {
    let (shown, advice) = (path.display(), "name a new file");
    let Source::Contest(mut stored) = Source::open(path)? else {
        bail!("{shown} is not from `isobench try`; {advice}")
    };
    ensure!(
        stored.origin.is_comparable_with(&fresh.origin),
        "{shown} was measured elsewhere or otherwise ({}); {advice}",
        stored.origin
    );
    // Resuming by -r alone names no parameters.
    let question =
        Question { iocost: fresh.question.iocost.or(stored.question.iocost), ..fresh.question.clone() };
    ensure!(
        stored.question == question && stored.method.round_seconds == fresh.method.round_seconds,
        "{shown} holds another contest ({}, with the flags that began it); {advice} with -o, which takes only this one's model",
        stored.question.pair.name()
    );
    stored.method.rounds = stored.method.rounds.max(fresh.method.rounds);
    Ok(*stored)
}

/// Returns false after a dry run.
fn measure(contest: &mut Contest, path: &Path, request: &Measuring) -> Result<bool> {
    store::check_writable(path)?;
    let (time, own) = (contest::time_left(contest), contest.question.pair.own().cloned());
    let account = own.as_ref().map(shell::account_of).transpose()?;
    let permit = match &request.machine.lab {
        Some(_) if request.consent == Consent::DryRun => {
            return host_run::rehearse_elsewhere(request, time).map(|()| false);
        }
        Some(_) => None,
        None => {
            account.iter().for_each(|user| {
                isobench_tui::log(&format!("Your commands will run as the user {}.", user.name))
            });
            let demands = Demands {
                model: contest.needs_model(),
                service: contest.question.pair.leaks(),
                iocost: contest.controls().any(|control| control == Entrant::Iocost),
                tuning: false,
                contest: true,
            };
            let wbps = contest.iocost.as_ref().map(|base| Bytes(base.params.model.wbps));
            let forecast = Forecast { demands, time, generating: time, wbps };
            let Some(permit) = host_run::permit(request, &contest.origin, &forecast)? else {
                return Ok(false);
            };
            Some(permit)
        }
    };
    let logs = own.as_ref().map(|_| Logs::beside(path)).transpose()?;
    let shell =
        logs.as_ref().zip(own.as_ref().zip(account)).map(|(logs, (own, account))| logs.shell(own, account));
    let of_logs = logs
        .as_ref()
        .map(|logs| format!(" The commands' output is in {}.", logs.path.display()))
        .unwrap_or_default();
    isobench_tui::log(&format!(
        "The result goes to {}. If this is interrupted, the same command resumes.{of_logs}",
        path.display()
    ));

    let caveats = permit.as_ref().map(|permit| permit.caveats.clone()).unwrap_or_default();
    let options = Options { caveats, ..measure::options(request, contest.origin.clone()) };
    let mut progress = Progress::of_run(request.console, format!("isobench try: {}", contest.origin), false);
    let (logger, shell) = (progress.logger(), shell.unwrap_or_default());
    let work = |rig: &mut dyn Rig| {
        let mut save = |contest: &Contest| {
            store::save_json(path, contest).map_err(|error| ExperimentError::Checkpoint(error.into()))
        };
        let outcome =
            contest::run(&mut Session::new(rig, &mut progress, options.clone()), contest, &shell, &mut save);
        outcome.map_err(|error| match error {
            ExperimentError::Unmet(Unmet::Pair(fault)) => anyhow!("{fault}.{of_logs}"),
            _ if contest.bouts.is_empty() => error.into(),
            _ => anyhow!(
                "{error}\nWhat was finished is in {}; the same command resumes from there.",
                path.display()
            ),
        })
    };
    match (&permit, &request.machine.lab) {
        (Some(permit), _) => rig_run::on_host(permit, false, &logger, Some(path), work)?,
        (None, Some(lab)) => rig_run::in_lab(lab, &logger, work)?,
        (None, None) => return Ok(false),
    }
    Ok(true)
}
