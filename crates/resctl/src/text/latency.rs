//! IO latency: each second's percentiles, and how those are spread over time.

use isobench_model::dist::{LatencyTable, ReadWrite};
use isobench_model::percentile::Percentile::{P00, P25, P50, P75, P90, P95, P99, P99_9, P100};
use isobench_model::percentile::Statistic::{At, Mean};
use isobench_model::percentile::{LATENCY_PERCENTILES, Percentile, Statistic};
use isobench_model::units::Seconds;
use isobench_report::Detail;
use isobench_report::text::{Page, percentile_label, put};
use isobench_report::view::sweep::spread;

/// The latency percentiles that summaries show, with their labels.
pub const SUMMARY_COLUMNS: [(&str, Percentile); 4] =
    [("p50", P50), ("p90", P90), ("p99", P99), ("max", P100)];
const OVER_TIME: [Statistic; 12] = [
    At(P00),
    At(P25),
    At(P50),
    At(P75),
    At(P90),
    At(P95),
    At(P99),
    At(P99_9),
    At(P100),
    Statistic::Cumulative,
    Mean,
    Statistic::Stdev,
];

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
    let cells = |cell: &dyn Fn(Statistic) -> String| {
        OVER_TIME
            .map(|key| format!(" {:>1$}", cell(key), if key == Statistic::Stdev { 6 } else { 5 }))
            .concat()
    };
    put!(page, "{title:7}{}", cells(&percentile_label));
    for percentile in LATENCY_PERCENTILES {
        let value = |key| Some(Seconds(table.get(percentile, key)?).to_string());
        let row = cells(&|key| value(key).unwrap_or_else(|| "-".to_owned()));
        put!(page, "{:7}{row}", percentile_label(percentile));
    }
    page.gap();
}
