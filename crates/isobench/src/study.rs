//! `study`: results worked out again from the stored samples, with nothing measured.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use isobench_analysis::tune::Solve;
use isobench_jobs::{Jobs, Request};
use isobench_model::parameters::Parameters;
use isobench_model::profile::Profile;
use isobench_model::spec::{JobSpec, Kind};
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::WriteLock;
use isobench_tui::{Console, Progress};

use crate::output::Format;
use crate::stored::require_samples;
use crate::{measure, output};

pub fn study(path: &Path, specs: &[JobSpec], solve: Solve, console: Console, format: Format) -> Result<()> {
    let _lock = WriteLock::take(path)?;
    let stored = ResultFile::open(path)?;
    require_samples(&stored, "study")?;
    let mut resolved = Vec::new();
    for spec in specs {
        resolved.extend(resolve(&stored, spec)?);
    }
    let mut jobs = stored.all(StoredJob::read_mended)?;
    let plan = measure::plan(&Request::Jobs(resolved), &jobs, Parameters::default(), &Profile::standard())?;
    let store = &mut measure::FileStore::new(stored, None);
    let places =
        isobench_jobs::study(&plan, Jobs { all: &mut jobs, store }, &mut Progress::plain(console), solve)
            .with_context(|| path.display().to_string())?;
    output::print(&output::summaries(places.into_iter().map(|place| &jobs[place]), format)?)
}

/// The stored specs that `spec` stands for. Tuning measures nothing, so its rules may be new.
fn resolve(stored: &ResultFile, spec: &JobSpec) -> Result<Vec<JobSpec>> {
    if spec.kind == Kind::IocostTune && (spec.has_properties() || stored.find(spec).is_err()) {
        stored.find(&JobSpec::new(Kind::IocostQos))?;
        return Ok(vec![spec.clone()]);
    }
    let namesakes: Vec<&JobSpec> =
        stored.find(spec)?.into_iter().map(|place| stored.jobs[place].spec()).collect();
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
