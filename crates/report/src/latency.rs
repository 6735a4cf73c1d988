//! IO latency: each second's percentiles, and how those are spread over time.

use isobench_model::dist::{LATENCY_PERCENTILES, LatencyTable, ReadWrite};
use isobench_model::units::Seconds;

use crate::text::{Page, percentile_label, put};
use crate::view::Detail;

/// The latency percentiles that summaries show, with their labels.
pub const SUMMARY_COLUMNS: [(&str, &str); 4] = [("p50", "50"), ("p90", "90"), ("p99", "99"), ("max", "100")];
const OVER_TIME: [&str; 12] =
    ["00", "25", "50", "75", "90", "95", "99", "99.9", "100", "cum", "mean", "stdev"];

/// The mean, deviation and maximum over time of one latency percentile.
pub fn spread(table: &LatencyTable, percentile: &str) -> [Seconds; 3] {
    let over_time = table.get(percentile);
    ["mean", "stdev", "100"].map(|key| Seconds(over_time.and_then(|dist| dist.get(key)).unwrap_or(0.0)))
}

pub fn write(page: &mut Page, latencies: &ReadWrite<LatencyTable>, detail: Detail) {
    if detail != Detail::Summary {
        page.line("IO Latency Distribution:");
        page.gap();
        write_table(page, "READ", &latencies.0);
        write_table(page, "WRITE", &latencies.1);
    }
    let row = |table| {
        let cell = |(label, percentile)| {
            let [mean, stdev, max] = spread(table, percentile);
            format!("{label}={mean}:{stdev}/{max}")
        };
        SUMMARY_COLUMNS.map(cell).join(" ")
    };
    put!(page, "IO Latency: R {}", row(&latencies.0));
    put!(page, "            W {}", row(&latencies.1));
    page.gap();
}

fn write_table(page: &mut Page, title: &str, table: &LatencyTable) {
    let cells = |cell: &dyn Fn(&str) -> String| {
        OVER_TIME.map(|key| format!(" {:>1$}", cell(key), if key == "stdev" { 6 } else { 5 })).concat()
    };
    put!(page, "{title:7}{}", cells(&percentile_label));
    for percentile in LATENCY_PERCENTILES {
        let value = |key: &str| Some(Seconds(table.get(percentile)?.get(key)?).to_string());
        let row = cells(&|key| value(key).unwrap_or_else(|| "-".to_owned()));
        put!(page, "{:7}{row}", percentile_label(percentile));
    }
    page.gap();
}
