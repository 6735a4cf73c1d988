//! The order in which the benchmarks take their turns.
//!
//! They go round, so that a passing disturbance spoils only one of each one's rounds. The brief ones
//! come round more often, which finds them moments with the core to themselves. Those that must
//! first write a file come last, and do all their rounds at once.

use std::ops::Range;
use std::time::Duration;

use isobench_results::micro::Bench;

use crate::settings::Settings;

const MAX_EXTRA_TIME: Duration = Duration::from_secs(6);
/// Extra turns do not take five rounds past half a minute.
const TIME_PER_ROUND: Duration = Duration::from_millis(5800);

/// A benchmark, and the numbers of the rounds that one worker does of it.
pub type Turn = (Bench, Range<u32>);

pub fn turns(settings: &Settings) -> Vec<Turn> {
    let (at_once, by_turns): (Vec<_>, Vec<_>) =
        settings.chosen().into_iter().partition(|bench| bench.uses_files());
    let (brief, long): (Vec<_>, Vec<_>) =
        by_turns.into_iter().partition(|bench| *bench <= Bench::MemoryLatency);
    let (repeats, mut turns) = (settings.brief_repeats(), Vec::new());
    for pass in 0..settings.rounds * repeats {
        let (round, part) = (pass / repeats, pass % repeats);
        turns.extend(brief.iter().map(|bench| (*bench, pass..pass + 1)));
        let due = long.iter().skip(part as usize).step_by(repeats as usize);
        turns.extend(due.map(|bench| (*bench, round..round + 1)));
    }
    turns.extend(at_once.into_iter().map(|bench| (bench, 0..settings.rounds)));
    turns
}

/// One more turn of `bench`, after all that [`turns`] gives.
pub fn extra_turn(settings: &Settings, bench: Bench, number: u32) -> Turn {
    let round = settings.rounds * settings.brief_repeats() + number;
    (bench, round..round + 1)
}

/// Until when a run that has taken `so_far` may go on looking for an unshared core.
pub fn end_of_extra_turns(settings: &Settings, so_far: Duration) -> Duration {
    match settings.quick {
        true => so_far,
        false => (so_far + MAX_EXTRA_TIME).min(TIME_PER_ROUND * settings.rounds),
    }
}

/// Whether a brief benchmark does its slow parts too in this round of its own.
pub fn is_full_round(settings: &Settings, round: u32) -> bool {
    round.is_multiple_of(settings.brief_repeats()) && round / settings.brief_repeats() < settings.rounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_benchmark_does_each_of_its_rounds_once() {
        let settings = serde_json::from_str(r#"{"benches": [], "rounds": 5, "quick": false}"#).unwrap();
        let turns = turns(&settings);
        let rounds = |wanted| -> Vec<u32> {
            turns
                .iter()
                .filter(|(bench, _)| *bench == wanted)
                .flat_map(|(_, rounds)| rounds.clone())
                .collect()
        };
        for bench in Bench::ALL {
            let count = match bench {
                Bench::FileCache => 0,
                _ if bench <= Bench::MemoryLatency => 20,
                _ => 5,
            };
            assert_eq!(rounds(bench), Vec::from_iter(0..count), "{bench}");
        }
        assert_eq!(extra_turn(&settings, Bench::Loop, 0).1, 20..21);
        assert_eq!((0..40).filter(|round| is_full_round(&settings, *round)).count(), 5);
    }
}
