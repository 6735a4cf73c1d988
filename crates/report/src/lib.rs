//! Renders results for people and scripts. Every text ends in a newline unless it is empty.

mod demo;
mod header;
mod json;
mod params;
mod protection;
mod qos;
mod recommendation;
mod source;
mod storage;
mod text;
mod tune;

use isobench_results::file::FileError;
use isobench_results::job::Job;
use isobench_results::spec::Kind;

pub use demo::demo_comparison;
pub use json::json;
pub use recommendation::recommendation;

/// One job in the layout of resctl-bench's summary; empty for a job without a result.
pub fn summary(job: &Job) -> Result<String, FileError> {
    let mut page = text::Page::default();
    if job.is_finished() {
        header::write(&mut page, job)?;
        match job.spec.kind {
            Kind::IocostParams => params::write_iocost(&mut page, job)?,
            Kind::HashdParams => params::write_hashd(&mut page, job)?,
            Kind::Storage => storage::write(&mut page, job)?,
            Kind::Protection => protection::write(&mut page, job)?,
            Kind::IocostQos => qos::write(&mut page, job)?,
            Kind::IocostTune => tune::write(&mut page, &job.result()?),
            Kind::MergeInfo => {}
        }
    }
    Ok(page.finish())
}
