//! Whether a run may add to the jobs that a file holds.

use isobench_model::annex::Origin;
use isobench_model::job::Job;

/// A file goes on by the method that began it, so that its jobs fit together.
pub fn as_begun(jobs: &[Job], origin: Origin) -> Origin {
    if jobs.first().and_then(Job::origin).is_some_and(Origin::is_first_method) {
        origin.as_of_first_method()
    } else {
        origin
    }
}

#[derive(Debug, thiserror::Error)]
#[error("its {job} job is {theirs}, but this run is {ours}; name another file with -r")]
pub struct OtherOrigin {
    job: String,
    theirs: String,
    ours: String,
}

/// Jobs from another disk or profile would be reused as if they were this one's.
pub fn check_origin(jobs: &[Job], ours: &Origin) -> Result<(), OtherOrigin> {
    let Some(job) =
        jobs.iter().find(|job| !job.origin().is_some_and(|theirs| theirs.is_comparable_with(ours)))
    else {
        return Ok(());
    };
    let theirs = match job.origin() {
        None => "from resctl-bench".to_owned(),
        Some(theirs) if theirs.to_string() != ours.to_string() => theirs.to_string(),
        Some(theirs) if theirs.host != ours.host => "from another drive or filesystem".to_owned(),
        Some(_) => "measured with other profile values".to_owned(),
    };
    Err(OtherOrigin { job: job.spec.label(), theirs, ours: ours.to_string() })
}
