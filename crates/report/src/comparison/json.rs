//! A comparison as JSON. Its keys are a promise: see `docs/results.md`.

use std::collections::BTreeMap;

use isobench_analysis::compare::{Better, Difference, Judged, Quantity, Row, Side};
use serde::Serialize;

use super::Compared;

#[derive(Serialize)]
struct Document<'a> {
    results: Vec<SideFigures<'a>>,
    metrics: Vec<MetricFigures<'a>>,
    comparable: bool,
    regression: bool,
    outcome: String,
}

#[derive(Serialize)]
struct SideFigures<'a> {
    file: &'a str,
    conditions: BTreeMap<String, &'a str>,
    comparable: bool,
    obstacles: &'a [String],
    caveats: Vec<&'a String>,
    outcome: Option<String>,
}

#[derive(Serialize)]
struct MetricFigures<'a> {
    key: &'a str,
    label: &'a str,
    unit: &'static str,
    better: Option<&'static str>,
    values: Vec<Option<ValueFigures>>,
}

#[derive(Serialize)]
struct ValueFigures {
    value: f64,
    range: [f64; 2],
    change: Option<f64>,
    noise: Option<f64>,
    finding: Option<&'static str>,
}

impl<'a> Compared<'a> {
    pub fn json(&self) -> impl Serialize {
        let side = |(index, Side { conditions, obstacles, caveats, hosts }): (usize, &'a Side)| {
            let conditions = conditions
                .iter()
                .map(|each| (each.name.to_lowercase().replace(' ', "_"), &*each.value))
                .collect();
            SideFigures {
                file: &self.files[index],
                conditions,
                comparable: obstacles.is_empty(),
                obstacles,
                caveats: hosts.iter().chain(caveats).collect(),
                outcome: (index > 0).then(|| self.comparison.verdict_on(index).to_string()),
            }
        };
        Document {
            results: self.comparison.sides.iter().enumerate().map(side).collect(),
            metrics: self.comparison.rows.iter().map(row).collect(),
            comparable: self.comparison.is_comparable(),
            regression: self.comparison.has_regression(),
            outcome: self.comparison.verdict().to_string(),
        }
    }
}

fn row(Row { metric, entries }: &Row) -> MetricFigures<'_> {
    let unit = match metric.quantity {
        Quantity::YesNo => "boolean",
        Quantity::Factor => "factor",
        Quantity::Fraction => "fraction",
        Quantity::Seconds => "s",
        Quantity::Nanoseconds => "ns",
        Quantity::PerSecond => "1/s",
        Quantity::Bytes => "B",
        Quantity::BytesPerSecond | Quantity::DecimalBytesPerSecond => "B/s",
    };
    let better = match metric.better {
        Better::Higher => Some("higher"),
        Better::Lower => Some("lower"),
        Better::Neither => None,
    };
    let entry = |Judged { estimate, change, noise, finding }: Judged| {
        let finding = finding.map(|finding| match finding {
            Difference::WithinNoise => "within-noise",
            Difference::Better => "better",
            Difference::Worse => "worse",
            Difference::Different => "different",
            Difference::Inconclusive => "inconclusive",
        });
        ValueFigures { value: estimate.value, range: [estimate.low, estimate.high], change, noise, finding }
    };
    let values: Vec<_> = entries.iter().map(|found| found.map(entry)).collect();
    MetricFigures { key: &metric.key, label: &metric.label, unit, better, values }
}
