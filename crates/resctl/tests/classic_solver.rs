//! The rules, options and limits of the classic solver, on sweeps whose answers are known.

#![allow(clippy::unwrap_used)]

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{Rules, SolveError, solve};
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::series::{Point, SeriesName, sorted};
use isobench_model::spec::SpecError;
use isobench_model::tune::{Measurements, Solver, TuneResult};
use isobench_resctl::grammar;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MODEL: Model = Model {
    rbps: 1 << 30,
    rseqiops: 90_000,
    rrandiops: 80_000,
    wbps: 1 << 29,
    wseqiops: 70_000,
    wrandiops: 60_000,
};

fn request(properties: &str) -> Result<Rules, SpecError> {
    isobench_resctl::grammar::rules(&grammar::job_spec(&format!("iocost-tune{properties}"))?)
}

fn set(result: &mut Measurements, name: &str, vrates: &[f64], y: impl Fn(f64) -> f64) {
    result
        .samples
        .insert(SeriesName::parse(name).unwrap(), sorted(vrates.iter().map(|&x| Point { x, y: y(x) })));
}

/// MOF rises up to vrate 72.5, and the protected footprint falls behind it from 42.5 on.
fn drive(vrates: &[f64]) -> Measurements {
    let mut result = Measurements {
        base: IocostParams { model: MODEL, ..IocostParams::default() },
        ..Measurements::default()
    };
    let mof = |x: f64| 1.0 + x.min(72.5) / 128.0;
    let delta = |x: f64| 1.0 / 64.0 + (x - 42.5).max(0.0) / 256.0;
    set(&mut result, "MOF", vrates, mof);
    set(&mut result, "aMOF", vrates, |x| mof(x) - delta(x));
    set(&mut result, "aMOF-delta", vrates, delta);
    set(&mut result, "isol", vrates, |_| 0.96875);
    set(&mut result, "lat-imp", vrates, delta);
    for series in ["50-mean", "99-mean", "99-99", "100-100"] {
        set(&mut result, &format!("rlat-{series}"), vrates, |x| x / 8192.0);
        set(&mut result, &format!("wlat-{series}"), vrates, |_| 1.0 / 256.0);
    }
    result
}

fn full_sweep() -> Vec<f64> {
    (2..=24).map(|step| 5.0 * f64::from(step)).collect()
}

fn solved(properties: &str, measured: Measurements) -> TuneResult {
    TuneResult {
        solved: isobench_resctl::classic::solve(&measured, &[], &request(properties).unwrap()).unwrap(),
        ..measured.into()
    }
}

fn vrate(result: &TuneResult, name: &str) -> f64 {
    (result.solved.solutions[name].scale_factor * 1e4).round() / 100.0
}

#[test]
fn the_default_rules_find_the_knees() {
    let result = solved("", drive(&full_sweep()));
    assert_eq!((result.solved.solver.clone(), result.solved.solutions.len()), (Some(Solver::Classic), 8));
    let vrates =
        ["isolation", "bandwidth", "naive", "rlat-99-q1", "rlat-99-q3"].map(|name| vrate(&result, name));
    assert_eq!(vrates, [42.5, 100.0, 100.0, 100.0, 55.0]);
    let isolation = result.recommended().unwrap();
    assert_eq!(isolation.model.rrandiops, 34_000);
    assert_eq!(isolation.qos.to_string(), "rpct=0.00 rlat=5188 wpct=0.00 wlat=3906 min=100.00 max=100.00");
    let q3 = result.solved.solutions["rlat-99-q3"].qos;
    assert_eq!(q3.to_string(), "rpct=99.00 rlat=6714 wpct=0.00 wlat=0 min=59.09 max=100.00");
}

#[test]
fn given_rules_replace_the_defaults_and_obey_the_scale_limits() {
    let rules =
        ":scale-min=50%,scale-max=0.9:isolation:amof=max-vrate:name=m,MOF=max:name=v,vrate=10-20,wpct=0";
    let result = solved(rules, drive(&full_sweep()));
    assert_eq!(result.solved.solutions.len(), 4);
    assert_eq!(
        ["isolation", "bandwidth", "m", "v"].map(|name| vrate(&result, name)),
        [50.0, 90.0, 72.5, 20.0]
    );
    assert_eq!(
        result.solved.solutions["v"].qos.to_string(),
        "rpct=99.00 rlat=2441 wpct=0.00 wlat=0 min=50.00 max=100.00"
    );
}

#[test]
fn a_level_maximum_is_settled_by_the_latency_impact() {
    let mut level = drive(&full_sweep());
    set(&mut level, "aMOF", &full_sweep(), |_| 1.5);
    assert_eq!(vrate(&solved("::name=a,amof=max", level.clone()), "a"), 42.5);
    level.samples.remove(&SeriesName::LatImp);
    assert_eq!(vrate(&solved("::name=a,amof=max", level), "a"), 10.0);
}

#[test]
fn bad_properties_say_what_is_wrong() {
    let cases = [
        (":scale-mx=1", "did you mean \"scale-max\""),
        (":scale-min=2", "above scale-max"),
        (":scale-max=0", "above 0"),
        (":name=a,isolation", "later groups"),
        ("::name=a", "one rule"),
        ("::isolation,mof=max", "one rule"),
        ("::mof=max", "needs a name"),
        ("::isolation:amof-delta=min", "two rules"),
        ("::name=a,vrate=100-75", "75-100"),
        ("::name=a,vrate=0-0", "75-100"),
        ("::name=a,vrate=1-2,rpct=42", "percentiles"),
        ("::name=a,rlat-42=q1", "percentiles"),
        ("::name=a,rlat-99=0.5-2", "q1 to q4"),
        ("::isolation,rpct=99", "unknown property"),
    ];
    for (properties, expected) in cases {
        let message = request(properties).unwrap_err().to_string();
        assert!(message.contains(expected), "{properties}: {message}");
    }
}

#[test]
fn each_unsolved_rule_has_its_reason() {
    let reason =
        |properties, result, name: &str| solved(properties, result).solved.unsolved[name].to_string();
    assert!(reason("", drive(&[50.0, 50.0, 50.0]), "naive").contains("measured 1"));
    assert!(reason("", drive(&[30.0, 60.0]), "isolation").contains("needs 3 scales"));
    assert!(reason("", drive(&[105.0, 110.0, 115.0]), "isolation").contains("no probe at or under 100%"));
    assert!(reason("::name=w,wlat-99=q1", drive(&full_sweep()), "w").contains("does not rise"));
    assert!(
        reason("::name=v,vrate=1-2,rpct=90", drive(&full_sweep()), "v")
            .contains("rlat-90-mean is not stored")
    );
    assert!(reason("::name=v,vrate=0-0.0001", drive(&full_sweep()), "v").contains("model is 0"));
    let mut unprotected = drive(&full_sweep());
    set(&mut unprotected, "aMOF-delta", &[], |x| x);
    assert!(reason("", unprotected, "isolation").contains("no probe"));
}

#[test]
fn weak_solutions_and_each_direction_get_their_own_remarks() {
    let mut weak = drive(&full_sweep());
    set(&mut weak, "isol", &full_sweep(), |_| 0.75);
    set(&mut weak, "aMOF", &[10.0], |_| 1.25);
    set(&mut weak, "rlat-100-100", &full_sweep(), |_| 2.0);
    let result = solved("", weak);
    assert!(result.recommended().is_none());
    let remarks = result.solved.remarks.iter().map(|remark| format!("{remark}\n")).collect::<String>();
    let expected =
        ["isolation: its isolation of 75.00%", "only 1 passing probe;", "mean write", "read takes 2.00 s"];
    assert!(
        expected.iter().all(|text| remarks.contains(text)) && !remarks.contains("mean read"),
        "{remarks}"
    );
}

#[test]
fn unusable_input_is_refused() {
    let refusal = |properties, measured| {
        isobench_resctl::classic::solve(&measured, &[], &request(properties).unwrap()).unwrap_err()
    };
    assert_eq!(refusal(":missing", drive(&full_sweep())), SolveError::NotStored(SeriesName::Missing));
    let crowd: Vec<f64> = (0..10_000).map(|step| f64::from(step) / 100.0).collect();
    assert!(matches!(refusal("", drive(&crowd)), SolveError::TooManySamples { .. }));
    assert!(matches!(refusal("", drive(&[-1.0, 10.0])), SolveError::BadSample { .. }));
    let with_isol = |y: fn(f64) -> f64| {
        let mut result = drive(&full_sweep());
        set(&mut result, "isol", &full_sweep(), y);
        result
    };
    assert!(matches!(refusal("", with_isol(|_| f64::NAN)), SolveError::BadSample { .. }));
    assert_eq!(refusal("", with_isol(|x| x * 1e300)), SolveError::Overflow("isol".into()));
}

/// Noise at vrates that often coincide.
fn any_sweep() -> impl Strategy<Value = Measurements> {
    let sample = (1u32..26, 0.0..2.0f64).prop_map(|(step, y)| Point { x: 5.0 * f64::from(step), y });
    let count = drive(&[]).samples.len();
    prop::collection::vec(prop::collection::vec(sample, 0..12), count).prop_map(|samples| {
        let mut result = drive(&[]);
        result.samples.values_mut().zip(samples).for_each(|(series, samples)| *series = sorted(samples));
        result
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_rule_gets_usable_parameters_or_a_reason(sweep in any_sweep()) {
        let result = solved("", sweep);
        prop_assert_eq!(result.solved.solutions.len() + result.solved.unsolved.len(), 8);
        for solution in result.solved.solutions.values() {
            prop_assert!((0.01..=1.0).contains(&solution.scale_factor));
            prop_assert!(0.0 < solution.qos.min && solution.qos.min <= solution.qos.max);
        }
    }

    #[test]
    fn solving_keeps_the_samples_and_is_repeatable(sweep in any_sweep()) {
        let once = solved("", sweep.clone());
        for (name, series) in &sweep.samples {
            prop_assert_eq!(once.solved.series[name].samples(), series.clone());
            prop_assert!(once.solved.series[name].lines.points.is_sorted_by(|a, b| a.x < b.x));
        }
        prop_assert_eq!(solved("", sweep), once);
    }

    #[test]
    fn any_accepted_rule_can_be_solved(
        rule in "(vrate|rlat-99|wlat-50|rlat-é|amof|mof)=(q[0-5]|max|[0-9.]{1,3}-[0-9.%]{1,3})(,wpct=[059]{1,2})?",
    ) {
        if let Ok(request) = request(&format!("::name=x,{rule}")) {
            for solver in [isobench_resctl::classic::solve, solve] {
                let solved = solver(&drive(&[10.0, 40.0, 70.0, 100.0]), &[], &request).unwrap();
                prop_assert_eq!(solved.solutions.len() + solved.unsolved.len(), 1);
            }
        }
    }
}
