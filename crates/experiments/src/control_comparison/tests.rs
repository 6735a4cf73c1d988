use isobench_analysis::control_comparison::{Conclusion, Standing, Table};
use isobench_model::control_comparison::{TryOptions, TrySizes};
use isobench_model::event::Event;
use isobench_model::extension::{METHOD_VERSION, Origin, Provenance};
use isobench_model::iocost::Model;
use isobench_model::profile::Profile;
use isobench_model::units::Seconds;

use super::toy::{DISK, Toy};
use super::*;
use crate::{Observer, Options, Overrides};

struct Nobody;

impl Observer for Nobody {
    fn event(&mut self, _: Event<'_>) {}
}

fn asked(builtin: Builtin) -> ControlComparison {
    let profile = Profile::standard();
    let iocost = Some(IocostParams { model: Model::from_values([DISK as u64; 6]), qos: Qos::PINNED });
    let options = TryOptions {
        pair: Pair::Builtin(builtin),
        p99: None,
        rate: None,
        controls: Configuration::CONTROLS.into(),
        iocost,
    };
    let method = TrySizes { rate: 100.0, ..TrySizes::of(&profile) };
    let origin = Origin {
        provenance: Provenance::Simulated,
        lab_disk: None,
        host: None,
        method_version: METHOD_VERSION,
        profile,
    };
    ControlComparison::new(origin, options, method)
}

/// Runs the comparison, and stops as if it were cut off once it has `most_windows`.
fn go_on(
    comparison: &mut ControlComparison,
    toy: &mut Toy,
    most_windows: usize,
) -> Result<(), ExperimentError> {
    let (origin, overrides) = (comparison.origin.clone(), Overrides::default());
    let options = Options {
        origin,
        force: false,
        available_memory: None,
        overrides,
        caveats: Vec::new(),
        dither_draw: 0.0,
    };
    let mut save = |saved: &ControlComparison| {
        if saved.windows.len() < most_windows { Ok(()) } else { Err(ExperimentError::OutOfTime) }
    };
    run(&mut Session::new(toy, &mut Nobody, options), comparison, &Shell::default(), &mut save)
}

fn judged(mut comparison: ControlComparison, toy: &mut Toy) -> (Table, Conclusion) {
    go_on(&mut comparison, toy, usize::MAX).unwrap();
    assert!(toy.present.workloads.is_empty());
    let table = Table::of(&comparison);
    (table.clone(), Conclusion::of(&comparison, &table))
}

fn cliff(share: f64) -> f64 {
    if share > 0.75 { 20.0 } else { 1.0 }
}

#[test]
fn each_control_gets_its_loosest_setting_that_meets_the_target() {
    let (table, verdict) = judged(asked(Builtin::Backup), &mut Toy { lacks_bfq: true, ..Toy::new(1, cliff) });
    let of = |configuration| table.get(configuration).unwrap();
    assert_eq!(verdict, Conclusion::Winner(Configuration::IoMax));
    for (configuration, kept) in [
        (Configuration::IoMax, 0.7),
        (Configuration::Iocost, 0.68),
        (Configuration::IoLatency, 1.0),
        (Configuration::None, 1.0),
    ] {
        assert!((of(configuration).kept.value - kept).abs() < 1e-6, "{configuration}");
        assert_eq!(of(configuration).standing, if kept < 1.0 { Standing::Met } else { Standing::Missed });
        assert_eq!(of(configuration).yielding.unwrap().within, (kept < 1.0).then_some(1));
    }
    assert!((of(Configuration::Iocost).idle_waste.unwrap() - 0.3).abs() < 1e-6);
    let lost = [Configuration::Iocost, Configuration::IoMax]
        .map(|control| (100.0 * of(control).lost_peak.unwrap()).round());
    assert_eq!(lost, [30.0, 0.0]);
    assert_eq!(table.rows.last().unwrap().figures.as_ref().unwrap_err(), "this kernel has no BFQ");
}

#[test]
fn each_kind_of_neighbour_gets_its_verdict() {
    let verdict = |harm| judged(asked(Builtin::Backup), &mut Toy::new(2, harm)).1;
    assert_eq!(verdict(|_| 1.0), Conclusion::NothingNeeded);
    assert_eq!(verdict(|share| if share > 0.0 { 5.0 } else { 1.0 }), Conclusion::NoControlHelps);

    let (table, verdict) = judged(
        asked(Builtin::Backup),
        &mut Toy::new(2, |share| if share > 0.0 { 3.0 * cliff(share) } else { 1.0 }),
    );
    assert_eq!(verdict, Conclusion::Nearest(Configuration::IoMax));
    assert!(table.get(Configuration::IoMax).unwrap().kept.value > 0.69, "it throttled more, for nothing");

    let mut lenient = asked(Builtin::Backup);
    lenient.options.p99 = Some(Seconds(1.0));
    assert_eq!(judged(lenient, &mut Toy::new(2, cliff)).1, Conclusion::NothingNeeded);
}

#[test]
fn neither_noise_nor_drift_makes_a_winner() {
    let praised = (0..40).filter(|seed| {
        let mut toy = Toy::new(*seed, |share| if share > 0.0 { 2.0 } else { 1.0 });
        (toy.noise, toy.drift) = if seed % 2 == 0 { (2.0, 0.0) } else { (1.02, 0.01) };
        let (table, _) = judged(asked(Builtin::Cpu), &mut toy);
        table.controls().any(|(_, figures)| table.is_better_than_none(figures))
    });
    assert!(praised.count() <= 1);
}

#[test]
fn a_comparison_that_is_cut_off_after_each_window_runs_the_same_windows() {
    let (mut whole, mut pieced) = (asked(Builtin::Backup), asked(Builtin::Backup));
    go_on(&mut whole, &mut Toy::new(3, cliff), usize::MAX).unwrap();
    for count in 1..=whole.windows.len() {
        assert_eq!(Conclusion::of(&pieced, &Table::of(&pieced)), Conclusion::Unfinished);
        go_on(&mut pieced, &mut Toy::new(count as u64, cliff), count).unwrap_err();
    }
    let turns = |comparison: &ControlComparison| {
        comparison
            .windows
            .iter()
            .map(|window| (window.spec.stage, window.spec.configuration))
            .filter(|(stage, _)| !matches!(stage, Stage::Tuning(_)))
            .collect::<Vec<_>>()
    };
    assert_eq!((turns(&pieced), next(&pieced)), (turns(&whole), Next::End));
}

#[test]
fn the_estimate_is_near_the_time_taken_and_a_default_run_fits_15_minutes() {
    let (mut comparison, mut toy) = (asked(Builtin::Backup), Toy::new(4, cliff));
    let estimate = time_left(&comparison).0;
    assert!(time_left(&ControlComparison { iocost: None, ..comparison.clone() }).0 <= 900.0);
    go_on(&mut comparison, &mut toy, usize::MAX).unwrap();
    assert!((0.8..1.0).contains(&(toy.time as f64 / estimate)), "{} of {estimate}", toy.time);
}

#[test]
fn a_slow_service_gets_a_lower_rate_unless_one_was_given() {
    let (mut comparison, mut given) = (asked(Builtin::Backup), asked(Builtin::Backup));
    let slow = || Toy { most_rate: 40.0, ..Toy::new(5, cliff) };
    go_on(&mut comparison, &mut slow(), usize::MAX).unwrap();
    assert_eq!(comparison.rate, Some(25.0));
    given.options.rate = given.rate;
    assert!(go_on(&mut given, &mut slow(), usize::MAX).unwrap_err().to_string().contains("lower --rate"));
}

#[test]
fn flushes_are_charged_where_the_kernel_can() {
    for has_flushiops in [false, true] {
        let (table, _) = judged(asked(Builtin::Fsync), &mut Toy { has_flushiops, ..Toy::new(6, cliff) });
        let [model, _] = table.get(Configuration::Iocost).unwrap().control.iocost_setting().unwrap().lines();
        assert_eq!(model.ends_with(" flushiops=175"), has_flushiops, "{model}");
    }
}
