//! What a reader should know before trusting the solutions.

use std::collections::BTreeMap;

use isobench_model::dist::{Direction, ReadWrite};
use isobench_model::percentile::Percentile::{P50, P99, P100};
use isobench_model::percentile::Statistic::{At, Mean};
use isobench_model::search::{Outcome, Search};
use isobench_model::series::SeriesName;
use isobench_model::tune::{Remark, Solution, Target};
use isobench_model::units::Seconds;

use super::choice::Curves;

const P99_SPIKE: Seconds = Seconds(0.5);
const TAIL_SPIKE: Seconds = Seconds(1.0);
/// The share of the supportable footprint that may go unprotected without a remark.
const SIZING_GAP: f64 = 0.05;
const ENOUGH_PASSING_PROBES: usize = 3;

/// `failures` are the lowest vrates that failed verification.
pub fn about(
    curves: &Curves<'_>,
    failures: ReadWrite<Option<f64>>,
    solutions: &BTreeMap<String, Solution>,
) -> Vec<Remark> {
    let general = |text| Remark { solution: None, text };
    let latencies = Direction::BOTH.into_iter().flat_map(|direction| about_latency(curves, direction));
    let protecting = solutions.iter().filter(|(_, solution)| solution.target.protects());
    let doubts = protecting.flat_map(|(name, solution)| {
        about_solution(curves, solution).into_iter().map(|text| Remark { solution: Some(name.clone()), text })
    });
    let failure = [(failures.0, " for reads"), (failures.1, "")].into_iter().filter_map(|(vrate, whose)| {
        Some(format!(
            "A scale of {:.2}%{whose} failed verification, so the protecting solutions stay below it.",
            vrate?
        ))
    });
    match &curves.measured.search {
        Some(search) => failure.chain(about_search(search)).map(general).collect(),
        None => latencies.chain(failure).map(general).chain(doubts).collect(),
    }
}

fn about_search(search: &Search) -> Vec<String> {
    let mut remarks = Vec::new();
    let (Some(first), Some(footprint)) = (search.trials.first(), search.footprint()) else { return remarks };
    if footprint < first.footprint {
        remarks.push(format!(
            "A footprint of {} was too large for this disk, so the trials went on at {footprint}.",
            first.footprint
        ));
    }
    if search.vrates(Outcome::Protected).next().is_some() {
        remarks.push(
            "MOF and aMOF are those of the footprint that was tried. The disk may carry more, which \
             tune --sweep measures."
                .to_owned(),
        );
    }
    remarks
}

fn about_latency(curves: &Curves<'_>, direction: Direction) -> Vec<String> {
    let word = match direction {
        Direction::Read => "read",
        Direction::Write => "write",
    };
    let latencies = [(P50, Mean), (P99, Mean), (P99, At(P99)), (P100, At(P100))]
        .map(|(each, over)| curves.clipped(SeriesName::Latency(direction, each, over)));
    let [Ok(median), Ok(p99), Ok(p99_spikes), Ok(worst)] = latencies else {
        return vec![format!("Too little data on {word} latency within the scale limits to judge it.")];
    };
    let mut remarks = Vec::new();
    if median.is_level() && p99.is_level() {
        remarks.push(format!("Throttling does not lower the mean {word} latency of this disk."));
    }
    let floor = Seconds(p99_spikes.first_minimum().y);
    if floor >= P99_SPIKE {
        remarks.push(format!(
            "At every scale, p99 {word} latency reaches {:.2} s in one second out of 100.",
            floor.0
        ));
    }
    let floor = Seconds(worst.first_minimum().y);
    if floor >= TAIL_SPIKE {
        remarks.push(format!("At every scale, the slowest {word} takes {:.2} s or more.", floor.0));
    }
    remarks
}

fn about_solution(curves: &Curves<'_>, solution: &Solution) -> Vec<String> {
    let mut remarks = Vec::new();
    if curves.measured.misses_threshold(solution) {
        remarks.push(format!(
            "its isolation of {:.2}% is under the threshold of {:.2}%; do not count on it to protect.",
            100.0 * solution.isol.unwrap_or(0.0),
            100.0 * curves.measured.criterion.threshold
        ));
    }
    let passing = curves.series(SeriesName::Amof).map_or(0, |amof| amof.data.len());
    if passing < ENOUGH_PASSING_PROBES {
        let probes = if passing == 1 { "probe" } else { "probes" };
        remarks.push(format!("it rests on only {passing} passing {probes}; measure more scales near it."));
    }
    let gap =
        solution.adjusted_mem_offload_delta.zip(solution.mem_offload_factor).map(|(delta, mof)| delta / mof);
    if let Some(gap) =
        gap.filter(|gap| solution.target != Target::AMOFMax && gap.is_finite() && *gap >= SIZING_GAP)
    {
        remarks.push(format!(
            "it protects a footprint {:.2}% smaller than the disk can carry, so leave that much room when sizing.",
            100.0 * gap
        ));
    }
    remarks
}
