//! What `compare` takes from a comparison of controls.

use isobench_model::control_comparison::{Configuration, ControlComparison};

use super::figures::Table;
use crate::compare::Bearing::{self, Caveat, Decisive};
use crate::compare::{Better, Class, Condition, Estimate, Metric, Quantity, Subject, machine_conditions};

/// The rounds of one run share its tuning and its hour, so their interval is too narrow for two runs. A range reaches
/// at least this share to either side: of a latency, and of a rate.
const LEAST_HALF_WIDTH: [f64; 2] = [0.2, 0.1];

fn widened(Estimate { value, low, high }: Estimate, quantity: Quantity) -> Estimate {
    let half_width = value * LEAST_HALF_WIDTH[usize::from(quantity != Quantity::Seconds)];
    Estimate { value, low: low.min(value - half_width), high: high.max(value + half_width) }
}

pub fn subject(
    comparison @ ControlComparison { origin, options, method, .. }: &ControlComparison,
) -> Subject {
    let mut figures = Vec::new();
    for row in Table::of(comparison).rows {
        let Ok(measured) = row.figures else { continue };
        let all = [
            ("p50", measured.p50, Quantity::Seconds, Better::Lower),
            ("p99", measured.p99, Quantity::Seconds, Better::Lower),
            ("rate", measured.rate, Quantity::PerSecond, Better::Higher),
            ("neighbour_kept", measured.kept, Quantity::Fraction, Better::Higher),
        ];
        for (name, estimate, quantity, better) in
            all.into_iter().take(if row.configuration == Configuration::Alone { 3 } else { 4 })
        {
            let (key, label) = (
                format!("{}.{name}", row.configuration),
                format!("{} {}", row.configuration, name.replace('_', " ")),
            );
            figures.push((Metric { key, label, quantity, better }, widened(estimate, quantity)));
        }
    }
    let mut conditions = comparison.system.as_ref().map(machine_conditions).unwrap_or_default();
    let text = |value: &dyn std::fmt::Debug| Class::Text(format!("{value:?}"));
    conditions.extend([
        Condition {
            class: text(&origin.provenance.kind_of_run()),
            ..Condition::new("origin", Decisive, origin.provenance.name())
        },
        Condition::new("scenario", Decisive, options.pair.name()),
        Condition::new("profile", Decisive, origin.profile.name.to_string()),
        // A service that falls behind is further behind in a longer window.
        Condition::new("window", Caveat, format!("{} s", method.round_seconds)),
        Condition::new(
            "target",
            Caveat,
            options.p99.map_or("the default".to_owned(), |given| format!("{} ms", 1e3 * given.0)),
        ),
    ]);
    conditions.extend(options.pair.own_commands().map(|commands| Condition {
        class: text(commands),
        ..Condition::new("pair of commands", Caveat, "own")
    }));
    conditions.extend(comparison.rate.map(|rate| Condition::new("request rate", Decisive, rate)));
    conditions.extend(origin.host.as_ref().map(|host| Condition::new("filesystem", Caveat, host)));
    conditions.extend(origin.lab_disk.map(|disk| Condition::new("lab disk", Bearing::Subject, disk)));
    Subject { conditions, figures, doubts: Vec::new() }
}
