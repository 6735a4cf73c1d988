//! Finds the caches in the latency curve. The kernel's sizes play no part, so they can check it.

use std::ops::Range;

use isobench_model::units::Bytes;

use super::latency::{CURVE, steps};
use crate::pool::Pooled;
use crate::result::{Bench, Cache, Entry, Estimate, Figure, Point, Unit};

/// On a plateau, latency grows by less than this from one size to the next.
const MAX_FLAT_RISE: f64 = 1.2;
const MIN_PLATEAU_POINTS: usize = 3;
/// The next cache is at least this much slower. A TLB's reach makes a smaller step.
const MIN_LEVEL_RISE: f64 = 2.0;
/// A cache has ended by this rise, even if the next one is too crowded to show a plateau.
const MAX_EDGE_RISE: f64 = 2.5;

/// One cache, as indices into the curve.
#[derive(Debug, PartialEq)]
struct Level {
    /// The point at which the cache's latency is read.
    typical: usize,
    /// The point of the largest size that the cache mostly holds.
    last: usize,
}

fn find(latencies: &[f64]) -> Vec<Level> {
    // A larger set is never truly faster, so whatever stands above a later point is noise.
    let mut floor = latencies.to_vec();
    (1..floor.len()).rev().for_each(|at| floor[at - 1] = floor[at - 1].min(floor[at]));

    let mut typicals: Vec<usize> = Vec::new();
    // DRAM need not be flat, so the curve's end stands for it.
    let end = floor.len().checked_sub(1);
    for at in plateaus(&floor).map(|plateau| plateau.start + 1).chain(end) {
        if typicals.last().is_none_or(|faster| floor[at] >= MIN_LEVEL_RISE * floor[*faster]) {
            typicals.push(at);
        }
    }
    let level = |pair: &[usize]| {
        let halfway = (floor[pair[0]] * floor[pair[1]]).sqrt().min(MAX_EDGE_RISE * floor[pair[0]]);
        Level {
            typical: pair[0],
            last: floor.partition_point(|latency| *latency < halfway).saturating_sub(1),
        }
    };
    typicals.windows(2).map(level).collect()
}

fn plateaus(latencies: &[f64]) -> impl Iterator<Item = Range<usize>> {
    let runs = latencies.chunk_by(|one, next| *next < MAX_FLAT_RISE * one).scan(0, |start, run| {
        *start += run.len();
        Some(*start - run.len()..*start)
    });
    runs.filter(|run| run.len() >= MIN_PLATEAU_POINTS)
}

/// Adds each cache's size and latency, and DRAM's latency.
pub fn conclude(pooled: &mut Pooled, caches: &[Cache]) {
    let Some(curve) = pooled.curves.iter().find(|curve| curve.metric == CURVE) else { return };
    let points = curve.points.clone();
    let levels = find(&points.iter().map(|point| point.estimate.median).collect::<Vec<_>>());
    let shared_sizes = pooled.shared_sizes.clone();
    let latency = |point: &Point| Figure {
        shared_core: shared_sizes.contains(&point.size),
        ..point.figure(Unit::Nanoseconds)
    };
    let entry = |metric: String, figure| Entry::measured(Bench::MemoryLatency, metric, figure);
    for (number, level) in (1..).zip(&levels) {
        let (last, next) = (points[level.last], points[level.last + 1]);
        let listed = caches.iter().find(|cache| cache.level == number).map(|cache| cache.size);
        let interval = (last.size.as_f64(), next.size.as_f64());
        let size = Figure::new(Unit::Bytes, Estimate { median: interval.0, interval, ..last.estimate });
        pooled.entries.push(entry(
            format!("l{number}-size"),
            Figure {
                nominal: listed.map(Bytes::as_f64),
                shared_core: shared_sizes.contains(&next.size),
                ..size
            },
        ));
        pooled.entries.push(entry(format!("l{number}-latency"), latency(&points[level.typical])));
        if listed.is_some_and(|listed| steps_between(listed, last.size) > 1) {
            pooled.warn(format!(
                "L{number} is more than a step from the kernel's size; it may be shared with others"
            ));
        }
    }
    for Cache { level, .. } in caches.iter().filter(|cache| cache.level as usize > levels.len()) {
        let skipped = |what| {
            Entry::skipped(
                Bench::MemoryLatency,
                format!("l{level}-{what}"),
                "the curve has no plateau for it",
            )
        };
        pooled.entries.extend(["size", "latency"].map(skipped));
    }
    pooled.entries.extend(points.last().map(|point| entry("dram-latency".to_owned(), latency(point))));
}

fn steps_between(one: Bytes, other: Bytes) -> usize {
    steps().filter(|step| (one.min(other)..one.max(other)).contains(step)).count()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const POINTS: usize = 33;

    /// Caches that evict at random, so that their edges are soft, and a TLB that adds a smaller step.
    fn latency_at(size: Bytes, caches: &[(Bytes, f64)], dram: f64) -> f64 {
        let from_beyond = |(capacity, latency): &(Bytes, f64), slower: f64| {
            let hits = (capacity.as_f64() / size.as_f64()).powi(3).min(1.0);
            hits * latency + (1.0 - hits) * slower
        };
        let tlb = if size > Bytes::kib(256) { 1.5 } else { 0.0 };
        caches.iter().rev().fold(dram, |slower, cache| from_beyond(cache, slower)) + tlb
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn made_up_caches_are_found_within_a_step(
            l1 in prop::sample::select(vec![16, 32, 48]),
            l2 in prop::sample::select(vec![512, 1024, 1280, 2048]),
            l3 in 16..64u64,
            noise in vec(1.0..1.05f64, POINTS),
            spike in 0..4usize,
        ) {
            let caches = [(Bytes::kib(l1), 1.0), (Bytes::kib(l2), 4.0), (Bytes::mib(l3), 16.0)];
            let sizes: Vec<Bytes> = steps().take(POINTS).collect();
            let mut curve: Vec<f64> =
                sizes.iter().zip(noise).map(|(size, noise)| noise * latency_at(*size, &caches, 100.0)).collect();
            curve[spike] *= 3.0;
            let levels = find(&curve);
            prop_assert_eq!(levels.len(), 3);
            for (level, (size, _)) in levels.iter().zip(caches) {
                prop_assert!(steps_between(sizes[level.last], size) <= 1, "{size}: {level:?}");
                prop_assert!(sizes[level.typical] <= size);
            }
        }

        #[test]
        fn any_curve_gives_levels_in_order_and_within_it(curve in vec(0.01..200.0f64, 0..40), sorted: bool) {
            let mut curve = curve;
            if sorted {
                curve.sort_by(f64::total_cmp);
            }
            let levels = find(&curve);
            prop_assert!(levels.iter().all(|level| level.typical <= level.last && level.last + 1 < curve.len()));
            prop_assert!(levels.is_sorted_by(|one, next| one.last < next.typical));
        }
    }

    #[test]
    fn a_cache_without_a_plateau_is_not_added_to_the_one_before() {
        let curve =
            [&[1.1; 7][..], &[3.8; 7], &[4.8, 5.4, 9.9, 13.0, 17.0, 24.0, 80.0], &[150.0; 8]].concat();
        let sizes: Vec<_> = find(&curve).iter().filter_map(|level| steps().nth(level.last)).collect();
        assert_eq!(sizes, [Bytes::kib(32), Bytes::kib(768)]);
    }

    #[test]
    fn a_flat_curve_has_no_cache() {
        assert_eq!(find(&[5.0; POINTS]), []);
    }
}
