//! The text of `protection`.

use isobench_model::job::Job;
use isobench_model::parse;
use isobench_model::profile::ProtectionProfile;
use isobench_model::records::{
    HogResult, ProtectionRecord, ProtectionResult, ScenarioRecord, ScenarioResult,
};
use isobench_model::spec::PropGroup;
use isobench_model::units::Bytes;
use isobench_report::Detail;
use isobench_report::text::{Page, dist_head, dist_row, percent, put};
use isobench_report::view::sweep::FootprintSearchView;

use crate::text::{latency, resources};

pub fn write(
    page: &mut Page,
    job: &Job,
    record: &ProtectionRecord,
    result: &ProtectionResult,
    detail: Detail,
) {
    let profile = job.profile().protection;
    for (index, scenario) in record.scenarios.iter().zip(&result.scenarios).enumerate() {
        let title = format!("Scenario {}/{} - Memory Hog", index + 1, record.scenarios.len());
        let given = job.spec.later_groups().get(index).cloned();
        let settings = Settings(given.unwrap_or_else(|| default_scenario(index)));
        match scenario {
            (ScenarioRecord::MemHogTune(record), ScenarioResult::MemHogTune(result)) => {
                page.heading(&format!("{title} Tuning"));
                let tuning = FootprintSearchView { record, final_run: result.final_run.as_ref() };
                write_tuning(page, &tuning, &settings, &profile, detail);
            }
            (ScenarioRecord::MemHog(record), ScenarioResult::MemHog(result)) if detail != Detail::Summary => {
                page.heading(&title);
                put!(page, "Params: loops={} {}", record.runs.len(), settings.load_and_speed());
                page.gap();
                write_hog(page, result, detail);
            }
            _ => {}
        }
    }
    if let Some(combined) = &result.combined_mem_hog {
        page.heading("Memory Hog Summary");
        write_hog(page, combined, detail);
    }
}

/// A job that names no scenario runs the hog at full load, then at 80%.
fn default_scenario(index: usize) -> PropGroup {
    [("load".to_owned(), if index == 0 { "1" } else { "0.8" }.to_owned())].into()
}

/// A scenario's properties, which no record holds.
pub struct Settings(PropGroup);

impl Settings {
    /// The settings of a sweep's probe.
    pub fn of_sizes(smallest: Bytes, largest: Bytes) -> Self {
        let sizes = [("size-min", smallest), ("size-max", largest)];
        Self(sizes.map(|(key, size)| (key.to_owned(), size.0.to_string())).into())
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn size(&self, key: &str) -> Bytes {
        self.get(key).and_then(|text| parse::size(text).ok()).unwrap_or_default()
    }

    fn load_and_speed(&self) -> String {
        let load = self.get("load").and_then(|text| parse::fraction(text).ok()).unwrap_or(1.0);
        format!("load={load} speed={}", self.get("speed").unwrap_or("2x"))
    }
}

pub fn write_tuning(
    page: &mut Page,
    tuning: &FootprintSearchView<'_>,
    settings: &Settings,
    profile: &ProtectionProfile,
    detail: Detail,
) {
    let intervals = settings.get("intvs").map_or_else(|| profile.tune_intervals.to_string(), str::to_owned);
    let (smallest, largest) = (settings.size("size-min"), settings.size("size-max"));
    let goal = format!("isol-{} >= {}%", tuning.record.isol_pct, percent(tuning.record.isol_thr));
    let held = match profile.tune_seconds {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{:.1}M", f64::from(seconds) / 60.0),
    };
    put!(page, "Params: {} size={smallest}-{largest} intvs={intervals}", settings.load_and_speed());
    put!(page, "        {goal} for {held}");
    page.gap();
    if let Some(run) = tuning.final_run {
        write_hog(page, run, detail);
    }
    let label = if tuning.final_run.is_some() { "" } else { "Result:" };
    match tuning.record.final_size {
        Some(size) => put!(page, "{label:8}hashd memory size {size}/{largest} can be protected at {goal}"),
        None => put!(page, "{label:8}no hashd memory size tried can be protected at {goal}"),
    }
}

fn write_hog(page: &mut Page, hog: &HogResult, detail: Detail) {
    if detail != Detail::Summary {
        write_info(page, hog);
    }
    latency::write(page, &hog.iolat, detail);
    if let Detail::Full { stats, .. } = detail {
        let parts = [("ROOT", &hog.root_rstat), ("WORKLOAD", &hog.work_rstat), ("SYSTEM", &hog.sys_rstat)];
        resources::write(page, "Slice resource stat:", &parts, stats);
    }
    page.line("Isolation and Request Latency Impact Distributions:");
    page.gap();
    put!(page, "{:11}{}", "", dist_head());
    for (label, dist) in [("isol%", &hog.isol), ("lat-imp%", &hog.lat_imp)] {
        put!(page, "{label:11}{}", dist_row(dist, percent));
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

fn write_info(page: &mut Page, hog: &HogResult) {
    let HogResult {
        base_rps, base_lat, base_lat_stdev, vrate, vrate_stdev, hog_bytes, hog_lost_bytes, ..
    } = hog;
    let [used, unused, hog_used, hog_lost] =
        [hog.io_usage, hog.io_unused, hog.hog_io_usage, hog.hog_io_loss].map(|time| time.0);
    put!(
        page,
        "Info: baseline_rps={base_rps:.2} baseline_lat={base_lat}:{base_lat_stdev} vrate={vrate:.2}:{vrate_stdev:.2}"
    );
    put!(
        page,
        "      io_usage={used:.1} io_unused={unused:.1} hog_io_usage={hog_used:.1} hog_io_loss={hog_lost:.1}"
    );
    put!(page, "      hog_bytes={hog_bytes} hog_lost_bytes={hog_lost_bytes}");
    page.gap();
}
