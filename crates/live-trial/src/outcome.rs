//! What the turns come to. The fields are the keys of `--json`, and times are in seconds.

use std::fmt;

use isobench_analysis::compare::Estimate;
use isobench_analysis::control_comparison::{TOLERANCE, across_rounds};
use isobench_document::Unit;
use isobench_model::load::Requests;
use isobench_model::request_latency::Latencies;
use isobench_model::units::{Bytes, Seconds};
use serde::Serialize;

/// A turn with protection ends the trial if its p50 and its p99 are both this many times those of any turn without.
const FAR_WORSE: f64 = 2.0;
/// The p99 says nothing where more than this share of the requests failed.
const MOST_FAILED: f64 = 0.01;
/// Stalls are sampled, so shorter ones cannot be told apart.
const SHORTEST: f64 = 1e-6;

#[derive(Clone, Debug, Default)]
pub(crate) struct Turn {
    pub is_on: bool,
    pub length: Seconds,
    pub requests: Requests,
    /// The neighbour's bytes.
    pub moved: Bytes,
}

/// A request that still waits counts with its age, and a service that showed none at all was stalled throughout.
fn latency(turns: &[&Turn], percent: f64) -> f64 {
    let all = Latencies::sum(turns.iter().flat_map(|turn| [&turn.requests.ended, &turn.requests.waiting]));
    let longest = || turns.iter().map(|turn| turn.length.0).fold(0.0, f64::max);
    all.percentile(percent).map_or_else(longest, |latency| latency.seconds().0).max(SHORTEST)
}

fn failed_share(turns: &[&Turn]) -> f64 {
    let sum =
        |count: fn(&Requests) -> u64| turns.iter().map(|turn| count(&turn.requests)).sum::<u64>() as f64;
    sum(|requests| requests.failed) / sum(|requests| requests.ended.count()).max(1.0)
}

impl Turn {
    pub fn has_latencies(&self) -> bool {
        self.requests.ended.count() + self.requests.waiting.count() > 0 && failed_share(&[self]) < 0.5
    }

    pub fn is_far_worse_than(&self, turns: &[Self]) -> bool {
        let off = || turns.iter().filter(|turn| !turn.is_on);
        let exceeds = |figure: &dyn Fn(&[&Self]) -> f64, least: f64| {
            off().all(|turn| figure(&[self]) > (FAR_WORSE * figure(&[turn])).max(least))
        };
        let is_slower = |percent| exceeds(&|turns| latency(turns, percent), 0.0);
        self.is_on
            && off().count() > 0
            && (exceeds(&failed_share, MOST_FAILED) || (is_slower(50.0) && is_slower(99.0)))
    }
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (p99, rate) = (
            Unit::Seconds.show(latency(&[self], 99.0)),
            Unit::BytesPerSecond.show(self.moved.as_f64() / self.length.0),
        );
        write!(f, "protection {}: p99 {p99}, background {rate}", if self.is_on { "on" } else { "off" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Helps,
    NoDifference,
    Harms,
    CouldNotTell,
}

#[derive(Debug, Serialize)]
pub struct Side {
    turns: usize,
    p50: f64,
    p99: f64,
    /// The 90% interval of the p99. One turn has none.
    p99_interval: Option<[f64; 2]>,
    /// Each second counts as one request where the figures are stalls.
    requests_per_second: f64,
    failed: f64,
    /// The bytes that the background read and dirtied in a second.
    background_bps: f64,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub verdict: Verdict,
    /// Whether each figure is the time for which the service was blocked in a second, and no request's latency.
    counts_stalls: bool,
    off: Option<Side>,
    on: Option<Side>,
}

impl Side {
    fn of(all: &[Turn], is_on: bool) -> Option<Self> {
        let turns: Vec<&Turn> = all.iter().filter(|turn| turn.is_on == is_on).collect();
        let time: f64 = turns.iter().map(|turn| turn.length.0).sum();
        let rate =
            |amount: fn(&Turn) -> u64| turns.iter().map(|turn| amount(turn) as f64).sum::<f64>() / time;
        let Estimate { value, low, high } =
            across_rounds(latency(&turns, 99.0), turns.iter().map(|turn| latency(&[turn], 99.0)));
        turns.first().map(|_| Self {
            turns: turns.len(),
            p50: latency(&turns, 50.0),
            p99: value,
            p99_interval: high.is_finite().then_some([low, high]),
            requests_per_second: rate(|turn| turn.requests.ended.count()),
            failed: failed_share(&turns),
            background_bps: rate(|turn| turn.moved.0),
        })
    }

    /// A closed loop that waits sends fewer requests, and one that fails may be quick. Neither shows in a p99.
    fn beats(&self, other: &Self) -> bool {
        let is_quicker =
            self.p99_interval.zip(other.p99_interval).is_some_and(|([_, high], [low, _])| high < low);
        is_quicker
            && self.requests_per_second * TOLERANCE >= other.requests_per_second
            && self.failed <= other.failed.max(MOST_FAILED)
    }
}

impl Outcome {
    pub(crate) fn of(turns: &[Turn], counts_stalls: bool) -> Self {
        let [off, on] = [false, true].map(|is_on| Side::of(turns, is_on));
        let is_near = |one: &Side, other: &Side| {
            one.p99_interval.is_some_and(|[_, high]| high <= TOLERANCE * other.p99)
        };
        let verdict = match (&off, &on) {
            _ if turns.last().is_some_and(|turn| turn.is_far_worse_than(turns)) => Verdict::Harms,
            (Some(off), Some(on)) if is_near(off, on) && is_near(on, off) => Verdict::NoDifference,
            (Some(off), Some(on)) if on.beats(off) => Verdict::Helps,
            (Some(off), Some(on)) if off.beats(on) => Verdict::Harms,
            _ => Verdict::CouldNotTell,
        };
        Self { verdict, counts_stalls, off, on }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds: f64| Unit::Seconds.show(seconds);
        let rate = if self.counts_stalls { "" } else { "requests/s" };
        writeln!(
            f,
            "{:12}{:>9}{:>9}  {:22}{rate:>10}{:>13}",
            "protection", "p50", "p99", "90% interval", "background"
        )?;
        for (name, side) in [("off", &self.off), ("on", &self.on)]
            .into_iter()
            .filter_map(|(name, side)| Some((name, side.as_ref()?)))
        {
            let interval = side
                .p99_interval
                .map_or("one turn".to_owned(), |[low, high]| format!("{} to {}", time(low), time(high)));
            let rate =
                if self.counts_stalls { String::new() } else { Unit::Plain.show(side.requests_per_second) };
            let moved = Unit::BytesPerSecond.show(side.background_bps);
            writeln!(
                f,
                "{name:12}{:>9}{:>9}  {interval:22}{rate:>10}{moved:>13}",
                time(side.p50),
                time(side.p99)
            )?;
        }
        let mut text = match (self.verdict, self.off.as_ref().zip(self.on.as_ref())) {
            (Verdict::Helps, Some((off, on))) => format!(
                "The protection helps. It takes the p99 from {} to {}, and the background keeps {:.0}% of its throughput.",
                time(off.p99),
                time(on.p99),
                100.0 * (on.background_bps / off.background_bps).min(1.0)
            ),
            (Verdict::Harms, _) => {
                "The service did worse with the protection. `isobench why` says what it waits for.".to_owned()
            }
            (Verdict::NoDifference, _) => {
                "The protection makes no difference beside this neighbour.".to_owned()
            }
            _ => {
                "The turns differ too much to tell, or were too few. A larger --rounds narrows the intervals."
                    .to_owned()
            }
        };
        if self.counts_stalls {
            text += " Each figure is the time for which the service was blocked within one second. For its requests' own latency, add --probe, --http or --log.";
        }
        write!(f, "\n{}", textwrap::fill(&text, 80))
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::units::Micros;

    use super::*;

    /// Each turn has its latency in milliseconds, its count of requests, and how many of those failed.
    fn verdict(off: &[(u64, u32, u64)], on: &[(u64, u32, u64)]) -> Verdict {
        let turn = |is_on, &(millis, count, failed): &(u64, u32, u64)| {
            let mut requests = Requests { failed, ..Requests::default() };
            requests.ended.add(Micros(1000 * millis), count);
            Turn { is_on, length: Seconds(10.0), requests, moved: Bytes::mib(1) }
        };
        let turns: Vec<Turn> =
            off.iter().map(|each| turn(false, each)).chain(on.iter().map(|each| turn(true, each))).collect();
        Outcome::of(&turns, false).verdict
    }

    #[test]
    fn protection_helps_only_beyond_the_noise_and_without_losing_requests() {
        let plain = |millis: &[u64]| millis.iter().map(|millis| (*millis, 100, 0)).collect::<Vec<_>>();
        let slow = plain(&[900, 1100, 1000]);
        assert_eq!(verdict(&slow, &plain(&[20, 25, 22])), Verdict::Helps);
        assert_eq!(verdict(&slow, &plain(&[950, 1000, 1050])), Verdict::NoDifference);
        assert_eq!(verdict(&slow, &plain(&[20, 1000, 22])), Verdict::CouldNotTell);
        assert_eq!(verdict(&slow, &plain(&[20])), Verdict::CouldNotTell);
        assert_eq!(verdict(&slow, &[(20, 10, 0); 3]), Verdict::CouldNotTell);
        assert_eq!(verdict(&slow, &[(20, 100, 50); 3]), Verdict::Harms);
        assert_eq!(verdict(&plain(&[10]), &plain(&[50])), Verdict::Harms);
    }
}
