//! The closing text of `demo`: the same hog with iocost off and on, side by side.

use isobench_analysis::stats::mean;
use isobench_analysis::study::{Timeline, isolation_scores};
use isobench_model::file::FileError;
use isobench_model::job::Job;
use isobench_model::percentile::Percentile::{P05, P99};
use isobench_model::records::{HogResult, ProtectionRecord, ProtectionResult, ScenarioRecord};

use crate::latency;
use crate::source::Source;
use crate::text::{Page, percent, put};

const BARS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BARS_WIDTH: usize = 64;

type Figure = fn(&HogResult) -> String;

const ROWS: [(&str, &str, Figure); 7] = [
    ("isol", "mean request rate kept beside the hog", |hog| share(hog.isol.mean())),
    ("isol-05", "rate kept in 95 seconds out of 100", |hog| hog.isol.get(P05).map_or("-".to_owned(), share)),
    ("lat-imp", "mean rise in request latency", |hog| share(hog.lat_imp.mean())),
    ("read p99", "mean p99 latency of the disk's reads", |hog| {
        format!("{:.1}ms", 1e3 * latency::spread(&hog.iolat.0, P99)[0].0)
    }),
    ("work-csv", "disk time not lost to throttling", |hog| share(hog.work_csv)),
    ("failed", "planned time after the service died", |hog| share(hog.fail_ratio)),
    ("missing", "seconds without a sample", |hog| share(hog.nr_reports.missing_share())),
];

/// From two finished `protection` jobs with `mem-hog` scenarios.
pub fn demo_comparison(off: &Job, on: &Job) -> Result<String, FileError> {
    let mut page = Page::default();
    let sources = [("iocost off", Source::of(off)?), ("iocost on", Source::of(on)?)];
    if sources[0].1.origin == sources[1].1.origin {
        put!(page, "Origin: {}", sources[0].1.describe());
    } else {
        sources.iter().for_each(|(side, source)| put!(page, "Origin ({side}): {}", source.describe()));
    }
    for (side, source) in &sources {
        source.warnings.iter().for_each(|warning| put!(page, "Warning ({side}): {}", warning.text));
    }
    page.gap();

    let seconds = [seconds_beside_hog(off)?, seconds_beside_hog(on)?];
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
        put!(page, "{label:8} {:>11} {:>11}   {meaning}", figure(&off), figure(&on));
    }
    page.gap();
    let (kept_off, kept_on) = (share(off.isol.mean()), share(on.isol.mean()));
    put!(page, "Beside a memory hog, the service kept {kept_off} of its request rate with iocost off");
    put!(page, "and {kept_on} with it on.");
    Ok(page.finish())
}

fn seconds_beside_hog(job: &Job) -> Result<Vec<f64>, FileError> {
    let ProtectionRecord { scenarios, isobench } = job.record()?;
    let timeline = Timeline::new(isobench.iter().flat_map(|annex| &annex.samples));
    let scores = |scenario: &ScenarioRecord| match scenario {
        ScenarioRecord::MemHog(record) => isolation_scores(record, &timeline),
        ScenarioRecord::MemHogTune(_) => Vec::new(),
    };
    Ok(scenarios.iter().flat_map(scores).collect())
}

/// One bar for the mean of `each` shares.
fn bars(shares: &[f64], each: usize) -> String {
    let bar = |shares: &[f64]| {
        BARS[((mean(shares) * (BARS.len() - 1) as f64).round() as usize).min(BARS.len() - 1)]
    };
    shares.chunks(each).map(bar).collect()
}

fn hog_result(job: &Job) -> Result<HogResult, FileError> {
    job.result::<ProtectionResult>()?.combined_mem_hog.ok_or_else(|| FileError::BadJob {
        job: job.spec.label(),
        part: "result",
        cause: "it has no mem-hog scenario".to_owned(),
    })
}

fn share(fraction: f64) -> String {
    format!("{}%", percent(fraction))
}
