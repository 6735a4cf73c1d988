//! Runs the comparison of `try` into its file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_analysis::control_comparison::{Next, next};
use isobench_experiments::{ExperimentError, Precondition, Session, control_comparison};
use isobench_model::control_comparison::{
    Configuration, ControlComparison, OwnPair, Pair, TryOptions, TrySizes,
};
use isobench_model::load::Lifetime;
use isobench_model::parse::{self, UsageError};
use isobench_model::rig::RequiredFeatures;
use isobench_model::units::{Bytes, Seconds};
use isobench_results::Opened;
use isobench_store::{self as store, Access, WriteLock};
use isobench_telemetry::pseudo_file::{entries, name_of};
use isobench_tui::Progress;

use crate::approved::{ApprovedRun, Forecast};
use crate::jobs::{announce, numbered_result, with_resume_advice};
use crate::request::Measuring;
use crate::shell::{self, Logs};

pub struct TryRequest<'a> {
    pub pair: Pair,
    /// Whether the commands' folder is only where the user happens to be.
    pub is_folder_optional: bool,
    pub p99: Option<Seconds>,
    pub rate: Option<f64>,
    pub controls: BTreeSet<Configuration>,
    pub rounds: Option<u32>,
    pub seconds: Option<u32>,
    pub output: Option<&'a Path>,
}

/// `named` is the result, unless it holds parameters or there is an `output`. Returns the result with its file.
pub fn run(
    asked: TryRequest<'_>,
    request: &Measuring,
    named: Option<&Path>,
) -> Result<(ControlComparison, PathBuf)> {
    let TryRequest { pair, is_folder_optional, p99, rate, controls, rounds, seconds, output } = asked;
    if pair.own_commands().is_some() && request.machine.lab.is_some() {
        bail!(UsageError(
            "the lab has no shell or programs, so it runs only the built-in scenarios; leave --lab out"
                .to_owned()
        ));
    }
    let (iocost, output) = match (
        named,
        named.filter(|path| path.exists() || output.is_some()).map(Opened::open).transpose()?,
    ) {
        (Some(path), Some(source)) if output.is_some() || !matches!(source, Opened::Try(_)) => {
            let lab_disk = request.machine.lab.as_ref().map(|lab| lab.disk.unwrap_or_default());
            let choice = source.candidates(path).and_then(|all| request.select(&all, None, lab_disk));
            let choice = choice.with_context(|| format!("cannot try {}", path.display()))?;
            (choice.control.setting().and_then(|setting| setting.params()), output)
        }
        (Some(path), None) => {
            isobench_tui::warn(new_file_warning(path));
            (None, named)
        }
        _ => (None, output.or(named)),
    };
    let iocost = iocost.map_or_else(|| request.live_model(), |named| Ok(Some(named)))?;

    let origin = request.machine.origin()?;
    let mut method = TrySizes::of(&origin.profile);
    if let Some(seconds) = seconds {
        (method.round_seconds, method.trial_seconds, method.cycle_seconds) =
            (seconds, (2 * seconds).div_ceil(3), 0);
    }
    method.rounds = rounds.unwrap_or(method.rounds);
    let options = TryOptions { pair: pair.clone().without_secrets(), p99, rate, controls, iocost };
    let fresh = ControlComparison::new(origin, options, method);
    let is_resumable =
        |path: &Path| resumed(path, &fresh).is_ok_and(|comparison| next(&comparison) != Next::End);
    let name = format!("try-{}", fresh.options.pair.name());
    let path = output.map_or_else(|| numbered_result(&name, is_resumable), PathBuf::from);

    let _lock = WriteLock::take(&path)?;
    let mut comparison = if path.exists() { resumed(&path, &fresh)? } else { fresh };
    if next(&comparison) != Next::End || request.is_dry_run() {
        measure(&mut comparison, pair.own_commands(), is_folder_optional, &path, request)?;
    }
    Ok((comparison, path))
}

/// `-r` may have been meant to name parameters.
fn new_file_warning(path: &Path) -> String {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let names: Vec<String> = entries(folder).iter().map(|each| name_of(each)).collect();
    let near = parse::nearest(
        &name_of(path),
        names.iter().map(String::as_str).filter(|name| !name.ends_with(".html")),
    );
    format!(
        "{} does not exist, so this starts a new result there, and measures the disk's model anew{}",
        path.display(),
        near.map(|name| format!("; did you mean {}?", path.with_file_name(name).display()))
            .unwrap_or_default()
    )
}

/// Returns the comparison in this file, with its rounds raised to those of `fresh` if that has more.
fn resumed(path: &Path, fresh: &ControlComparison) -> Result<ControlComparison> {
    let (shown, advice) = (path.display(), "name a new file");
    let Opened::Try(mut stored) = Opened::open(path)? else {
        bail!("{shown} is not from `isobench try`; {advice}")
    };
    ensure!(
        stored.origin.has_current_method(),
        "{shown} was measured by method {}, which this release only reads; {advice}",
        stored.origin.method_version
    );
    ensure!(
        stored.origin.is_comparable_with(&fresh.origin),
        "{shown} was measured elsewhere or otherwise ({}); {advice}",
        stored.origin
    );
    stored.options.pair = stored.options.pair.without_secrets();
    // Resuming by -r alone names no parameters.
    let options =
        TryOptions { iocost: fresh.options.iocost.or(stored.options.iocost), ..fresh.options.clone() };
    ensure!(
        stored.options == options && stored.method.round_seconds == fresh.method.round_seconds,
        "{shown} holds another comparison ({}, with the flags that began it); {advice} with -o, which takes only this one's model",
        stored.options.pair.name()
    );
    stored.method.rounds = stored.method.rounds.max(fresh.method.rounds);
    Ok(*stored)
}

/// `own_pair` has the real environment, which `comparison` hides.
fn measure(
    comparison: &mut ControlComparison,
    own_pair: Option<&OwnPair>,
    is_folder_optional: bool,
    path: &Path,
    request: &Measuring,
) -> Result<()> {
    store::check_writable(path)?;
    let (time, account) = (
        control_comparison::time_left(comparison),
        own_pair.map(|pair| shell::account_of(pair.user.as_deref())).transpose()?,
    );
    if let Some(user) = &account {
        isobench_tui::log(&format!(
            "Your commands will run as the user {}. At the end they get SIGTERM and {} seconds, and on an error or a signal they are killed at once.",
            user.name,
            Lifetime::GRACE.0
        ));
    }
    let features = RequiredFeatures {
        model: comparison.needs_model(),
        service: comparison.options.pair.leaks(),
        iocost: comparison.controls().any(|control| control == Configuration::Iocost),
        tuning: false,
        comparison: true,
    };
    let wbps = comparison.iocost.as_ref().map(|base| Bytes(base.params.model.wbps));
    let approved = ApprovedRun::approve(
        request,
        comparison.origin.clone(),
        &Forecast { features, time, generating: time, wbps },
    )?;
    let logs = own_pair.map(|_| Logs::beside(path)).transpose()?;
    let shell = logs
        .as_ref()
        .zip(own_pair.zip(account))
        .map(|(logs, (own_pair, account))| logs.shell(own_pair, account, is_folder_optional));
    let logs_note = logs
        .as_ref()
        .map(|logs| format!(" The commands' output is in {}.", logs.path.display()))
        .unwrap_or_default();
    announce(path, &logs_note);

    let mut progress =
        Progress::for_run(request.console, format!("isobench try: {}", comparison.origin), false);
    let (shell, access) = (shell.unwrap_or_default(), own_pair.map_or(Access::Usual, |_| Access::Private));
    approved.run(&progress.logger(), Some(path), |rig| {
        let mut save = |comparison: &ControlComparison| {
            store::save_json_as(path, access, comparison)
                .map_err(|error| ExperimentError::Checkpoint(error.into()))
        };
        let outcome = control_comparison::run(
            &mut Session::new(rig, &mut progress, approved.options.clone()),
            comparison,
            &shell,
            &mut save,
        );
        outcome.map_err(|error| match error {
            ExperimentError::Precondition(Precondition::Pair(fault)) => anyhow!("{fault}.{logs_note}"),
            _ if comparison.windows.is_empty() => error.into(),
            _ => with_resume_advice(error, path),
        })
    })
}
