//! The closing text of `demo`: the same hog with iocost off and on, side by side.

use isobench_analysis::stats::mean;
use isobench_analysis::study::{Timeline, isolation_scores};
use isobench_model::job::{Job, JobError};
use isobench_model::percentile::Percentile::{P05, P99};
use isobench_model::records::{HogResult, ProtectionRecord, ScenarioRecord};

use crate::text::{Page, percent, put};
use crate::view::JobView;

const BARS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BARS_WIDTH: usize = 64;

type Figure = fn(&HogResult) -> String;

const ROWS: [(&str, &str, Figure); 7] = [
    ("isol", "mean request rate kept beside the hog", |hog| share(hog.isol.mean())),
    ("isol-05", "rate kept in 95 seconds out of 100", |hog| hog.isol.get(P05).map_or("-".to_owned(), share)),
    ("lat-imp", "mean rise in request latency", |hog| share(hog.lat_imp.mean())),
    ("read p99", "mean p99 latency of the disk's reads", |hog| {
        format!("{:.1}ms", 1e3 * crate::view::sweep::spread(&hog.iolat.0, P99)[0].0)
    }),
    ("work-csv", "disk time not lost to throttling", |hog| share(hog.work_csv)),
    ("failed", "planned time after the service died", |hog| share(hog.fail_ratio)),
    ("missing", "seconds without a sample", |hog| share(hog.nr_reports.missing_share())),
];

/// `off` and `on` are finished `protection` jobs with `mem-hog` scenarios.
pub fn demo_comparison(off: &Job, on: &Job) -> Result<String, JobError> {
    let mut page = Page::default();
    let sources = [("iocost off", JobView::of(off)), ("iocost on", JobView::of(on))];
    if sources[0].1.job.origin() == sources[1].1.job.origin() {
        put!(page, "Origin: {}", sources[0].1.describe());
    } else {
        sources.iter().for_each(|(side, source)| put!(page, "Origin ({side}): {}", source.describe()));
    }
    for (side, source) in &sources {
        source.warnings.iter().for_each(|warning| put!(page, "Warning ({side}): {}", warning.text));
    }
    page.gap();

    let seconds = [seconds_beside_hog(off), seconds_beside_hog(on)];
    if seconds.iter().any(|shares| !shares.is_empty()) {
        page.line("The request rate over time beside the hog. A full block is the target:");
        let each = seconds.iter().map(Vec::len).max().unwrap_or(0).div_ceil(BARS_WIDTH).max(1);
        sources
            .iter()
            .zip(&seconds)
            .for_each(|((side, _), shares)| put!(page, "  {side:11} {}", bars(shares, each)));
        page.gap();
    }

    let (off, on) = (hog_result(off)?, hog_result(on)?);
    put!(page, "{:8} {:>11} {:>11}", "", sources[0].0, sources[1].0);
    for (label, meaning, figure) in ROWS {
        put!(page, "{label:8} {:>11} {:>11}   {meaning}", figure(off), figure(on));
    }
    page.gap();
    let (kept_off, kept_on) = (share(off.isol.mean()), share(on.isol.mean()));
    put!(page, "Beside a memory hog, the service kept {kept_off} of its request rate with iocost off");
    put!(page, "and {kept_on} with it on.");
    Ok(page.finish())
}

fn seconds_beside_hog(job: &Job) -> Vec<f64> {
    let Some((ProtectionRecord { scenarios, extension }, _)) = job.protection() else { return Vec::new() };
    let timeline = Timeline::new(extension.iter().flat_map(|extension| &extension.samples));
    let scores = |scenario: &ScenarioRecord| match scenario {
        ScenarioRecord::MemHog(record) => isolation_scores(record, &timeline),
        ScenarioRecord::MemHogTune(_) => Vec::new(),
    };
    scenarios.iter().flat_map(scores).collect()
}

/// Draws one bar for the mean of every `each` shares.
fn bars(shares: &[f64], each: usize) -> String {
    let bar = |shares: &[f64]| {
        BARS[((mean(shares) * (BARS.len() - 1) as f64).round() as usize).min(BARS.len() - 1)]
    };
    shares.chunks(each).map(bar).collect()
}

fn hog_result(job: &Job) -> Result<&HogResult, JobError> {
    let combined = job.protection().and_then(|(_, result)| result.combined_mem_hog.as_ref());
    combined.ok_or_else(|| JobError::damaged(&job.spec, "result", "it has no mem-hog scenario"))
}

fn share(fraction: f64) -> String {
    format!("{}%", percent(fraction))
}
