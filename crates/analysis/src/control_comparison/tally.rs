//! What some seconds of a comparison add up to.

use isobench_model::control_comparison::{Pair, Second, Usage, Window};
use isobench_model::dist::Direction;
use isobench_model::request_latency::Latencies;
use isobench_model::units::Seconds;

use super::TOLERANCE;
use super::phases::directions;

/// The p99 says nothing where more than this share of the requests failed.
const MOST_FAILED: f64 = 0.01;

pub struct Tally<'a> {
    seconds: Vec<&'a Second>,
    latencies: Latencies,
    longest: Seconds,
}

impl<'a> Tally<'a> {
    /// A request that still waits at a window's end counts with its age, or a stall would hide the worst.
    pub fn of(windows: &[&'a Window]) -> Self {
        let seconds: Vec<&Second> = windows.iter().flat_map(|window| &window.seconds).collect();
        let parts = seconds
            .iter()
            .map(|second| &second.latencies)
            .chain(windows.iter().map(|window| &window.waiting));
        let longest = windows
            .iter()
            .map(|window| window.seconds.iter().map(|second| second.elapsed.0).sum())
            .fold(0.0, f64::max);
        Self { latencies: Latencies::sum(parts), seconds, longest: Seconds(longest) }
    }

    pub fn of_seconds(seconds: &'a [Second]) -> Self {
        let latencies = Latencies::sum(seconds.iter().map(|second| &second.latencies));
        let longest = Seconds(seconds.iter().map(|second| second.elapsed.0).sum());
        Self { seconds: seconds.iter().collect(), latencies, longest }
    }

    pub fn count(&self) -> u64 {
        self.latencies.count()
    }

    /// The latency in seconds. A service that showed no request at all was stalled throughout.
    pub fn latency(&self, percent: f64) -> f64 {
        self.latencies.percentile(percent).map_or(self.longest.0, |latency| latency.seconds().0).max(1e-6)
    }

    pub fn per_second(&self, amount: impl Fn(&Second) -> f64) -> f64 {
        let time: f64 = self.seconds.iter().map(|second| second.elapsed.0).sum();
        if time > 0.0 { self.seconds.iter().map(|second| amount(second)).sum::<f64>() / time } else { 0.0 }
    }

    pub fn rate(&self) -> f64 {
        self.per_second(|second| second.served as f64)
    }

    pub fn has_many_failures(&self) -> bool {
        self.per_second(|second| second.failed as f64) > MOST_FAILED * self.rate()
    }

    /// A closed loop that waits sends fewer requests, and one that fails may be quick. Neither shows in a p99.
    pub fn keeps_up_with(&self, alone: &Self) -> bool {
        self.rate() >= alone.rate() / TOLERANCE && !self.has_many_failures()
    }

    pub fn service(&self, amount: impl Fn(&Usage) -> f64) -> f64 {
        self.per_second(|second| amount(&second.service))
    }

    pub fn neighbour(&self, amount: impl Fn(&Usage) -> f64) -> f64 {
        self.per_second(|second| amount(&second.neighbour))
    }

    /// The neighbour's rate in one direction while that is its phase, which nine seconds in ten do not exceed.
    pub(super) fn rate_in_phase(&self, way: Direction) -> f64 {
        let mut rates: Vec<f64> = self
            .seconds
            .iter()
            .map(|second| second.neighbour.bytes.get(way).as_f64() / second.elapsed.0)
            .collect();
        rates.sort_by(f64::total_cmp);
        let mean = self.neighbour(|usage| usage.bytes.get(way).as_f64());
        rates.get(9 * rates.len() / 10).map_or(mean, |rate| rate.max(mean))
    }

    /// The share that the neighbour kept of what it does `alone`. It counts in the direction that lost more, since a
    /// copy that only reads gets nothing done.
    pub(super) fn kept_of(&self, alone: &Self, pair: &Pair) -> f64 {
        let share = |part: f64, whole: f64| if whole > 0.0 { (part / whole).min(1.0) } else { 0.0 };
        let in_way = |way: Direction| {
            let [part, whole] =
                [self, alone].map(|tally| tally.neighbour(|usage| usage.bytes.get(way).as_f64()));
            share(part, whole)
        };
        let least = directions(&alone.seconds).into_iter().map(in_way).reduce(f64::min);
        least
            .filter(|_| pair.may_have_phases())
            .unwrap_or(share(self.throughput(pair), alone.throughput(pair)))
    }

    /// The neighbour's throughput: bytes a second, or CPUs.
    pub fn throughput(&self, pair: &Pair) -> f64 {
        self.per_second(|second| match pair {
            _ if pair.only_computes() => second.neighbour.cpu.seconds().0,
            _ if pair.only_syncs() => second.progress.as_f64(),
            _ => second.neighbour.moved().as_f64(),
        })
    }
}
