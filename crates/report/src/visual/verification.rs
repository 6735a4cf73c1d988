//! What a running kernel said of a solution.

use isobench_document::{Block, Cell, Table, Tone, Unit};
use isobench_model::dist::OffOn;
use isobench_model::latency_check::latency_limit;
use isobench_model::search::Outcome;
use isobench_model::tune::TuneResult;
use isobench_model::units::Seconds;
use isobench_model::verification::{Verification, WeightCheck};

use super::params::rate;
use crate::verification::ELSEWHERE;
use crate::view::tune::scales;

pub(super) fn tone(verification: &Verification) -> Tone {
    match verification.is_decisive() && !verification.is_elsewhere {
        true if verification.passed() => Tone::Good,
        true => Tone::Bad,
        false => Tone::Warning,
    }
}

/// The latest verification comes first.
pub(super) fn blocks(result: &TuneResult) -> Vec<Block> {
    result
        .verifications
        .iter()
        .rev()
        .flat_map(|verification| verdict_and_table(result, verification))
        .collect()
}

fn verdict_and_table(result: &TuneResult, verification: &Verification) -> Vec<Block> {
    let Verification { solution, scale_factor, kernel, origin, isolation, weights, overhead, .. } =
        verification;
    let row = |name: String, OffOn { off, on }: OffOn<String>, note: String, passed: bool| {
        let outcome =
            if passed { Cell::new("passed").toned(Tone::Good) } else { Cell::new("failed").toned(Tone::Bad) };
        vec![Cell::new(name), outcome, Cell::new(off), Cell::new(on), Cell::new(note)]
    };
    let cost = |cost: f64| format!("costs {}", Unit::Share.show(cost.max(0.0)));
    let mut rows = vec![
        row(
            format!("isol-{} beside the hog", result.measured.criterion.percentile),
            isolation.isol.map(|isol| Unit::Share.show(isol.unwrap_or(f64::NAN))),
            format!("needs {}", Unit::Share.show_round(result.measured.criterion.threshold)),
            isolation.passed,
        ),
        row(
            "Two readers weighted 2:1".to_owned(),
            weights.ratio.map(|ratio| format!("{ratio:.2}:1")),
            format!("needs {} to {}", WeightCheck::FAIR.start(), WeightCheck::FAIR.end()),
            weights.passed,
        ),
    ];
    let felt = verification.latency.iter().map(|check| {
        let show = |p99: Seconds| Unit::Seconds.show(p99.0);
        let note = format!("needs {}; {} alone", show(latency_limit(check.alone)), show(check.alone));
        row(format!("p99 beside {}", check.neighbour), check.p99.map(show), note, check.passed)
    });
    rows.splice(0..0, felt);
    for peak in &verification.peaks {
        rows.push(row(
            format!("Peak {}", peak.name),
            peak.rate.map(|peak_rate| rate(&peak.name, peak_rate)),
            cost(peak.cost()),
            peak.passed,
        ));
    }
    let unthrottled = overhead.iops.map(|iops| rate("iops", iops));
    rows.push(row(
        "Random reads, never throttled".to_owned(),
        unthrottled,
        cost(overhead.cost()),
        overhead.passed,
    ));

    let outcome = match verification.outcome() {
        _ if verification.passed() => "passed",
        _ if !verification.is_decisive() => "could not be verified",
        Outcome::Starved => "starved the service of IO",
        _ => "failed",
    };
    let (scale, elsewhere) = (
        scales(*scale_factor, verification.read_scale),
        if verification.is_elsewhere { ELSEWHERE } else { "" },
    );
    let verdict = format!("{solution} at {scale} {outcome} on kernel {kernel} ({origin}). {elsewhere}");
    vec![
        Block::Note(tone(verification), verdict.trim_end().into()),
        Table::figures(["Check", "Outcome", "iocost off", "iocost on", ""], rows),
    ]
}
