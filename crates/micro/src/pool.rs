//! Pools the rounds' readings into figures and curves.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use isobench_analysis::stats::{mean, median};
use isobench_model::units::Bytes;

use crate::reading::{Check, RoundResult, RoundSamples};
use crate::result::{Bench, Curve, Entry, Estimate, Evidence, Figure, Percentile, Point, Tail};
use crate::smt_contention::{ContentionWatch, CoreState};

/// Beyond this, caches are shared with other cores anyway.
pub const LARGEST_PRIVATE_CACHE: Bytes = Bytes::mib(4);

const CONFIDENCE: f64 = 0.9;
const PERCENTS: [f64; 13] = [1.0, 5.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.95, 99.99];
/// A percentile needs this many samples on its far side.
const MIN_BEYOND: f64 = 10.0;
/// This many digits put a percentile within 0.1% of the sample that it stands for.
const HISTOGRAM_DIGITS: u8 = 3;
const SHARED_CORE: &str = "some figures never had the core to themselves for long enough, so times may be up to twice \
                           too high and cache sizes half too low; measure again, or on another --cpu";
const SLOW_CLOCK: &str = "some figures are from a time when the CPU's clock ran well below its best of this run, so \
                          they may not repeat; measure again";

/// All that one benchmark found.
#[derive(Debug, Default)]
pub struct Pooled {
    pub entries: Vec<Entry>,
    pub curves: Vec<Curve>,
    pub warnings: Vec<String>,
    /// The sizes of the curve's points whose median comes from a shared core.
    pub shared_sizes: Vec<Bytes>,
}

impl Pooled {
    /// Metrics keep the order in which they were first reported. One round's skip skips the metric.
    pub fn of(bench: Bench, findings: &[RoundResult], watch: &ContentionWatch) -> Self {
        let mut pooled = Self::default();
        for finding in findings {
            match finding {
                RoundResult::Warning(text) => pooled.warn(text.clone()),
                RoundResult::Settled { metric, figure } => {
                    pooled.entries.push(Entry::measured(bench, metric, figure.clone()));
                }
                RoundResult::Skipped { metric, reason } => {
                    pooled.entries.retain(|entry| entry.metric != *metric);
                    pooled.entries.push(Entry::skipped(bench, metric, reason));
                }
                RoundResult::Round(reading) if pooled.has(reading) => {}
                RoundResult::Round(reading) => {
                    let mut rounds = rounds_like(reading, findings);
                    let state = Some(watch.drop_disturbed(&mut rounds)).filter(|_| needs_own_core(reading));
                    match state {
                        Some(CoreState::Shared) => pooled.warn(SHARED_CORE.to_owned()),
                        Some(CoreState::SlowClock) => pooled.warn(SLOW_CLOCK.to_owned()),
                        Some(CoreState::Undisturbed) | None => {}
                    }
                    let is_shared = state == Some(CoreState::Shared);
                    let figure = figure(&rounds).map(|figure| Figure { shared_core: is_shared, ..figure });
                    pooled.shared_sizes.extend(reading.place.filter(|_| is_shared).map(|(_, size)| size));
                    pooled.add(bench, reading, figure);
                }
            }
        }
        pooled.curves.iter_mut().for_each(|curve| curve.points.sort_by_key(|point| point.size));
        pooled
    }

    pub fn warn(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }

    fn has(&self, RoundSamples { metric, place, .. }: &RoundSamples) -> bool {
        let mut points =
            self.curves.iter().filter(|curve| curve.metric == *metric).flat_map(|curve| &curve.points);
        match place {
            None => self.entries.iter().any(|entry| entry.metric == *metric),
            Some((_, size)) => points.any(|point| point.size == *size),
        }
    }

    fn add(
        &mut self,
        bench: Bench,
        RoundSamples { metric, place, .. }: &RoundSamples,
        figure: Result<Figure, String>,
    ) {
        match (*place, figure) {
            (None, Ok(figure)) => self.entries.push(Entry::measured(bench, metric, figure)),
            (None, Err(reason)) => self.entries.push(Entry::skipped(bench, metric, reason)),
            (Some(_), Err(_)) => {
                self.warn(format!("{metric} lacks the sizes whose events were not all counted"))
            }
            (Some((by, size)), Ok(Figure { unit, estimate, .. })) => {
                let point = Point { size, estimate };
                match self.curves.iter_mut().find(|curve| curve.metric == *metric) {
                    Some(curve) => curve.points.push(point),
                    None => self.curves.push(Curve {
                        bench,
                        metric: metric.clone(),
                        unit,
                        by,
                        points: vec![point],
                    }),
                }
            }
        }
    }
}

/// The caches beyond the core's own are shared whatever its sibling does.
fn needs_own_core(reading: &RoundSamples) -> bool {
    reading.probe.is_some() && reading.place.is_none_or(|(_, size)| size <= LARGEST_PRIVATE_CACHE)
}

/// Whether some figure has fewer than `wanted` rounds from an undisturbed core.
pub fn has_fewer_calm_rounds(wanted: usize, findings: &[RoundResult], watch: &ContentionWatch) -> bool {
    let mut calm = BTreeMap::new();
    for finding in findings {
        match finding {
            RoundResult::Round(round) if needs_own_core(round) => {
                let key = (&round.metric, round.place.map(|(_, size)| size));
                *calm.entry(key).or_insert(0) += usize::from(watch.state_of(round) == CoreState::Undisturbed);
            }
            _ => {}
        }
    }
    calm.into_values().any(|count| count < wanted)
}

fn rounds_like<'a>(first: &RoundSamples, findings: &'a [RoundResult]) -> Vec<&'a RoundSamples> {
    let alike = findings.iter().filter_map(|finding| match finding {
        RoundResult::Round(other) if other.metric == first.metric && other.place == first.place => {
            Some(other)
        }
        _ => None,
    });
    alike.collect()
}

/// The rounds' figure, or the reason to withhold it. `rounds` is not empty.
fn figure(rounds: &[&RoundSamples]) -> Result<Figure, String> {
    let check = rounds.iter().filter_map(|round| round.check.clone()).reduce(Check::plus);
    if let Some(Check { evidence: Evidence { event, expected, counted }, .. }) =
        check.as_ref().filter(|check| !check.holds())
    {
        return Err(format!(
            "{counted} {event} were counted for {expected} expected, so something else was timed"
        ));
    }
    let samples: Vec<f64> = rounds.iter().flat_map(|round| &round.samples).copied().collect();
    let mut estimate =
        estimate(rounds.iter().map(|round| median(round.samples.iter().copied())), samples.len());
    let resolution = median(rounds.iter().map(|round| round.resolution));
    let below_resolution = estimate.interval.0 <= resolution;
    if below_resolution {
        estimate.interval = (0.0, estimate.interval.1.max(resolution));
    }
    let notes: Vec<&String> = rounds.iter().filter_map(|round| round.note.as_ref()).collect();
    let commonest_note = notes.iter().max_by_key(|note| notes.iter().filter(|other| other == note).count());
    Ok(Figure {
        below_resolution,
        tail: if rounds[0].has_tail { tail(&samples) } else { None },
        evidence: check.map(|check| check.evidence),
        note: commonest_note.map(|note| note.to_string()),
        ..Figure::new(rounds[0].unit, estimate)
    })
}

/// Samples within a round share its placement in memory and its neighbours' load, so only the rounds
/// count as independent. The interval lies between two of them, and assumes no distribution.
fn estimate(round_medians: impl Iterator<Item = f64>, samples: usize) -> Estimate {
    let mut sorted: Vec<f64> = round_medians.map(|value| value.max(0.0)).collect();
    sorted.sort_by(f64::total_cmp);
    let outer = rounds_outside(sorted.len());
    let interval = (sorted[outer], sorted[sorted.len() - 1 - outer]);
    Estimate { median: median(sorted), interval, samples: samples as u64 }
}

/// How many rounds may lie beyond each end of the interval. Each falls below the true median as a
/// fair coin falls heads.
fn rounds_outside(rounds: usize) -> usize {
    let mut exactly = 0.5f64.powi(rounds as i32);
    let mut at_most = exactly;
    for below in 1..=rounds {
        exactly *= (rounds + 1 - below) as f64 / below as f64;
        at_most += exactly;
        if 2.0 * at_most > 1.0 - CONFIDENCE {
            return below - 1;
        }
    }
    0
}

fn tail(nanoseconds: &[f64]) -> Option<Tail> {
    let mut histogram = Histogram::<u64>::new(HISTOGRAM_DIGITS).ok()?;
    nanoseconds.iter().try_for_each(|time| histogram.record(time.round() as u64)).ok()?;
    let max = nanoseconds.iter().copied().fold(0.0, f64::max);
    let is_supported = |percent: &f64| {
        (nanoseconds.len() as f64 * percent.min(100.0 - percent)).round() >= 100.0 * MIN_BEYOND
    };
    let percentiles = PERCENTS.into_iter().filter(is_supported).map(|percent| Percentile {
        percent,
        value: (histogram.value_at_percentile(percent) as f64).min(max),
    });
    Some(Tail { mean: mean(nanoseconds).max(0.0), max, percentiles: percentiles.collect() })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;
    use crate::probe::Probe;
    use crate::result::{Across, EntryState};

    fn pooled(readings: impl IntoIterator<Item = RoundSamples>) -> Pooled {
        Pooled::of(
            Bench::Call,
            &readings.into_iter().map(RoundResult::Round).collect::<Vec<_>>(),
            &ContentionWatch::default(),
        )
    }

    #[test]
    fn the_interval_holds_the_true_median_nine_times_in_ten() {
        assert_eq!([2, 5, 7, 8, 11, 20, 100].map(rounds_outside), [0, 0, 0, 1, 2, 5, 41]);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for rounds in [5, 8, 20] {
            let mut skewed = || estimate((0..rounds).map(|_| rng.random::<f64>().powi(3)), 0).interval;
            let held =
                (0..2000).map(|_| skewed()).filter(|(low, high)| (*low..=*high).contains(&0.125)).count();
            assert!((1800..1960).contains(&held), "{held} with {rounds} rounds");
        }
    }

    #[test]
    fn a_tail_goes_only_as_far_as_its_samples() {
        let last = |count: u32| {
            *tail(&(1..=count).map(f64::from).collect::<Vec<_>>()).unwrap().percentiles.last().unwrap()
        };
        assert_eq!(last(999).percent, 95.0);
        assert_eq!(last(1000), Percentile { percent: 99.0, value: 990.0 });
        assert_eq!(last(10_000).percent, 99.9);
        assert_eq!(tail(&[1.0; 5]).unwrap().percentiles, []);
    }

    #[test]
    fn a_figure_whose_events_did_not_happen_is_withheld() {
        let round = |counted| {
            RoundSamples::times("major", vec![1.0]).checked(Check::within(0.02, "faults", 100, counted))
        };
        assert_eq!(
            pooled([100, 97].map(round)).entries[0].figure().unwrap().evidence.as_ref().unwrap().counted,
            197
        );
        for counts in [[87, 87], [100, 110]] {
            let outcome = pooled(counts.map(round)).entries.remove(0).outcome;
            assert!(matches!(outcome, EntryState::Skipped { skipped } if skipped.contains("200 expected")));
        }
        let lacking =
            pooled([round(0).at(Across::ReadSize, Bytes(8)), round(100).at(Across::ReadSize, Bytes(4))]);
        assert!(lacking.curves[0].points.len() == 1 && lacking.warnings.len() == 1);
    }

    #[test]
    fn a_median_from_a_shared_core_is_marked_and_asks_for_more_rounds() {
        let mut watch = ContentionWatch::default();
        watch.learn(&[Probe { crowding: 2.0, pace: 1.0 }; 10]);
        let round = |time| {
            RoundResult::Round(RoundSamples {
                probe: Some(Probe { crowding: time, pace: 1.0 }),
                ..RoundSamples::times("any", vec![time])
            })
        };
        for (unshared, median, is_marked, wants_more) in
            [(2, 4.0, true, true), (3, 2.0, false, true), (5, 2.0, false, false)]
        {
            let findings: Vec<_> =
                [vec![4.0; 15], vec![2.0; unshared]].concat().into_iter().map(round).collect();
            let pooled = Pooled::of(Bench::Loop, &findings, &watch);
            let figure = pooled.entries[0].figure().unwrap();
            assert_eq!((figure.estimate.median, figure.shared_core), (median, is_marked));
            assert_eq!(pooled.warnings.len(), usize::from(is_marked));
            assert_eq!(has_fewer_calm_rounds(5, &findings, &watch), wants_more);
        }
    }

    #[test]
    fn a_median_from_a_slowed_clock_is_warned_of_but_not_called_shared() {
        let mut watch = ContentionWatch::default();
        watch.learn(&[Probe { crowding: 2.0, pace: 3.0 }; 10]);
        let probe = Some(Probe { crowding: 2.0, pace: 4.0 });
        let round = RoundResult::Round(RoundSamples { probe, ..RoundSamples::times("any", vec![1.0]) });
        let pooled = Pooled::of(Bench::Loop, &[round], &watch);
        assert!(pooled.warnings == [SLOW_CLOCK] && !pooled.entries[0].figure().unwrap().shared_core);
    }

    #[test]
    fn a_difference_that_may_be_zero_is_below_resolution() {
        let round = |value| RoundSamples { resolution: 0.1, ..RoundSamples::times("extra", vec![value]) };
        let figure = |values: [f64; 3]| pooled(values.map(round)).entries[0].figure().unwrap().clone();
        let doubtful = figure([-0.2, 0.3, 0.2]);
        assert!(doubtful.below_resolution && doubtful.estimate.interval == (0.0, 0.3));
        assert_eq!(figure([0.01, 0.02, 0.01]).estimate.interval, (0.0, 0.1));
        assert!(!figure([0.2, 0.3, 0.2]).below_resolution);
    }
}
