//! The summary of `protection`.

use isobench_results::dist::{Dist, PERCENTILES};
use isobench_results::file::FileError;
use isobench_results::job::Job;
use isobench_results::parse;
use isobench_results::profile::ProtectionProfile;
use isobench_results::records::{
    HogResult, HogTuneRecord, ProtectionRecord, ProtectionResult, ScenarioRecord, ScenarioResult,
};
use isobench_results::spec::PropGroup;

use crate::source::Source;
use crate::text::{self, Page, percent, put};

/// A `mem-hog-tune` scenario.
pub struct Tuning<'a> {
    /// Its place among all the scenarios.
    pub index: usize,
    pub record: &'a HogTuneRecord,
    pub final_run: Option<&'a HogResult>,
}

pub fn tunings<'a>(
    record: &'a ProtectionRecord,
    result: &'a ProtectionResult,
) -> impl Iterator<Item = Tuning<'a>> {
    record.scenarios.iter().zip(&result.scenarios).enumerate().filter_map(|(index, pair)| match pair {
        (ScenarioRecord::MemHogTune(record), ScenarioResult::MemHogTune(result)) => {
            Some(Tuning { index, record, final_run: result.final_run.as_ref() })
        }
        _ => None,
    })
}

pub fn write(page: &mut Page, job: &Job) -> Result<(), FileError> {
    let (record, result): (ProtectionRecord, ProtectionResult) = (job.record()?, job.result()?);
    let profile = Source::of(job)?.profile().protection;
    for tuning in tunings(&record, &result) {
        page.heading(&format!(
            "Scenario {}/{} - Memory Hog Tuning",
            tuning.index + 1,
            record.scenarios.len()
        ));
        let properties = job.spec.later_groups().get(tuning.index).cloned().unwrap_or_default();
        write_tuning(page, &tuning, &properties, &profile);
    }
    if let Some(combined) = &result.combined_mem_hog {
        page.heading("Memory Hog Summary");
        write_hog(page, combined);
    }
    Ok(())
}

fn write_tuning(page: &mut Page, tuning: &Tuning<'_>, properties: &PropGroup, profile: &ProtectionProfile) {
    let given = |key: &str| properties.get(key).map(String::as_str);
    let size = |key| given(key).and_then(|text| parse::size(text).ok()).unwrap_or_default();
    let (load, speed) = (given("load").unwrap_or("1"), given("speed").unwrap_or("2x"));
    let intervals = given("intvs").map_or_else(|| profile.tune_intervals.to_string(), str::to_owned);
    let (smallest, largest) = (size("size-min"), size("size-max"));
    let goal = format!("isol-{} >= {}%", tuning.record.isol_pct, percent(tuning.record.isol_thr));
    let held = match profile.tune_seconds {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{:.1}M", f64::from(seconds) / 60.0),
    };
    put!(page, "Params: load={load} speed={speed} size={smallest}-{largest} intvs={intervals}");
    put!(page, "        {goal} for {held}");
    page.gap();
    if let Some(run) = tuning.final_run {
        write_hog(page, run);
    }
    let label = if tuning.final_run.is_some() { "" } else { "Result:" };
    match tuning.record.final_size {
        Some(size) => put!(page, "{label:8}hashd memory size {size}/{largest} can be protected at {goal}"),
        None => put!(page, "{label:8}no hashd memory size tried can be protected at {goal}"),
    }
}

fn write_hog(page: &mut Page, hog: &HogResult) {
    text::io_latency(page, &hog.iolat);
    page.line("Isolation and Request Latency Impact Distributions:");
    page.gap();
    page.line("              min   p01   p05   p10   p25   p50   p75   p90   p95   p99   max  mean stdev");
    for (label, dist) in [("isol%", &hog.isol), ("lat-imp%", &hog.lat_imp)] {
        put!(page, "{label:11}{}", row(dist));
    }
    page.gap();
    put!(
        page,
        "Result: isol={}:{}% lat_imp={}%:{} work_csv={}% missing={}%",
        percent(hog.isol.mean()),
        percent(hog.isol.stdev()),
        percent(hog.lat_imp.mean()),
        percent(hog.lat_imp.stdev()),
        percent(hog.work_csv),
        percent(hog.nr_reports.missing_share())
    );
    if hog.fail_ratio > 0.0 || !hog.fail_msgs.is_empty() {
        put!(page, "        fail_ratio={}%: {}", percent(hog.fail_ratio), hog.fail_msgs.join("; "));
    }
}

fn row(dist: &Dist) -> String {
    let cell = |key| format!(" {:>5}", dist.get(key).map_or_else(|| "-".to_owned(), percent));
    PERCENTILES.into_iter().chain(["mean", "stdev"]).map(cell).collect()
}
