//! `study`: results worked out again from the stored samples, with nothing measured.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use isobench_analysis::tune::Solve;
use isobench_jobs::{FileStore, Jobs, Request};
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::profile::Profile;
use isobench_model::spec::{JobSpec, Kind};
use isobench_report::NextCommand;
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::WriteLock;
use isobench_tui::{Console, Progress};

pub fn study(path: &Path, specs: &[JobSpec], solve: Solve, console: Console) -> Result<Vec<Job>> {
    let _lock = WriteLock::take(path)?;
    let stored = ResultFile::open(path)?;
    require_samples(&stored, "study")?;
    let mut resolved = Vec::new();
    for spec in specs {
        resolved.extend(resolve(&stored, spec)?);
    }
    let mut jobs = stored.all(StoredJob::read_mended)?;
    let plan = Request::Jobs(resolved).plan(&jobs, Parameters::default(), &Profile::standard())?;
    let store = &mut FileStore::new(stored, None);
    let indices =
        isobench_jobs::study(&plan, Jobs { all: &mut jobs, store }, &mut Progress::plain(console), solve)
            .with_context(|| path.display().to_string())?;
    Ok(indices.into_iter().map(|index| jobs[index].clone()).collect())
}

/// The stored specs that `spec` stands for. Tuning measures nothing, so its rules may be new.
fn resolve(stored: &ResultFile, spec: &JobSpec) -> Result<Vec<JobSpec>> {
    if spec.kind == Kind::IocostTune && (spec.has_properties() || stored.find(spec).is_err()) {
        stored.find(&JobSpec::new(Kind::IocostQos))?;
        return Ok(vec![spec.clone()]);
    }
    let namesakes: Vec<&JobSpec> =
        stored.find(spec)?.into_iter().map(|index| stored.jobs[index].spec()).collect();
    let agrees = |namesake: &&&JobSpec| {
        !spec.has_properties()
            || namesake.measures_same_as(&JobSpec { props: spec.props.clone(), ..(**namesake).clone() })
    };
    let found: Vec<JobSpec> = namesakes.iter().filter(agrees).map(|namesake| (*namesake).clone()).collect();
    ensure!(
        !found.is_empty(),
        "{} holds \"{}\", not \"{spec}\"; leave the properties out to study it, or `run` the other",
        stored.path.display(),
        namesakes[0]
    );
    Ok(found)
}

/// Fails unless isobench measured a job here, which is what leaves per-second samples.
pub(crate) fn require_samples(file: &ResultFile, command: &str) -> Result<()> {
    let path = file.path.display();
    let mut measured =
        file.jobs.iter().filter(|job| !matches!(job.spec().kind, Kind::IocostTune | Kind::MergeInfo));
    let reason = match measured.next() {
        None => "it holds no measured job",
        Some(job) if job.read_mended().with_context(|| path.to_string())?.extension().is_none() => {
            "resctl-bench keeps them outside its results"
        }
        Some(_) => return Ok(()),
    };
    bail!(
        "{path} has no per-second samples to {command}, as {reason}; `{}` works the solutions out again from the stored points",
        NextCommand::on(&file.path, "solve iocost-tune").for_terminal()
    )
}
