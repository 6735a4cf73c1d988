//! What is compared of a contest.

use isobench_model::contest::{Contest, Entrant};

use super::figures::Table;
use crate::compare::Bearing::{self, Caveat, Decisive};
use crate::compare::{Better, Class, Condition, Estimate, Metric, Quantity, Subject, machine_conditions};

/// The rounds of one run share its tuning and its hour, so their interval is too narrow for two runs. A range reaches
/// at least this share to either side: of a latency, and of a rate.
const LEAST_REACH: [f64; 2] = [0.2, 0.1];

fn widened(Estimate { value, low, high }: Estimate, quantity: Quantity) -> Estimate {
    let reach = value * LEAST_REACH[usize::from(quantity != Quantity::Seconds)];
    Estimate { value, low: low.min(value - reach), high: high.max(value + reach) }
}

pub fn subject(contest @ Contest { origin, question, method, .. }: &Contest) -> Subject {
    let mut figures = Vec::new();
    for row in Table::of(contest).rows {
        let Ok(own) = row.figures else { continue };
        let all = [
            ("p50", own.p50, Quantity::Seconds, Better::Lower),
            ("p99", own.p99, Quantity::Seconds, Better::Lower),
            ("rate", own.rate, Quantity::PerSecond, Better::Higher),
            ("neighbour_kept", own.kept, Quantity::Fraction, Better::Higher),
        ];
        for (name, estimate, quantity, better) in
            all.into_iter().take(if row.entrant == Entrant::Alone { 3 } else { 4 })
        {
            let (key, label) =
                (format!("{}.{name}", row.entrant), format!("{} {}", row.entrant, name.replace('_', " ")));
            figures.push((Metric { key, label, quantity, better }, widened(estimate, quantity)));
        }
    }
    let mut conditions = contest.system.as_ref().map(machine_conditions).unwrap_or_default();
    let text = |value: &dyn std::fmt::Debug| Class::Text(format!("{value:?}"));
    conditions.extend([
        Condition {
            class: text(&origin.provenance.kind_of_run()),
            ..Condition::new("origin", Decisive, origin.provenance.name())
        },
        Condition::new("scenario", Decisive, question.pair.name()),
        Condition::new("profile", Decisive, origin.profile.name.to_string()),
        // A service that falls behind is further behind in a longer one.
        Condition::new("bout", Caveat, format!("{} s", method.round_seconds)),
        Condition::new(
            "target",
            Caveat,
            question.p99.map_or("the default".to_owned(), |given| format!("{} ms", 1e3 * given.0)),
        ),
    ]);
    conditions.extend(
        question
            .pair
            .own()
            .map(|own| Condition { class: text(own), ..Condition::new("pair of commands", Caveat, "own") }),
    );
    conditions.extend(contest.rate.map(|rate| Condition::new("request rate", Decisive, rate)));
    conditions.extend(origin.host.as_ref().map(|host| Condition::new("filesystem", Caveat, host)));
    conditions.extend(origin.lab_disk.map(|disk| Condition::new("lab disk", Bearing::Subject, disk)));
    Subject { conditions, figures, doubts: Vec::new() }
}
