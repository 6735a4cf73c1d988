//! The page that all text goes through, and the number formats that the tables share.

use isobench_results::dist::{LatencyTable, ReadWrite};
use isobench_results::units::Seconds;

/// Adds one formatted line to a [`Page`].
macro_rules! put {
    ($page:expr, $($format:tt)*) => { $page.line(&format!($($format)*)) };
}
pub(crate) use put;

/// The latency percentiles that summaries show, with their labels.
pub const LATENCY_COLUMNS: [(&str, &str); 4] = [("p50", "50"), ("p90", "90"), ("p99", "99"), ("max", "100")];

#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Escapes control characters, so that no string from a device or a file can drive the
    /// terminal or forge a line.
    pub fn line(&mut self, text: &str) {
        for c in text.trim_end_matches(' ').chars() {
            let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders_text {
                self.0.extend(c.escape_default());
            } else {
                self.0.push(c);
            }
        }
        self.0.push('\n');
    }

    /// Ends a paragraph, if one is open.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn heading(&mut self, title: &str) {
        self.gap();
        self.line(title);
        self.line(&"=".repeat(title.chars().count()));
        self.gap();
    }

    pub fn finish(mut self) -> String {
        if self.0.ends_with("\n\n") {
            self.0.pop();
        }
        self.0
    }
}

/// A fraction in percent, in five columns where it fits: `0`, `8.14`, `100.0`.
pub fn percent(fraction: f64) -> String {
    match 100.0 * fraction {
        0.0 => "0".to_owned(),
        value if value < 99.995 => format!("{value:.2}"),
        value if value < 999.95 => format!("{value:.1}"),
        value => format!("{value:.0}"),
    }
}

/// The mean, deviation and maximum over time of one latency percentile.
pub fn latency_spread(table: &LatencyTable, percentile: &str) -> [Seconds; 3] {
    let over_time = table.get(percentile);
    ["mean", "stdev", "100"].map(|key| Seconds(over_time.and_then(|dist| dist.get(key)).unwrap_or(0.0)))
}

pub fn io_latency(page: &mut Page, latencies: &ReadWrite<LatencyTable>) {
    let row = |table| {
        let cell = |(label, percentile)| {
            let [mean, stdev, max] = latency_spread(table, percentile);
            format!("{label}={mean}:{stdev}/{max}")
        };
        LATENCY_COLUMNS.map(cell).join(" ")
    };
    put!(page, "IO Latency: R {}", row(&latencies.0));
    put!(page, "            W {}", row(&latencies.1));
    page.gap();
}
