//! Renders results for people and scripts. Every text ends in a newline unless it is empty.

mod comparison;
mod demo;
mod graph;
mod header;
mod high_level;
mod hwdb;
mod json;
mod latency;
mod merge;
pub mod micro;
mod params;
mod protection;
mod qos;
mod recommendation;
mod resources;
mod search;
mod source;
mod storage;
mod text;
mod tune;
mod verification;
mod view;
mod visual;

pub use comparison::{Compared, MAX_SIDES, Overlay};
pub use demo::demo_comparison;
pub use isobench_document::{Document, Unit, is_ours};
use isobench_model::file::FileError;
use isobench_model::job::Job;
use isobench_model::spec::Kind;
pub use json::{json, json_of_views};
pub use recommendation::recommendation;
pub use text::{printable, wrap};
pub use tune::{assurance, defect};
pub use verification::{failure, verification};
pub use view::{Detail, KernelStats, View};
pub use visual::document;

use crate::text::Page;

/// One job in the layout of resctl-bench's summary; empty for a job without a result.
pub fn summary(job: &Job) -> Result<String, FileError> {
    render(job, View::SUMMARY)
}

/// Empty for a job without a result.
pub fn render(job: &Job, view: View) -> Result<String, FileError> {
    let mut page = Page::default();
    match view {
        _ if !job.is_finished() => {}
        View::Text(detail) => write_job(&mut page, job, detail)?,
        View::HighLevel => high_level::write(&mut page, job)?,
        View::Hwdb { by_firmware } => hwdb::write(&mut page, job, by_firmware)?,
    }
    Ok(page.finish())
}

fn write_job(page: &mut Page, job: &Job, detail: Detail) -> Result<(), FileError> {
    header::write(page, job)?;
    match job.spec.kind {
        Kind::IocostParams => params::write_iocost(page, job),
        Kind::HashdParams => params::write_hashd(page, job),
        Kind::Storage => storage::write(page, job, detail),
        Kind::Protection => protection::write(page, job, detail),
        Kind::IocostQos => qos::write(page, job, detail),
        Kind::IocostTune => tune::write(page, job, detail),
        Kind::MergeInfo => merge::write(page, job),
    }
}
