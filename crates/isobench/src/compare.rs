//! `compare`, which never changes its results.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use isobench_analysis::compare::{Comparison, Run};
use isobench_model::job::Job;
use isobench_report::{Compared, Document, MAX_SIDES, Overlay};
use isobench_resctl::file;
use isobench_store::micro::is_micro_file;

use crate::cli::{Cli, CompareArgs, UsageError};
use crate::report::Destination;
use crate::{micro, output};

pub fn compare(cli: &Cli, args: &CompareArgs) -> Result<()> {
    if cli.result.is_some() {
        bail!(UsageError(
            "compare takes its results as arguments, not with -r; -o names its page".to_owned()
        ));
    }
    if args.results.len() > MAX_SIDES {
        bail!(UsageError(format!(
            "compare takes at most {MAX_SIDES} results; `merge` pools the runs of one drive"
        )));
    }
    args.output.as_deref().map(Destination::named).transpose()?;
    if args.results.iter().any(|path| is_micro_file(path)) {
        return micro::stored::compare(cli, args);
    }
    let (runs, overlays): (Vec<_>, Vec<_>) =
        args.results.iter().map(|path| read(path)).collect::<Result<_>>()?;
    conclude(cli, args, &Comparison::of_runs(&runs), |compared| compared.document(&overlays))
}

/// Writes the page if one was asked for, prints, and fails on a regression if asked to.
pub fn conclude(
    cli: &Cli,
    args: &CompareArgs,
    comparison: &Comparison,
    document: impl FnOnce(Compared<'_>) -> Document,
) -> Result<()> {
    let paths: Vec<&Path> = args.results.iter().map(PathBuf::as_path).collect();
    let files: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    let compared = Compared { comparison, files: &files };

    if let Some(destination) = args.output.as_deref().map(Destination::named).transpose()? {
        destination.write(&document(compared), &paths)?;
        output::log(&format!("wrote {}", destination.path.display()));
    }
    output::print(&if cli.json { output::to_json(&compared.json())? } else { compared.text() })?;
    match compared.failure() {
        Some(failure) if args.fail_on_regression => bail!(failure),
        _ => Ok(()),
    }
}

/// The jobs are let go, so that many results take no more memory than one.
fn read(path: &Path) -> Result<(Run, Overlay)> {
    let jobs = file::load(path)?;
    ensure!(
        jobs.iter().any(Job::is_finished),
        "{} holds no finished job; the command that began it resumes it",
        path.display()
    );
    let run = Run::of(&jobs);
    let overlay = Overlay::of(&jobs, &run);
    Ok((run, overlay))
}
