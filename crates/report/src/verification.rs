//! The text of a verification.

use isobench_document::Unit;
use isobench_model::dist::OffOn;
use isobench_model::latency_check::latency_limit;
use isobench_model::search::Outcome;
use isobench_model::tune::TuneResult;
use isobench_model::units::{Bytes, Seconds};
use isobench_model::verification::{Verification, WeightCheck};

use crate::text::{Page, percent, put};

pub const ELSEWHERE: &str =
    "It ran on another drive, or on one of another speed, so it does not count for this result.";

fn outcome(passed: bool) -> &'static str {
    if passed { "passed" } else { "FAILED" }
}

/// One verification on a page of its own, as `verify` ends.
pub fn verification(result: &TuneResult, verification: &Verification) -> String {
    let mut page = Page::default();
    write(&mut page, result, verification);
    page.finish()
}

pub fn write(page: &mut Page, result: &TuneResult, verification: &Verification) {
    let Verification { solution, scale_factor, origin, kernel, isolation, weights, overhead, .. } =
        verification;
    put!(
        page,
        "Verification of {solution} at {}%{}: {}",
        percent(*scale_factor),
        verification
            .read_scale
            .map(|reads| format!(", with reads at {}%", percent(reads)))
            .unwrap_or_default(),
        match verification.outcome() {
            Outcome::Starved => "FAILED, since the service was starved of IO",
            _ if !verification.is_decisive() => "could not tell",
            _ => outcome(verification.passed()),
        }
    );
    put!(page, "  on kernel {kernel} ({origin})");
    if verification.is_elsewhere {
        put!(page, "  {ELSEWHERE}");
    }
    put!(page, "  {:28} {:>10} {:>9}", "", "iocost off", "on");
    let mut row = |name: &str, OffOn { off, on }: OffOn<String>, passed: bool, note: String| {
        put!(page, "  {name:28} {off:>10} {on:>9}  {}  {note}", outcome(passed));
    };
    for check in &verification.latency {
        let show = |p99: Seconds| Unit::Seconds.show(p99.0);
        let note = format!("needs {}; {} alone", show(latency_limit(check.alone)), show(check.alone));
        row(&format!("p99 beside {}", check.neighbour), check.p99.map(show), check.passed, note);
    }
    row(
        &format!("isol-{} beside the hog", result.measured.criterion.percentile),
        isolation.isol.map(|isol| isol.map_or_else(|| "-".to_owned(), |isol| format!("{}%", percent(isol)))),
        isolation.passed,
        format!("needs {:.0}%, at {}", 100.0 * result.measured.criterion.threshold, isolation.footprint),
    );
    row(
        "readers weighted 2:1",
        weights.ratio.map(|ratio| format!("{ratio:.2}:1")),
        weights.passed,
        format!("needs {} to {}", WeightCheck::FAIR.start(), WeightCheck::FAIR.end()),
    );
    for peak in &verification.peaks {
        let rates = peak.rate.map(|rate| rate_of(&peak.name, rate));
        row(
            &format!("peak {}", peak.name),
            rates,
            peak.passed,
            format!("costs {:.0}%", 100.0 * peak.cost().max(0.0)),
        );
    }
    let OffOn { off, on } = overhead.cpu_per_io;
    row(
        "rrandiops, never throttled",
        overhead.iops.map(|iops| format!("{iops:.0}")),
        overhead.passed,
        format!("costs {:.1}%; CPU an IO {off}, {on}", 100.0 * overhead.cost().max(0.0)),
    );
    verification.warnings.iter().for_each(|warning| put!(page, "  Warning: {}", warning.text));
    page.gap();
}

/// Shows `rate` in the unit of the model's parameter `name`.
pub fn rate_of(name: &str, rate: f64) -> String {
    if name.ends_with("bps") { format!("{}/s", Bytes::from_f64(rate)) } else { format!("{rate:.0}") }
}
