//! The order in which the benchmarks take their turns.
//!
//! The benchmarks alternate, so that a passing disturbance affects only one round of each. Those that must
//! first write a file come last, and do all their rounds at once. The CPU's and the caches' get extra
//! turns in between and afterwards, at moments when they have the core to themselves.

use std::ops::Range;
use std::time::Duration;

use crate::result::Bench;
use crate::settings::Settings;

/// The rounds from an undisturbed core that extra turns aim at, for each planned one.
const CALM_PER_ROUND: f64 = 2.0;
/// The time allowed for extra turns among the planned ones.
const EXTRA_TIME_PER_ROUND: Duration = Duration::from_millis(700);
/// The time allowed for extra turns after the planned ones, waiting included.
const MAX_CLOSING_TIME: Duration = Duration::from_secs(10);
/// Extra turns do not take five rounds past half a minute.
const TIME_PER_ROUND: Duration = Duration::from_millis(5800);

/// A benchmark, and the numbers of the rounds that one worker does of it.
pub type Turn = (Bench, Range<u32>);

pub fn turns(settings: &Settings) -> Vec<Turn> {
    let (at_once, by_turns): (Vec<_>, Vec<_>) =
        settings.chosen().into_iter().partition(|bench| bench.uses_files());
    let round = |round| by_turns.iter().map(move |bench| (*bench, round..round + 1));
    let last = at_once.into_iter().map(|bench| (bench, 0..settings.rounds));
    (0..settings.rounds).flat_map(round).chain(last).collect()
}

/// One more turn of `bench`, beyond all that [`turns`] gives.
pub fn extra_turn(settings: &Settings, bench: Bench, number: u32) -> Turn {
    let round = settings.rounds + number;
    (bench, round..round + 1)
}

/// Whether `round` is a planned one, so that a benchmark does its slow parts too.
pub fn is_full_round(settings: &Settings, round: u32) -> bool {
    round < settings.rounds
}

/// How many rounds from an undisturbed core a figure should have once that share of the turns is done.
pub fn calm_rounds_due(settings: &Settings, done: f64) -> usize {
    (CALM_PER_ROUND * f64::from(settings.rounds) * done) as usize
}

/// How long the extra turns may have taken once that share of the turns is done.
pub fn extra_time_due(settings: &Settings, done: f64) -> Duration {
    (EXTRA_TIME_PER_ROUND * settings.rounds).mul_f64(if settings.quick { 0.0 } else { done })
}

/// How long a run whose planned turns ended after `so_far` may go on looking for an undisturbed core.
pub fn closing_time(settings: &Settings, so_far: Duration) -> Duration {
    match settings.quick {
        true => Duration::ZERO,
        false => (TIME_PER_ROUND * settings.rounds).saturating_sub(so_far).min(MAX_CLOSING_TIME),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usual() -> Settings {
        serde_json::from_str(r#"{"benches": [], "rounds": 5, "quick": false}"#).unwrap()
    }

    #[test]
    fn each_benchmark_does_each_of_its_rounds_once() {
        let turns = turns(&usual());
        for bench in Bench::ALL {
            let taken = turns.iter().filter(|turn| turn.0 == bench).flat_map(|(_, rounds)| rounds.clone());
            let count = if bench == Bench::FileCache { 0 } else { 5 };
            assert_eq!(Vec::from_iter(taken), Vec::from_iter(0..count), "{bench}");
        }
        assert_eq!(extra_turn(&usual(), Bench::Loop, 0).1, 5..6);
        assert_eq!((0..40).filter(|round| is_full_round(&usual(), *round)).count(), 5);
    }

    #[test]
    fn extra_turns_keep_within_half_a_minute_and_out_of_quick_runs() {
        let closing = |seconds| closing_time(&usual(), Duration::from_secs(seconds)).as_secs();
        assert_eq!([1, 25, 40].map(closing), [10, 4, 0]);
        let quick = Settings { quick: true, ..usual() };
        assert!(closing_time(&quick, Duration::ZERO).is_zero() && extra_time_due(&quick, 1.0).is_zero());
    }
}
