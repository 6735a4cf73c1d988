//! What a running kernel said of a solution.

use isobench_document::{Block, Cell, Table, Tone, Unit};
use isobench_model::search::Outcome;
use isobench_model::tune::TuneResult;
use isobench_model::verification::{OffOn, Verification, WeightCheck};

use super::hog::{self, Trace};
use super::params::{rate, size};

pub(super) fn beside_hog(verification: &Verification) -> Option<Vec<Block>> {
    let Verification { solution, isolation, origin, .. } = verification;
    let target_rps = f64::from(origin.profile.service.rps_max);
    let trace = |name: String, ink, shares: &[f32]| {
        let rates =
            (0..).zip(shares).map(|(second, share)| (f64::from(second), target_rps * f64::from(*share)));
        Trace { name, ink, target_rps, rates: vec![rates.collect()], latencies: Vec::new() }
    };
    let figures = hog::figures(&[
        trace("iocost off".to_owned(), hog::OFF, &isolation.seconds.off),
        trace(format!("iocost on, with {solution}"), hog::ON, &isolation.seconds.on),
    ])?;
    let about = format!(
        "From the verification: the same service, with a footprint of {}, beside the same hog. Seconds above the target are shown at it.",
        size(isolation.footprint)
    );
    Some(vec![Block::paragraph(about), figures])
}

/// The latest first.
pub(super) fn blocks(result: &TuneResult) -> Vec<Block> {
    result.verifications.iter().rev().flat_map(|verification| of_one(result, verification)).collect()
}

fn of_one(result: &TuneResult, verification: &Verification) -> Vec<Block> {
    let Verification { solution, scale_factor, kernel, origin, isolation, weights, overhead, .. } =
        verification;
    let row = |name: String, OffOn { off, on }: OffOn<String>, note: String, passed: bool| {
        let outcome =
            if passed { Cell::new("passed").toned(Tone::Good) } else { Cell::new("failed").toned(Tone::Bad) };
        [name, off, on, note].map(Cell::new).into_iter().chain([outcome]).collect::<Vec<_>>()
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

    let (tone, outcome) = match verification.outcome() {
        _ if verification.passed() => (Tone::Good, "passed"),
        Outcome::Starved => (Tone::Bad, "starved the service of IO"),
        Outcome::CouldNotTell => (Tone::Warning, "could not be verified"),
        Outcome::Protected | Outcome::Disturbed => (Tone::Bad, "failed"),
    };
    let verdict =
        format!("{solution} at {} {outcome} on kernel {kernel} ({origin}).", Unit::Share.show(*scale_factor));
    vec![
        Block::Note(tone, verdict.into()),
        Table::figures(["Check", "iocost off", "iocost on", "", "Outcome"], rows),
    ]
}
