//! `compare`, which never changes its results.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use isobench_analysis::compare::{Comparison, Gate, Run, Tolerance};
use isobench_analysis::contest;
use isobench_deploy::{Imported, solution_in};
use isobench_micro::file::is_micro_file;
use isobench_model::given::Form;
use isobench_model::job::Job;
use isobench_model::parse;
use isobench_report::{Compared, Document, MAX_SIDES, Overlay, banner_of_origins};
use isobench_resctl::file::{ResultFile, StoredJob};

use crate::output::Format;
use crate::report::Destination;
use crate::request::UsageError;
use crate::source::Source;

pub fn compare(args: &CompareArgs, format: Format) -> Result<()> {
    if args.results.len() > MAX_SIDES {
        bail!(UsageError(format!(
            "compare takes at most {MAX_SIDES} results; `merge` pools the runs of one drive"
        )));
    }
    args.output.as_deref().map(Destination::named).transpose()?;
    let gate = Gate { figures: args.figures.clone(), tolerances: args.tolerances.clone() };
    if args.results.iter().any(|path| is_micro_file(path)) {
        if let Some(other) =
            args.results.iter().find(|path| !is_micro_file(path) && Source::open(path).is_ok())
        {
            bail!("{} holds a disk's results; compare microbenchmarks only with each other", other.display());
        }
        let results = args
            .results
            .iter()
            .map(|path| isobench_micro::file::load(path))
            .collect::<Result<Vec<_>, _>>()?;
        let comparison = gated(&gate, |gate| isobench_micro::compare(&results, gate))?;
        return conclude(args, format, &comparison, |compared| {
            isobench_micro::render::comparison(compared, &results)
        });
    }
    let (mut sides, mut contests) = (Vec::new(), Vec::new());
    for path in &args.results {
        match Source::open(path)? {
            Source::Contest(contest) => {
                contests.push((contest::subject(&contest), contest.origin.provenance))
            }
            Source::Result(stored) => sides.push(of_result(&stored)?),
            Source::Given(given) => sides.push((of_given(&given, path)?, Overlay::default())),
        }
        ensure!(
            sides.is_empty() || contests.is_empty(),
            "{} is not of the same kind as the baseline; compare the results of `try` only with each other",
            path.display()
        );
    }
    if !contests.is_empty() {
        let (subjects, origins): (Vec<_>, Vec<_>) = contests.into_iter().unzip();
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

/// A mistyped figure would otherwise leave the gate with less to check, and open.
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

fn of_given(given: &Imported, path: &Path) -> Result<Run> {
    let set =
        given.set_for(None, Path::new("/")).with_context(|| format!("cannot compare {}", path.display()))?;
    let (name, params) = solution_in(set, None)?;
    let caveat = given.form.disclaimer();
    let doubt = match set.unscaled() {
        None if given.form == Form::Hwdb => {
            format!("its figures are the {name} solution's, which is below the drive's peak, and {caveat}")
        }
        None => format!("its figures may be scaled below the drive's peak, and {caveat}"),
        Some(_) => caveat.to_owned(),
    };
    Ok(Run::of_model(set.unscaled().unwrap_or(params.model), doubt))
}

/// The jobs are let go, so that many results take no more memory than one.
fn of_result(stored: &ResultFile) -> Result<(Run, Overlay)> {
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
