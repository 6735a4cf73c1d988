//! `solve`: new solutions from a stored `iocost-tune` job.

use std::path::Path;

use anyhow::{Context, Result};
use isobench_analysis::tune::Solve;
use isobench_jobs::solve_again;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_resctl::file::ResultFile;
use isobench_resctl::grammar;
use isobench_store::WriteLock;

pub fn solve(path: &Path, specs: &[JobSpec], solve: Solve) -> Result<Vec<Job>> {
    let _lock = WriteLock::take(path)?;
    let mut stored = ResultFile::open(path)?;
    let mut shown = Vec::new();
    for spec in specs {
        for index in stored.find(spec)? {
            let job = stored.jobs[index].read_to_solve().map_err(|cause| stored.blame(cause))?;
            let mut job = stored.with_context(job);
            if let Some(result) = job.tuned_mut() {
                let sweeps =
                    stored.jobs[..index].iter().rev().filter(|job| job.spec().kind == Kind::IocostQos);
                solve_again(result, &grammar::rules(spec)?, solve, sweeps.filter_map(|job| job.read().ok()))
                    .with_context(|| path.display().to_string())?;
                job.spec.props = spec.props.clone();
                stored.put(index, &job)?;
            } else {
                isobench_tui::notice(&format!(
                    "{} has nothing to solve, and is shown as stored",
                    spec.label()
                ));
            }
            shown.push(job);
        }
    }
    if specs.iter().any(|spec| spec.kind == Kind::IocostTune) {
        stored.save()?;
    }
    Ok(shown)
}
