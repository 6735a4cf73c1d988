//! Its keys are a promise: see `docs/compare.md`.

use isobench_analysis::compare::{Better, Entry, Finding, Quantity, Row, Side};
use serde_json::{Map, Value, json};

use super::Compared;

impl Compared<'_> {
    pub fn json(&self) -> Value {
        let side = |(file, Side { conditions, obstacles, caveats }): (&String, &Side)| {
            let conditions: Map<_, _> = conditions
                .iter()
                .map(|each| (each.name.to_lowercase().replace(' ', "_"), json!(each.value)))
                .collect();
            json!({"file": file, "conditions": conditions, "comparable": obstacles.is_empty(), "obstacles": obstacles, "caveats": caveats})
        };
        json!({
            "results": self.files.iter().zip(&self.comparison.sides).map(side).collect::<Vec<_>>(),
            "metrics": self.comparison.rows.iter().map(row).collect::<Vec<_>>(),
            "comparable": self.comparison.is_comparable(),
            "regression": self.comparison.has_regression(),
        })
    }
}

fn row(Row { metric, entries }: &Row) -> Value {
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
    let entry = |Entry { estimate, change, noise, finding }: Entry| {
        let finding = finding.map(|finding| match finding {
            Finding::WithinNoise => "within-noise",
            Finding::Better => "better",
            Finding::Worse => "worse",
            Finding::Different => "different",
        });
        json!({"value": estimate.value, "range": [estimate.low, estimate.high], "change": change, "noise": noise, "finding": finding})
    };
    let values: Vec<_> = entries.iter().map(|found| found.map(entry)).collect();
    json!({"key": metric.key, "label": metric.label, "unit": unit, "better": better, "values": values})
}
