//! Jobs in the layouts of resctl-bench's `summary` and `format`.

mod graph;
mod header;
mod high_level;
mod latency;
mod merge;
mod params;
mod protection;
mod qos;
mod resources;
mod storage;
mod tune;

use isobench_model::job::{Job, JobData, JobError};
use isobench_report::text::Page;
use isobench_report::view::JobView;
use isobench_report::{Detail, Layout, hwdb};

/// The text ends in a newline, but is empty for a job without a result.
pub fn render(job: &Job, layout: Layout) -> Result<String, JobError> {
    let (mut page, view) = (Page::default(), JobView::of(job));
    match (layout, job.tuned()) {
        (Layout::Text(detail), _) if job.is_finished() => write(&mut page, &view, detail),
        (Layout::HighLevel, Some(result)) => high_level::write(&mut page, &view, result),
        (Layout::Hwdb { by_firmware, force }, Some(result)) => {
            hwdb::write(&mut page, &view, result, by_firmware, force)?
        }
        _ => {}
    }
    Ok(page.finish())
}

fn write(page: &mut Page, view @ JobView { job, .. }: &JobView<'_>, detail: Detail) {
    header::write(page, view);
    match &job.data {
        JobData::IocostParams(record) => params::write_iocost(page, record),
        JobData::HashdParams(record) => params::write_hashd(page, job, record),
        JobData::Storage(record, result) => {
            params::write_sizing(page, job, &record.base_hashd_knobs, "log-bps");
            storage::write_result(page, record, result, detail);
        }
        JobData::Protection(record, result) => protection::write(page, job, record, result, detail),
        JobData::Sweep(record, Some(result)) => qos::write(page, job, record, result, detail),
        JobData::Tune(_, result) => tune::write(page, job, result, detail),
        JobData::MergeInfo(record) => merge::write(page, record),
        JobData::Sweep(_, None) | JobData::Unfinished(_) => {}
    }
}
