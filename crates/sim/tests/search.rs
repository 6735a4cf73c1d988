//! The search of `tune` at full scale, on made-up drives whose answer is known.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

use isobench_analysis::merge::Merger;
use isobench_analysis::trust::Judged;
use isobench_jobs::{Approach, Request};
use isobench_model::iocost::Model;
use isobench_model::job::{Job, JobData};
use isobench_model::parameters::Parameters;
use isobench_model::records::QosRecord;

use isobench_model::search::{Outcome, Search};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::tune::{CAUTIOUS, FASTEST, TuneResult};
use isobench_model::units::{Bytes, Seconds};
use isobench_sim::{Drive, Simulation, WarmStart};

const SEARCH: usize = 1;
const TUNE: usize = 2;
/// Where [`Drive::made_up`] stops protecting the search's footprint, over its knee.
const CLIFF: f64 = 1.34;

fn order(minutes: Option<f64>, approach: Approach) -> Request {
    let budget = minutes.map(|minutes| Seconds(60.0 * minutes));
    Request::Tune { budget, solve: isobench_analysis::tune::solve, approach, measures_model: true }
}

fn tune(simulation: &mut Simulation, minutes: Option<f64>) -> TuneResult {
    simulation.run(&order(minutes, Approach::Search), isobench_analysis::tune::solve).unwrap();
    simulation.jobs[TUNE].tuned().cloned().unwrap()
}

fn rig_of(drive: &Drive, seed: u64) -> Simulation {
    Simulation::new(drive, WarmStart::USUAL, seed)
}

fn verify(simulation: &mut Simulation, index: usize) -> TuneResult {
    simulation
        .run(&Request::Verify { index, solution: FASTEST.to_owned() }, isobench_analysis::tune::solve)
        .unwrap();
    simulation.jobs[index].tuned().cloned().unwrap()
}

fn trials(result: &TuneResult) -> &Search {
    result.measured.search.as_ref().unwrap()
}

fn cloud_volume(mib: u64) -> Drive {
    Drive {
        model: Model::from_values([mib << 20, 3000, 3000, mib << 20, 3000, 3000]),
        ..Drive::made_up(500.0)
    }
}

#[test]
fn the_answer_is_a_margin_below_the_cliff_and_is_verified() {
    for knee in [20.0, 45.0, 70.0] {
        let mut simulation = rig_of(&Drive::made_up(knee), 1);
        let result = tune(&mut simulation, None);
        let fastest = result.recommended().unwrap();
        let ratio = 100.0 * fastest.scale_factor / (CLIFF * knee);
        assert!((0.65..0.95).contains(&ratio), "{knee}: {ratio}");
        assert!(result.default_solution() == FASTEST && result.verification_of(fastest).unwrap().passed());
        assert!(simulation.rig.elapsed.0 < 25.0 * 60.0, "{}", simulation.rig.elapsed);

        let scales =
            [CAUTIOUS, FASTEST, "bandwidth", "naive"].map(|name| result.solved.solutions[name].scale_factor);
        assert!(scales.is_sorted() && scales[0] < scales[1], "{scales:?}");
        assert!(verify(&mut simulation, TUNE).verifications[1].passed());
    }
}

#[test]
fn a_drive_without_a_cliff_keeps_its_full_speed() {
    let result = tune(&mut rig_of(&Drive::made_up(500.0), 1), None);
    assert_eq!(result.recommended().unwrap().scale_factor, 1.0);
    assert!(result.measured.points() <= 4);
}

#[test]
fn a_drive_that_nothing_protects_is_said_to_be_one() {
    let mut drive = Drive::made_up(50.0);
    drive.observations.iter_mut().for_each(|each| each.failed_isol = Some(0.3));
    let result = tune(&mut rig_of(&drive, 1), None);
    assert!(
        result.solved.unsolved[FASTEST].why.starts_with("no scale protects"),
        "{:?}",
        result.solved.unsolved
    );
    assert!(result.verifications.is_empty() && trials(&result).confirmation().is_none());
}

#[test]
fn slow_disks_get_an_answer_or_are_refused_right_after_the_model() {
    for mib in [125, 60, 25] {
        let result = tune(&mut rig_of(&cloud_volume(mib), 1), None);
        let fastest = result.recommended().unwrap();
        assert!(fastest.scale_factor > 0.6 && result.verification_of(fastest).is_some(), "{mib}");
        assert!(fastest.scale_factor == 1.0 || mib < 60, "{mib}");
        assert_eq!(trials(&result).footprint() < Some(Bytes::gib(13)), mib == 25, "{mib}");
    }
    let mut simulation = rig_of(&cloud_volume(10), 1);
    let refusal = simulation.run(&order(None, Approach::Search), isobench_analysis::tune::solve).unwrap_err();
    assert!(refusal.to_string().contains("too slow") && simulation.jobs.len() == 1, "{refusal}");
}

#[test]
fn a_starved_verification_shrinks_the_footprint_and_never_lowers_the_scale() {
    let mut simulation = rig_of(&cloud_volume(125), 1);
    let before = tune(&mut simulation, None);
    let mut weaker = cloud_volume(125);
    weaker.mof.points.iter_mut().for_each(|point| point.y = 1.05);
    weaker.gap.points.clear();
    simulation.rig = rig_of(&weaker, 1).rig;
    let after = verify(&mut simulation, TUNE);
    assert!(after.verifications[1].passed() && after.verifications[1].isolation.footprint < Bytes::gib(12));

    weaker.mof.points.iter_mut().for_each(|point| point.y = 0.5);
    simulation.rig = rig_of(&weaker, 1).rig;
    assert_eq!(verify(&mut simulation, TUNE).verifications[2].outcome(), Outcome::Starved);
    let solved = tune(&mut simulation, None);
    assert_eq!(solved.solved.solutions[FASTEST].params(), before.solved.solutions[FASTEST].params());
    assert!(solved.recommended().is_none());
}

#[test]
fn the_hog_stays_steady_within_the_real_amount_of_swap() {
    let mut drive = Drive::made_up(45.0);
    drive.observations.iter_mut().for_each(|each| each.hog_writes = 1.1e9);
    let mut simulation = rig_of(&drive, 1);
    assert!(tune(&mut simulation, None).recommended().is_some());
    let samples = simulation.jobs[SEARCH].sweep_record().cloned().unwrap().extension.unwrap().samples;
    assert!(samples.len() > 500 && samples.iter().all(|sample| sample.deaths.is_empty()));
}

#[test]
fn running_out_of_swap_never_counts_against_the_service() {
    let mut simulation = rig_of(&Drive::made_up(45.0), 1);
    let scale = tune(&mut simulation, None).solved.solutions[FASTEST].scale_factor;
    simulation.rig.swap = Bytes::gib(8);
    assert_eq!(verify(&mut simulation, TUNE).verifications[1].outcome(), Outcome::CouldNotTell);
    assert_eq!(tune(&mut simulation, None).solved.solutions[FASTEST].scale_factor, scale);

    simulation.jobs.clear();
    let result = tune(&mut simulation, None);
    assert!(trials(&result).trials.iter().all(|trial| trial.outcome == Outcome::CouldNotTell));
    assert!(result.solved.unsolved[FASTEST].why.starts_with("no trial could tell"));
}

#[test]
fn only_a_larger_budget_buys_more_trials_and_it_keeps_the_old_ones() {
    let mut simulation = rig_of(&Drive::made_up(45.0), 1);
    let before = tune(&mut simulation, Some(20.0));
    let first_time = simulation.rig.elapsed;
    assert!(first_time.0 <= 22.0 * 60.0, "{first_time}");
    tune(&mut simulation, None);
    assert_eq!(simulation.rig.elapsed, first_time);

    let after = tune(&mut simulation, Some(45.0));
    assert!(
        after.measured.points() > before.measured.points() + 5
            && trials(&after).trials.starts_with(&trials(&before).trials)
    );
    assert!(after.verification_of(after.recommended().unwrap()).is_some() && simulation.jobs.len() == 3);
    assert!(simulation.rig.elapsed.0 <= 46.0 * 60.0, "{}", simulation.rig.elapsed);
}

#[test]
fn an_interrupted_search_goes_on_and_no_other_command_writes_over_it() {
    let mut simulation = rig_of(&Drive::made_up(45.0), 1);
    tune(&mut simulation, None);
    let mut record: QosRecord = simulation.jobs[SEARCH].sweep_record().cloned().unwrap();
    let search = record.extension.as_mut().unwrap().search.as_mut().unwrap();
    search.trials.truncate(3);
    let (kept, job) = (search.trials.clone(), &simulation.jobs[SEARCH]);
    let unfinished = Job { data: JobData::Sweep(record, None), ..job.clone() };
    simulation.jobs.splice(SEARCH.., [unfinished]);

    let refusal =
        |order: Request| order.plan(&simulation.jobs, Parameters::default(), &simulation.profile).err();
    assert!(refusal(order(None, Approach::Sweep)).unwrap().to_string().contains("holds a search"));
    assert!(
        refusal(Request::Jobs(vec![JobSpec::new(Kind::IocostTune)]))
            .unwrap()
            .to_string()
            .contains("not ended")
    );
    let result = tune(&mut simulation, None);
    assert!(trials(&result).trials.starts_with(&kept) && result.recommended().is_some());
}

#[test]
fn merged_searches_narrow_the_interval_and_can_be_verified() {
    let (mut merger, mut widths) = (Merger::default(), Vec::new());
    let width = |result: &TuneResult| {
        result.solved.solutions[FASTEST].scale_interval.map(|(low, high)| high / low).unwrap()
    };
    for seed in 1..=4 {
        let mut simulation = rig_of(&Drive::made_up(45.0), seed);
        widths.push(width(&tune(&mut simulation, None)));
        merger.add(&seed.to_string(), &simulation.jobs);
    }
    let mut verifier = rig_of(&Drive::made_up(45.0), 5);
    verifier.jobs = merger.finish(isobench_analysis::tune::solve).unwrap();
    let merged = verify(&mut verifier, 1);
    let ratio = 100.0 * merged.recommended().unwrap().scale_factor / (CLIFF * 45.0);
    assert!((0.7..0.9).contains(&ratio) && trials(&merged).runs == 4, "{ratio}");
    assert!(widths.iter().all(|own| width(&merged) < *own), "{widths:?}");
}

#[test]
fn a_writer_whose_batches_stall_the_service_fails_however_seldom_they_come() {
    for period in [None, Some(11), Some(17), Some(30), Some(45)] {
        let mut simulation = rig_of(&Drive::made_up(70.0), 1);
        tune(&mut simulation, None);
        simulation.rig.batch_period = period;
        let checks = verify(&mut simulation, TUNE).verifications.pop().unwrap().latency;
        assert_eq!(
            checks.iter().map(|check| check.passed).collect::<Vec<_>>(),
            [true, period.is_none()],
            "{period:?}"
        );
    }
}
