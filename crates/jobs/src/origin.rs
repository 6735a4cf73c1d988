//! Whether a run may add to the jobs that a file holds.

use isobench_model::extension::Origin;
use isobench_model::job::Job;

#[derive(Debug, thiserror::Error)]
pub enum OtherOrigin {
    #[error("its {job} job is {theirs}, but this run is {ours}; name another file with -r")]
    Conditions { job: String, theirs: String, ours: String },
    #[error(
        "it was measured by method {0}, which this release only reads; start anew, with another file after -r"
    )]
    Method(u32),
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
        Some(theirs) if !theirs.has_current_method() => {
            return Err(OtherOrigin::Method(theirs.method_version));
        }
        Some(theirs) if theirs.to_string() != ours.to_string() => theirs.to_string(),
        Some(theirs) if theirs.host != ours.host => "from another drive or filesystem".to_owned(),
        Some(_) => "measured with other profile values".to_owned(),
    };
    Err(OtherOrigin::Conditions { job: job.spec.label(), theirs, ours: ours.to_string() })
}
