//! `tune --sweep` and `verify` at full scale, on a made-up drive whose answer is known.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

use isobench_analysis::merge::Merger;
use isobench_analysis::trust::Judged;
use isobench_jobs::{Approach, Request};
use isobench_model::job::JobData;
use isobench_model::parameters::Parameters;
use isobench_model::records::QosRecord;
use isobench_model::tune::{CAUTIOUS, FASTEST, TuneResult};
use isobench_model::units::Seconds;
use isobench_resctl::grammar;
use isobench_sim::{Drive, Simulation, WarmStart};

const SWEEP: usize = 1;
const TUNE: usize = 2;

fn tune(minutes: f64) -> Request {
    Request::Tune {
        budget: Some(Seconds(60.0 * minutes)),
        solve: isobench_analysis::tune::solve,
        approach: Approach::Sweep,
        measures_model: true,
    }
}

fn tuned(drive: &Drive, minutes: f64) -> Simulation {
    let mut simulation = Simulation::new(drive, WarmStart::PROMPT, 1);
    simulation.run(&tune(minutes), isobench_analysis::tune::solve).unwrap();
    simulation
}

fn result(simulation: &Simulation) -> TuneResult {
    simulation.jobs[TUNE].tuned().cloned().unwrap()
}

fn vrates(simulation: &Simulation) -> Vec<f64> {
    let record: QosRecord = simulation.jobs[SWEEP].sweep_record().cloned().unwrap();
    record.runs.iter().flatten().filter_map(|run| run.ovr.pinned_vrate()).collect()
}

#[test]
fn the_knee_is_found_and_verified_within_the_budget() {
    for knee in [25.0, 70.0] {
        let simulation = tuned(&Drive::made_up(knee), 60.0);
        let (result, vrates) = (result(&simulation), vrates(&simulation));
        let (isolation, fastest) = (&result.solved.solutions[CAUTIOUS], result.recommended().unwrap());
        let (low, high) = isolation.scale_interval.unwrap();
        // A 90% interval need not hold the knee.
        let found = 100.0 * isolation.scale_factor / knee;
        assert!((0.8..=1.1).contains(&found) && high < 1.75 * low, "{knee}: {found}, {low}-{high}");
        assert!(result.measured.adaptive && result.verification_of(fastest).unwrap().passed());
        assert!(simulation.rig.elapsed.0 <= 3600.0);
        assert!(vrates.windows(2).any(|pair| pair[0] == pair[1]), "no vrate was revisited: {vrates:?}");
        let named: Vec<String> = vrates.iter().map(|vrate| format!(":vrate={vrate}")).collect();
        assert_eq!(simulation.jobs[SWEEP].spec.to_string(), format!("iocost-qos:{}", named.concat()));
    }
}

#[test]
fn only_a_larger_budget_measures_more_and_it_keeps_every_probe() {
    let mut simulation = tuned(&Drive::made_up(50.0), 35.0);
    let (before, first_time) = (vrates(&simulation), simulation.rig.elapsed);
    assert!(first_time.0 <= 35.0 * 60.0);
    simulation.run(&tune(35.0), isobench_analysis::tune::solve).unwrap();
    assert_eq!(simulation.rig.elapsed, first_time);

    simulation.run(&tune(80.0), isobench_analysis::tune::solve).unwrap();
    let (after, result) = (vrates(&simulation), result(&simulation));
    assert!(
        after.len() > before.len() + 5 && before.iter().all(|vrate| after.contains(vrate)),
        "{before:?} {after:?}"
    );
    assert!(simulation.rig.elapsed.0 <= 80.0 * 60.0);
    assert_eq!((simulation.jobs.len(), result.measured.points()), (3, after.len()));
    assert!(result.verification_of(result.recommended().unwrap()).is_some());
}

#[test]
fn a_budget_that_cannot_serve_is_refused() {
    let mut simulation = Simulation::new(&Drive::made_up(50.0), WarmStart::PROMPT, 1);
    let refusal = |simulation: &Simulation, minutes| {
        tune(minutes)
            .plan(&simulation.jobs, Parameters::default(), &simulation.profile)
            .err()
            .unwrap()
            .to_string()
    };
    assert!(refusal(&simulation, 5.0).contains("or more"));
    simulation
        .run(
            &Request::Jobs(vec![grammar::job_spec("iocost-qos::vrate=33:vrate=77").unwrap()]),
            isobench_analysis::tune::solve,
        )
        .unwrap();
    assert_eq!(vrates(&simulation), [33.0, 77.0]);
    assert!(refusal(&simulation, 60.0).contains("fixed sweep"));
}

#[test]
fn a_model_ten_times_too_generous_fails_and_is_no_longer_recommended() {
    let mut simulation = tuned(&Drive::made_up(50.0), 40.0);
    let mut spoiled = result(&simulation);
    let solution = spoiled.solved.solutions.get_mut(FASTEST).unwrap();
    solution.model = solution.model.scaled(10.0);
    *simulation.jobs[TUNE].tuned_mut().unwrap() = spoiled;
    simulation
        .run(&Request::Verify { index: TUNE, solution: FASTEST.to_owned() }, isobench_analysis::tune::solve)
        .unwrap();
    let result = result(&simulation);
    assert_eq!(result.verifications.last().unwrap().failures(), ["isolation", "weights"]);
    assert!(result.recommended().is_none());
}

#[test]
fn a_recommendation_that_fails_is_backed_off_until_one_passes() {
    let mut simulation = tuned(&Drive::made_up(70.0), 40.0);
    let mut unverified = result(&simulation);
    unverified.verifications.clear();
    *simulation.jobs[TUNE].tuned_mut().unwrap() = unverified;
    simulation.rig = Simulation::new(&Drive::made_up(52.0), WarmStart::PROMPT, 1).rig;
    simulation.run(&tune(40.0), isobench_analysis::tune::solve).unwrap();

    let result = result(&simulation);
    let [first, .., last] = &result.verifications[..] else { panic!("{:?}", result.verifications.len()) };
    assert!(!first.passed() && last.passed() && last.scale_factor < 0.86 * first.scale_factor);
    assert_eq!(result.recommended().unwrap().params(), last.params);
    assert!(result.solved.solutions["bandwidth"].scale_factor < first.scale_factor);
}

#[test]
fn backing_off_keeps_the_users_own_rules() {
    let mut simulation = tuned(&Drive::made_up(70.0), 40.0);
    simulation.jobs[TUNE].tuned_mut().unwrap().verifications.clear();
    let spec =
        isobench_resctl::grammar::job_spec("iocost-tune::isolated-bandwidth:name=mine,vrate=10-20").unwrap();
    simulation.run(&Request::Jobs(vec![spec]), isobench_analysis::tune::solve).unwrap();
    simulation.rig = Simulation::new(&Drive::made_up(52.0), WarmStart::PROMPT, 1).rig;
    simulation.run(&Request::VerifyOrBackOff { index: TUNE }, isobench_analysis::tune::solve).unwrap();
    let result = result(&simulation);
    assert!(result.verifications.len() > 1 && result.solved.solutions.keys().eq([FASTEST, "mine"]));
}

#[test]
fn stored_shards_still_merge_and_their_merge_finds_the_knee() {
    let (mut merger, mut probed) = (Merger::default(), Vec::new());
    for seed in 1..=3 {
        let mut simulation = Simulation::new(&Drive::made_up(50.0), WarmStart::PROMPT, seed);
        simulation.run(&tune(60.0), isobench_analysis::tune::solve).unwrap();
        probed.extend(vrates(&simulation));
        let JobData::Sweep(record, _) = &mut simulation.jobs[1].data else { panic!("no sweep") };
        record.extension.as_mut().unwrap().adaptive.as_mut().unwrap().shard = Some(format!("{seed}/3"));
        simulation.jobs[2].tuned_mut().unwrap().verifications.clear();
        merger.add(&seed.to_string(), &simulation.jobs);
    }
    let mut verifier = Simulation::new(&Drive::made_up(50.0), WarmStart::PROMPT, 4);
    verifier.jobs = merger.finish(isobench_analysis::tune::solve).unwrap();
    let unverified = verifier.jobs.clone();
    let verify = |simulation: &mut Simulation| {
        simulation.run(&Request::VerifyOrBackOff { index: 1 }, isobench_analysis::tune::solve).unwrap();
        simulation.jobs[1].tuned().cloned().unwrap()
    };
    let merged = verify(&mut verifier);
    let found = merged.recommended().unwrap().scale_factor;
    assert!(merged.measured.points() == probed.len() && (0.4..=0.52).contains(&found), "{found}");
    assert_eq!(verify(&mut verifier).verifications.len(), 1, "a verdict stands");

    let mut weaker = Simulation::new(&Drive::made_up(40.0), WarmStart::PROMPT, 4);
    weaker.jobs = unverified;
    let backed_off = verify(&mut weaker);
    let solution = backed_off.recommended().unwrap();
    assert!(solution.scale_factor < 0.86 * found && backed_off.verification_of(solution).is_some());
}
