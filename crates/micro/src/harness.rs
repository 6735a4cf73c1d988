//! The timing that all benchmarks share: calibration, warm-up, and taking out the clock's own cost.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use isobench_analysis::stats::median;
use serde::{Deserialize, Serialize};

use crate::error::Unable;
use crate::probe::Probe;
use crate::reading::{RoundResult, RoundSamples};
use crate::result::{Bench, Conditions};
use crate::settings::Settings;
use crate::smt_contention::{ContentionWatch, CoreState};
use crate::timing::{nanoseconds, timed};

/// Batches are short, so that most see no interrupt.
const MIN_BATCH: Duration = Duration::from_micros(25);
/// A batch lasts this many of the clock's steps, which bounds the clock's error at 0.1%.
const CLOCK_STEPS_PER_BATCH: f64 = 1000.0;
const MAX_BATCH: Duration = Duration::from_millis(10);
/// Work that is still too quick at this count is not being done.
const MAX_BATCH_COUNT: u64 = 1 << 32;
const MIN_SAMPLES: usize = 3;
/// The share of a window that is spent on warming up beforehand.
const WARM_UP_SHARE: f64 = 0.2;
const QUICK_SHARE: f64 = 0.2;
/// Fewer samples from an undisturbed core than this may only have slipped between two probes.
const MIN_UNDISTURBED: usize = 5;
/// A difference below this share of its baseline may be only code placement.
const BASELINE_RESOLUTION: f64 = 0.05;

/// Does its operation the given number of times.
pub type Work<'a> = &'a mut dyn FnMut(u64) -> Result<(), Unable>;

/// What a worker is told of the turns before its own.
#[derive(Serialize, Deserialize)]
pub struct Hindsight {
    watch: ContentionWatch,
    /// Each metric of the worker's benchmark, with each note that a round gave it.
    notes: BTreeSet<(String, String)>,
}

impl Hindsight {
    pub fn of(findings: &[RoundResult], watch: ContentionWatch) -> Self {
        let notes = findings.iter().filter_map(|finding| match finding {
            RoundResult::Round(RoundSamples { metric, note: Some(note), .. }) => {
                Some((metric.clone(), note.clone()))
            }
            _ => None,
        });
        Self { watch, notes: notes.collect() }
    }
}

pub struct Harness {
    pub bench: Bench,
    pub settings: Settings,
    pub conditions: Conditions,
    /// The rounds that this worker is to do.
    pub rounds: Range<u32>,
    watch: ContentionWatch,
    earlier_notes: BTreeSet<(String, String)>,
    /// The median probe of the latest watched samples, which the next readings come from.
    probe: Option<Probe>,
    clock: Clock,
    findings: Vec<RoundResult>,
}

/// The clock's limits, in nanoseconds.
struct Clock {
    /// The time that an empty operation appears to take.
    cost: f64,
    /// The least time that the clock shows.
    step: f64,
}

impl Clock {
    fn calibrate() -> Self {
        let costs: Vec<f64> = (0..1000).map(|_| nanoseconds(timed(|| ()).0)).collect();
        let next_tick = || {
            let start = Instant::now();
            std::iter::repeat_with(|| start.elapsed()).find(|time| !time.is_zero()).unwrap_or_default()
        };
        Self { cost: median(costs), step: median((0..9).map(|_| nanoseconds(next_tick()))) }
    }
}

impl Harness {
    pub fn new(
        bench: Bench,
        settings: Settings,
        conditions: Conditions,
        rounds: Range<u32>,
        Hindsight { watch, notes }: Hindsight,
    ) -> Self {
        Self {
            bench,
            settings,
            conditions,
            rounds,
            watch,
            earlier_notes: notes,
            probe: None,
            clock: Clock::calibrate(),
            findings: Vec::new(),
        }
    }

    /// Whether an earlier round gave `metric` that note.
    pub fn has_noted(&self, metric: &str, note: &str) -> bool {
        self.earlier_notes.contains(&(metric.to_owned(), note.to_owned()))
    }

    /// How long to sample for, given the usual length.
    pub fn window(&self, millis: u64) -> Duration {
        Duration::from_millis(millis).mul_f64(if self.settings.quick { QUICK_SHARE } else { 1.0 })
    }

    /// Times operations that are too quick to time singly. Returns each work's nanoseconds per operation, by batch.
    /// The works take turns, so that a drifting clock rate moves a baseline with what it is taken from.
    pub fn batches<const N: usize>(
        &mut self,
        window: Duration,
        mut works: [Work; N],
    ) -> Result<[Vec<f64>; N], Unable> {
        let mut counts = [0; N];
        for (count, work) in counts.iter_mut().zip(&mut works) {
            *count = self.batch_count(work)?;
        }
        let clock_cost = self.clock.cost;
        let turns = self.sample_undisturbed(window, || {
            let mut times = [0.0; N];
            for ((time, work), count) in times.iter_mut().zip(&mut works).zip(counts) {
                *time = (nanoseconds(time_batch(work, count)?) - clock_cost) / count as f64;
            }
            Ok(times)
        })?;
        Ok(std::array::from_fn(|work| turns.iter().map(|times| times[work]).collect()))
    }

    /// Runs [`sample`], and drops the samples from a shared or slowed core unless too few would be left.
    pub fn sample_undisturbed<T>(
        &mut self,
        window: Duration,
        mut operation: impl FnMut() -> Result<T, Unable>,
    ) -> Result<Vec<T>, Unable> {
        let mut before = Probe::now();
        let mut taken = sample(window, usize::MAX, || {
            let (outcome, after) = (operation()?, Probe::now());
            Ok((outcome, std::mem::replace(&mut before, after).or_worse(after)))
        })?;
        self.watch.learn(&taken.iter().map(|(_, probe)| *probe).collect::<Vec<_>>());
        for worst in [CoreState::SlowClock, CoreState::Undisturbed] {
            let is_no_worse = |(_, probe): &(T, Probe)| self.watch.judge(*probe) <= worst;
            if taken.iter().filter(|taken| is_no_worse(taken)).count() >= MIN_UNDISTURBED {
                taken.retain(is_no_worse);
            }
        }
        let (outcomes, probes): (Vec<T>, Vec<Probe>) = taken.into_iter().unzip();
        self.probe = Some(Probe::median_of(&probes));
        Ok(outcomes)
    }

    fn batch_count(&self, work: &mut Work) -> Result<u64, Unable> {
        let for_the_clock = Duration::from_nanos((self.clock.step * CLOCK_STEPS_PER_BATCH) as u64);
        let long_enough = for_the_clock.clamp(MIN_BATCH, MAX_BATCH);
        let (mut count, mut confirmations) = (1, 0);
        // One long batch may only have been interrupted.
        while confirmations < MIN_SAMPLES {
            match time_batch(work, count)? >= long_enough {
                true => confirmations += 1,
                false if count < MAX_BATCH_COUNT => (count, confirmations) = (2 * count, 0),
                false => return Err(Unable("the work takes no time, so the compiler removed it".to_owned())),
            }
        }
        Ok(count)
    }

    /// Operations that were each [`timed`].
    pub fn singles(
        &self,
        metric: impl Into<String>,
        times: impl IntoIterator<Item = Duration>,
    ) -> RoundSamples {
        let samples = times.into_iter().map(|time| nanoseconds(time) - self.clock.cost).collect();
        RoundSamples { has_tail: true, resolution: self.clock.step, ..RoundSamples::times(metric, samples) }
    }

    pub fn record(&mut self, reading: RoundSamples) {
        self.report(RoundResult::Round(RoundSamples { probe: self.probe, ..reading }));
    }

    pub fn skip(&mut self, metric: impl Into<String>, Unable(reason): Unable) {
        self.report(RoundResult::Skipped { metric: metric.into(), reason });
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.report(RoundResult::Warning(text.into()));
    }

    pub fn report(&mut self, finding: RoundResult) {
        self.findings.push(finding);
    }

    pub fn finish(self) -> (Vec<RoundResult>, ContentionWatch) {
        (self.findings, self.watch)
    }
}

fn time_batch(work: &mut Work, count: u64) -> Result<Duration, Unable> {
    let (time, outcome) = timed(|| work(count));
    outcome.map(|()| time)
}

/// Warms up, then keeps what `operation` gives until the window ends. It is called at most `limit`
/// times in all.
pub fn sample<T>(
    window: Duration,
    limit: usize,
    mut operation: impl FnMut() -> Result<T, Unable>,
) -> Result<Vec<T>, Unable> {
    let mut repeat = |window: Duration, least: usize, most: usize| {
        let (start, mut kept) = (Instant::now(), Vec::new());
        while kept.len() < most && (kept.len() < least || start.elapsed() < window) {
            kept.push(operation()?);
        }
        Ok(kept)
    };
    let warm_ups = repeat(window.mul_f64(WARM_UP_SHARE), 1, (limit as f64 * WARM_UP_SHARE) as usize)?.len();
    repeat(window, MIN_SAMPLES, limit - warm_ups)
}

/// What each batch took beyond the baseline's batch of the same turn.
pub fn excess(metric: impl Into<String>, times: &[f64], baseline: &[f64]) -> RoundSamples {
    let samples = times.iter().zip(baseline).map(|(time, base)| time - base).collect();
    let resolution = BASELINE_RESOLUTION * median(baseline.iter().copied());
    RoundSamples { resolution, ..RoundSamples::times(metric, samples) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampling_drops_the_warm_up_and_keeps_to_its_limits() {
        let numbered = |window, limit| {
            let mut numbers = 0..;
            sample(window, limit, || Ok(numbers.next().unwrap())).unwrap()
        };
        assert_eq!(numbered(Duration::from_secs(3600), 10), [2, 3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(numbered(Duration::ZERO, 10), [1, 2, 3]);
        assert_eq!(numbered(Duration::ZERO, 2), [0, 1]);
    }
}
