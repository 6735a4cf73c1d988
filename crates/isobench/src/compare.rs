//! `compare`, which never changes its results.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use isobench_analysis::compare::{Comparison, Gate, Run, Tolerance};
use isobench_analysis::control_comparison;
use isobench_deploy::{Imported, solution_in};
use isobench_model::imported::Form;
use isobench_model::job::Job;
use isobench_model::parse::{self, UsageError};
use isobench_report::{Compared, Document, MAX_SIDES, Overlay, banner_of_origins};
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_results::Opened;
use isobench_results::page::Destination;

use crate::output::Format;

pub fn compare(args: &CompareArgs, format: Format) -> Result<()> {
    if args.results.len() > MAX_SIDES {
        bail!(UsageError(format!(
            "compare takes at most {MAX_SIDES} results; `merge` pools the runs of one drive"
        )));
    }
    args.output.as_deref().map(Destination::named).transpose()?;
    let gate = Gate { figures: args.figures.clone(), tolerances: args.tolerances.clone() };
    let (mut sides, mut comparisons, mut micros) = (Vec::new(), Vec::new(), Vec::new());
    for (index, path) in args.results.iter().enumerate() {
        match Opened::open(path)? {
            Opened::Try(comparison) => {
                comparisons.push((control_comparison::subject(&comparison), comparison.origin.provenance))
            }
            Opened::Micro(result) => micros.push(*result),
            Opened::Jobs(stored) => sides.push(side_from_jobs(&stored)?),
            Opened::Imported(imported) => {
                sides.push((run_from_imported(&imported, path)?, Overlay::default()))
            }
        }
        ensure!(
            [sides.len(), comparisons.len(), micros.len()].contains(&(index + 1)),
            "{} is not of the same kind as the baseline; compare the results of `try`, or of `micro`, only with each other",
            path.display()
        );
    }
    if !micros.is_empty() {
        let comparison = gated(&gate, |gate| isobench_micro::compare(&micros, gate))?;
        return conclude(args, format, &comparison, |compared| {
            isobench_micro::render::comparison(compared, &micros)
        });
    }
    if !comparisons.is_empty() {
        let (subjects, origins): (Vec<_>, Vec<_>) = comparisons.into_iter().unzip();
        let banner = banner_of_origins(origins.iter().map(|origin| origin.name()));
        let comparison = gated(&gate, |gate| Comparison::of(&subjects, gate))?;
        return conclude(args, format, &comparison, |compared| Document {
            banner,
            ..compared.around(Vec::new())
        });
    }
    let (runs, overlays): (Vec<_>, Vec<_>) = sides.into_iter().unzip();
    let comparison = gated(&gate, |gate| Comparison::of_runs(&runs, gate))?;
    conclude(args, format, &comparison, |compared| compared.document(&overlays))
}

/// Refuses a mistyped figure, which would leave the gate with less to check and let a regression pass.
fn gated(gate: &Gate, compare: impl Fn(&Gate) -> Comparison) -> Result<Comparison, UsageError> {
    let all = compare(&Gate::default()).rows;
    if let Some(name) = gate.names().find(|name| !all.iter().any(|row| row.metric.is_named(name))) {
        let keys: Vec<&str> = all.iter().map(|row| row.metric.key.as_str()).collect();
        return Err(UsageError(format!(
            "these results have no figure {name:?}: {}",
            parse::suggest(name, &keys)
        )));
    }
    Ok(compare(gate))
}

/// Writes the page if one was asked for, prints, and fails on a regression if asked to.
fn conclude(
    args: &CompareArgs,
    format: Format,
    comparison: &Comparison,
    document: impl FnOnce(Compared<'_>) -> Document,
) -> Result<()> {
    let paths: Vec<&Path> = args.results.iter().map(PathBuf::as_path).collect();
    let files: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    let compared = Compared { comparison, files: &files };

    if let Some(destination) = args.output.as_deref().map(Destination::named).transpose()? {
        destination.write(&document(compared), &paths)?;
        isobench_tui::log(&format!("wrote {}", destination.path.display()));
    }
    format.print(&compared.json(), &compared.text())?;
    match compared.failure() {
        Some(failure) if args.fail_on_regression => bail!(failure),
        _ => Ok(()),
    }
}

fn run_from_imported(imported: &Imported, path: &Path) -> Result<Run> {
    let set = imported
        .set_for(None, Path::new("/"))
        .with_context(|| format!("cannot compare {}", path.display()))?;
    let (name, params) = solution_in(set, None)?;
    let caveat = imported.form.disclaimer();
    let doubt = match set.unscaled() {
        None if imported.form == Form::Hwdb => {
            format!("its figures are the {name} solution's, which is below the drive's peak, and {caveat}")
        }
        None => format!("its figures may be scaled below the drive's peak, and {caveat}"),
        Some(_) => caveat.to_owned(),
    };
    Ok(Run::of_model(set.unscaled().unwrap_or(params.model), doubt))
}

/// The jobs are let go, so that many results take no more memory than one.
fn side_from_jobs(stored: &ResultFile) -> Result<(Run, Overlay)> {
    let (jobs, path) = (stored.all(StoredJob::read)?, &stored.path);
    ensure!(
        jobs.iter().any(Job::is_finished),
        "{} holds no finished job; the command that began it resumes it",
        path.display()
    );
    let run = Run::of(&jobs);
    let overlay = Overlay::of(&jobs, &run);
    Ok((run, overlay))
}

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// The baseline, then the results to judge against it
    #[arg(required = true, num_args = 2.., value_name = "RESULT")]
    pub results: Vec<PathBuf>,

    /// Also write FILE.html or FILE.pdf, with the curves overlaid
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Exit with 1 if a result is worse than the baseline beyond the noise, or if that is inconclusive
    #[arg(long)]
    pub fail_on_regression: bool,

    /// Compare only these figures, by their keys or parts of them, such as model,isol-05
    #[arg(long, visible_alias = "only", value_name = "FIGURE,...", value_delimiter = ',')]
    pub figures: Vec<String>,

    /// The loss that is allowed instead of the noise, such as 10% or model.wbps=25%; may be repeated
    #[arg(long = "tolerance", value_name = "[FIGURE=]SHARE", value_delimiter = ',')]
    pub tolerances: Vec<Tolerance>,
}
