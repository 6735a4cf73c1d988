//! The robust solver, on sweeps whose answers are known.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{Posterior, Rules, solve};
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::series::{Point, SeriesName, sorted};
use isobench_model::tune::{
    CAUTIOUS, Certainty, FASTEST, Ladder, Measurements, Solution, Solver, TuneResult,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MOF: f64 = 1.6;

/// Each probe is a vrate and the rung of the ladder that passed, if one did.
fn sweep(probes: impl IntoIterator<Item = (f64, Option<u32>)>) -> Measurements {
    let base_model = Model::from_values([1 << 30, 90_000, 80_000, 1 << 29, 70_000, 60_000]);
    let mut result = Measurements {
        base: IocostParams { model: base_model, ..IocostParams::default() },
        ..Measurements::default()
    };
    for (x, rung) in probes {
        let gap = rung.map(|rung| f64::from(rung) * (MOF - Ladder::default().floor) / 10.0);
        let figures = [
            ("MOF", Some(MOF)),
            ("aMOF", gap.map(|gap| MOF - gap)),
            ("aMOF-delta", gap),
            ("isol", Some(if gap.is_some() { 0.95 } else { 0.6 })),
            ("rlat-99-mean", Some(1e-3 + 1e-4 * (x.clamp(30.0, 90.0) - 30.0))),
            ("wlat-99-mean", Some(1e-3)),
        ];
        for (name, y) in figures {
            let samples = result.samples.entry(SeriesName::parse(name).unwrap()).or_default();
            *samples = sorted(samples.iter().copied().chain(y.map(|y| Point { x, y })));
        }
    }
    result
}

fn every_five(rung: impl Fn(f64) -> Option<u32>) -> Measurements {
    sweep((2..=24).map(|step| 5.0 * f64::from(step)).map(|vrate| (vrate, rung(vrate))))
}

fn ramp(vrate: f64, knee: f64) -> Option<u32> {
    Some(((vrate - knee) / 3.0).clamp(0.0, 8.0).round() as u32)
}

fn solved(measured: Measurements) -> TuneResult {
    TuneResult { solved: solve(&measured, &[], &Rules::default()).unwrap(), ..measured.into() }
}

fn assert_near(solution: &Solution, vrate: f64) {
    let (low, high) = solution.scale_interval.unwrap();
    assert!((100.0 * solution.scale_factor / vrate - 1.0).abs() < 0.1, "{solution:?}");
    assert!((low - 0.02..=high + 0.02).contains(&(vrate / 100.0)), "{solution:?}");
}

#[test]
fn a_clear_knee_is_solid_and_wild_probes_do_not_move_it() {
    let wild = |vrate| if [20.0, 35.0].contains(&vrate) { Some(9) } else { ramp(vrate, 60.0) };
    for result in [every_five(|vrate| ramp(vrate, 60.0)), every_five(wild)].map(solved) {
        assert_eq!((result.solved.solver.clone(), result.solved.solutions.len()), (Some(Solver::Robust), 8));
        assert_near(&result.solved.solutions[CAUTIOUS], 60.0);
        assert_near(&result.solved.solutions["bandwidth"], 100.0);
        assert_near(&result.solved.solutions["rlat-99-q3"], 60.0);
        assert_eq!(result.solved.solutions[CAUTIOUS].verdict, Some(Certainty::Solid));
    }
}

#[test]
fn the_fastest_solution_is_recommended_and_keeps_a_margin_below_the_cliff() {
    assert_near(&solved(every_five(|_| Some(0))).solved.solutions[CAUTIOUS], 100.0);
    let result = solved(every_five(|vrate| (vrate <= 50.0).then_some(0)));
    assert_eq!(result.default_solution(), FASTEST);
    assert_near(result.recommended().unwrap(), 42.0);
    assert_near(&result.solved.solutions[CAUTIOUS], 42.0);
    assert_near(&result.solved.solutions["bandwidth"], 50.0);
}

#[test]
fn a_gap_that_costs_little_does_not_hold_the_fastest_solution_back() {
    let result = solved(every_five(|vrate| Some(u32::from(vrate > 40.0))));
    assert!(
        result.solved.solutions[CAUTIOUS].scale_factor < 0.6
            && result.solved.solutions[FASTEST].scale_factor > 0.9
    );
}

#[test]
fn an_interval_includes_the_scatter_between_runs() {
    let result = solved(every_five(|vrate| ramp(vrate, 60.0)));
    let (low, high) = result.solved.solutions[CAUTIOUS].scale_interval.unwrap();
    assert!(high / low > 1.38, "{low} to {high}");
}

#[test]
fn a_gap_in_the_probes_is_named_and_is_where_the_next_one_goes() {
    let result = solved(sweep([10.0, 15.0, 20.0, 100.0, 110.0].map(|vrate| (vrate, ramp(vrate, 50.0)))));
    let isolation = &result.solved.solutions[CAUTIOUS];
    let (low, high) = isolation.measure_next.unwrap();
    assert!(isolation.verdict == Some(Certainty::NeedsMoreData) && low < 0.5 && 0.5 < high, "{isolation:?}");
    let next = Posterior::new(&Rules::default(), &result.measured).best_vrate(&[12.0, 60.0, 120.0], |_| MOF);
    assert_eq!(next, Some(60.0));
}

#[test]
fn no_solution_says_why() {
    let reason = |passes: fn(f64) -> bool| {
        solved(every_five(|vrate| passes(vrate).then_some(0))).solved.unsolved[CAUTIOUS].to_string()
    };
    assert!(reason(|_| false).contains("no probe"));
    assert!(reason(|vrate| vrate == 55.0).contains("only the probe at scale 55"));
    assert!(reason(|vrate| vrate == 55.0 || vrate == 90.0).contains("not at most of their neighbours"));
}

#[test]
fn the_three_stay_in_order_where_probes_start_failing_just_above_the_knee() {
    for knee in [30.0, 45.0, 60.0] {
        for (last_pass, fluke) in
            [0.0, 5.0, 10.0].into_iter().flat_map(|past| [10.0, 15.0, 20.0].map(|by| (knee + past, by)))
        {
            let passes = |vrate: f64| vrate <= last_pass || vrate == last_pass + fluke;
            let result = solved(every_five(|vrate| ramp(vrate, knee).filter(|_| passes(vrate))));
            let scales =
                [CAUTIOUS, FASTEST, "bandwidth"].map(|name| result.solved.solutions[name].scale_factor);
            assert!(scales.is_sorted(), "{knee} {last_pass} {fluke}: {scales:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn solutions_are_safe_ordered_and_repeatable(
        probes in prop::collection::vec((1u32..126, prop::option::weighted(0.7, 0u32..10)), 0..16),
    ) {
        let result = solved(sweep(probes.iter().map(|(vrate, rung)| (f64::from(*vrate), *rung))));
        prop_assert_eq!(result.solved.solutions.len() + result.solved.unsolved.len(), 8);
        for solution in result.solved.solutions.values() {
            prop_assert_eq!(solution.verdict.is_none(), solution.target.fixes_its_scale());
            let Some((low, high)) = solution.scale_interval else { continue };
            prop_assert!(0.0 < low && low <= solution.scale_factor && solution.scale_factor <= high && high <= 1.0);
            prop_assert!(solution.verdict.is_some() && !result.measured.misses_threshold(solution));
        }
        let scales = [CAUTIOUS, "isolated-bandwidth", "bandwidth"].map(|name| result.solved.solutions.get(name).map(|each| each.scale_factor));
        prop_assert!(scales.iter().flatten().is_sorted(), "{:?}", scales);
        prop_assert_eq!(solved(result.measured.clone()), result);
    }
}
