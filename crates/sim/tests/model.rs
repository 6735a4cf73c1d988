//! `iocost-params` at full scale, on made-up drives.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

use isobench_analysis::tune::solve;
use isobench_jobs::{Approach, Request};
use isobench_model::extension::WarningKind;
use isobench_model::iocost::Model;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_sim::{Drive, Simulation, WarmStart};

fn drive(mib: u64, iops: u64) -> Drive {
    Drive {
        model: Model::from_values([mib << 20, iops, iops, mib << 20, iops, iops]),
        ..Drive::made_up(500.0)
    }
}

fn run(drive: &Drive, order: &Request) -> Simulation {
    let mut simulation = Simulation::new(drive, WarmStart::USUAL, 1);
    simulation.run(order, solve).unwrap();
    simulation
}

fn blames_generator(job: &Job) -> bool {
    job.extension().unwrap().warnings.iter().any(|warning| warning.kind == WarningKind::GeneratorBound)
}

#[test]
fn any_disk_from_100_mib_a_second_is_measured_in_four_simulated_minutes() {
    for (mib, iops) in [(100, 300), (100, 3000), (125, 16_000), (550, 90_000), (7000, 1_000_000)] {
        let drive = drive(mib, iops);
        let Simulation { rig, jobs, .. } =
            run(&drive, &Request::Jobs(vec![JobSpec::new(Kind::IocostParams)]));
        let ratios = jobs[0].model_record().unwrap().model.ratios(drive.model);
        assert!(rig.elapsed.0 <= 240.0, "{mib} MiB/s and {iops} IOPS: {}", rig.elapsed);
        assert!(
            ratios.iter().all(|ratio| (0.85..1.05).contains(ratio)),
            "{mib} MiB/s and {iops} IOPS: {ratios:?}"
        );
    }
}

/// A simulated thread does 200,000 IOPS, and there are 16 CPUs.
#[test]
fn the_generator_adds_threads_and_says_when_it_is_still_the_limit() {
    let order = Request::Tune { budget: None, solve, approach: Approach::Search, measures_model: true };
    let jobs = run(&drive(14_000, 2_200_000), &order).jobs;
    assert!(
        jobs[0].model_record().unwrap().model.rrandiops > 2_100_000 && !jobs.iter().any(blames_generator)
    );
    let jobs = run(&drive(28_000, 6_000_000), &order).jobs;
    assert!(blames_generator(&jobs[0]) && blames_generator(&jobs[2]));
}

#[test]
fn a_later_verification_loads_a_fast_drive_with_as_many_threads() {
    let order = Request::Tune { budget: None, solve, approach: Approach::Search, measures_model: true };
    let mut simulation = run(&drive(14_000, 2_200_000), &order);
    simulation.run(&Request::Verify { index: 2, solution: "naive".to_owned() }, solve).unwrap();
    let overhead = simulation.jobs[2].tuned().unwrap().verifications.last().unwrap().overhead;
    assert!(overhead.iops.off > 2_000_000.0, "{overhead:?}");
}
