//! A neighbour that goes through the page cache reads for a while, and then writes for a while.

use isobench_model::control_comparison::{Configuration, ControlComparison, Second, Stage};
use isobench_model::dist::Direction;

/// A direction with less of the neighbour's bytes than this is none of its phases.
const NOTABLE_SHARE: f64 = 0.1;

fn bytes(seconds: &[&Second], way: Direction) -> f64 {
    seconds.iter().map(|second| second.neighbour.bytes.get(way).as_f64()).sum()
}

/// The directions in which the neighbour does a notable part of its work.
pub(super) fn directions(seconds: &[&Second]) -> Vec<Direction> {
    let both = [Direction::Read, Direction::Write];
    let whole: f64 = both.iter().map(|way| bytes(seconds, *way)).sum();
    both.into_iter().filter(|way| bytes(seconds, *way) > NOTABLE_SHARE * whole).collect()
}

/// The fewest seconds of which any run has at least half of its due in each direction.
fn covering(seconds: &[&Second]) -> usize {
    let covers = |length: &usize| {
        let due = |way| bytes(seconds, way) * *length as f64 / seconds.len() as f64;
        directions(seconds)
            .into_iter()
            .all(|way| seconds.windows(*length).all(|run| 2.0 * bytes(run, way) >= due(way)))
    };
    (1..=seconds.len()).find(covers).unwrap_or_default()
}

/// How long a window has to be to cover the neighbour's phases. It is 0 if those were not looked for.
pub fn cycle_seconds(comparison: &ControlComparison) -> u32 {
    let is_watched = comparison.method.cycle_seconds > 0 && comparison.options.pair.may_have_phases();
    let alone = comparison.window(Stage::Baseline, Configuration::NeighbourAlone).filter(|_| is_watched);
    alone.map_or(0, |window| covering(&window.seconds.iter().collect::<Vec<_>>()) as u32)
}

#[cfg(test)]
mod tests {
    use isobench_model::dist::ReadWrite;
    use isobench_model::units::Bytes;

    use super::*;

    #[test]
    fn a_window_covers_both_phases_and_a_steady_neighbour_needs_none() {
        let cycle = |of: fn(u64) -> (u64, u64)| {
            let mut seconds = vec![Second::default(); 30];
            (0..).zip(&mut seconds).for_each(|(at, second)| {
                second.neighbour.bytes = ReadWrite(Bytes(of(at).0), Bytes(of(at).1))
            });
            covering(&seconds.iter().collect::<Vec<_>>())
        };
        assert_eq!(cycle(|at| if at % 10 < 5 { (100, 0) } else { (0, 100) }), 7);
        assert_eq!(cycle(|at| (100 + 20 * (at % 3), u64::from(at == 7))), 1);
    }
}
