//! The adaptive sweep against resctl-bench's schedule, on drives simulated from the public runs.

use anyhow::{Context, Result, anyhow};
use isobench_analysis::merge::Merger;
use isobench_analysis::stats::{dist, mean, median};
use isobench_analysis::tune::{Fit, TuneRequest, solve};
use isobench_bench::Order;
use isobench_db::parallel;
use isobench_results::shard::Shard;
use isobench_results::spec::Kind;
use isobench_results::tune::{RECOMMENDED, TuneResult};
use isobench_sim::{Drive, Simulation, WarmStart, fixed_schedule};

use crate::{Bench, public};

/// The search was developed on other seeds than these.
const SEEDS: std::ops::Range<u64> = 201..209;
/// As the Ansible role picks.
const SHARDS: u32 = 4;

struct Outcome<'a> {
    drive: &'a Drive,
    minutes: f64,
    sweep_over_recorded: f64,
    gigabytes: f64,
    result: TuneResult,
}

fn simulate(drive: &Drive, warm_start: WarmStart, seed: u64, is_adaptive: bool) -> Result<Outcome<'_>> {
    let mut simulation = Simulation::new(drive, warm_start, seed);
    let (order, fit) = match is_adaptive {
        true => (Order::Tune { budget: None, fit: Fit::Robust, measures_model: true }, Fit::Robust),
        false => (fixed_schedule(&mut simulation.profile), Fit::Classic),
    };
    simulation.run(&order, fit).map_err(|error| anyhow!("{}, seed {seed}: {error}", drive.name))?;
    let job = |kind| simulation.jobs.iter().find(|job| job.spec.kind == kind).context("a job is missing");
    Ok(Outcome {
        drive,
        minutes: simulation.rig.elapsed.0 / 60.0,
        sweep_over_recorded: job(Kind::IocostQos)?.period.seconds() as f64 / drive.recorded_sweep.0,
        gigabytes: simulation.rig.written.as_f64() / 1e9,
        result: job(Kind::IocostTune)?.result()?,
    })
}

/// Each shard on a machine of its own, then their merge verified on another.
fn simulate_shards(drive: &Drive, count: u32, seed: u64) -> Result<Outcome<'_>> {
    let machine = |number: u32| Simulation::new(drive, WarmStart::LAB, 100 * seed + u64::from(number));
    let failed = |error| anyhow!("{}, seed {seed}: {error}", drive.name);
    let (mut merger, mut longest, mut written) = (Merger::default(), 0.0, 0.0);
    for shard in (1..=count).filter_map(|number| Shard::new(number, count)) {
        let mut simulation = machine(shard.number());
        simulation
            .run(&Order::Shard { shard, budget: None, measures_model: true }, Fit::Robust)
            .map_err(failed)?;
        merger.add(&shard.to_string(), &simulation.jobs);
        longest = simulation.rig.elapsed.0.max(longest);
        written += simulation.rig.written.as_f64();
    }
    let mut verifier = machine(0);
    verifier.jobs = merger.finish()?;
    verifier.run(&Order::VerifyOrBackOff { place: 1 }, Fit::Robust).map_err(failed)?;
    let seconds = longest + verifier.rig.elapsed.0;
    Ok(Outcome {
        drive,
        minutes: seconds / 60.0,
        sweep_over_recorded: longest / drive.recorded_sweep.0,
        gigabytes: (written + verifier.rig.written.as_f64()) / 1e9,
        result: verifier.jobs[1].result()?,
    })
}

fn all(drives: &[Drive], warm_start: WarmStart, is_adaptive: bool) -> Result<Vec<Outcome<'_>>> {
    with_each_seed(drives, &|drive, seed| simulate(drive, warm_start, seed, is_adaptive))
}

fn with_each_seed<'a>(
    drives: &'a [Drive],
    simulate: &(impl Fn(&'a Drive, u64) -> Result<Outcome<'a>> + Sync),
) -> Result<Vec<Outcome<'a>>> {
    let runs: Vec<(&Drive, u64)> =
        SEEDS.flat_map(|seed| drives.iter().map(move |drive| (drive, seed))).collect();
    parallel::map(&runs, |(drive, seed)| simulate(drive, *seed)).into_iter().collect()
}

struct Figures {
    minutes: f64,
    gigabytes: f64,
    median_error: f64,
    p90_error: f64,
}

/// Errors are over the drives that can be protected, and no solution counts as 100%.
fn figures(name: &str, outcomes: &[Outcome<'_>]) -> Figures {
    let judged: Vec<_> = outcomes
        .iter()
        .filter_map(|each| {
            Some((each.drive.true_isolation()? / 100.0, each.result.solutions.get(RECOMMENDED)))
        })
        .collect();
    let error = judged
        .iter()
        .map(|(truth, found)| found.map_or(100.0, |found| 100.0 * (found.scale_factor / truth - 1.0).abs()));
    let errors = dist(error, &["50", "90"]);
    let figures = Figures {
        minutes: median(outcomes.iter().map(|each| each.minutes)),
        gigabytes: median(outcomes.iter().map(|each| each.gigabytes)),
        median_error: errors.get("50").unwrap_or_default(),
        p90_error: errors.get("90").unwrap_or_default(),
    };
    let intervals: Vec<_> =
        judged.iter().filter_map(|(truth, found)| Some((*truth, (*found)?.scale_interval?))).collect();
    let covered: Vec<f64> = intervals
        .iter()
        .map(|(truth, (low, high))| f64::from(u8::from((low..=high).contains(&truth))))
        .collect();
    let knee_below = intervals.iter().filter(|(truth, (low, _))| truth < low).count();
    println!(
        "{name}: {:.1} min (at most {:.1}), {:.0} GB, {:.0} probes; error {:.1}% / {:.1}%, {} of {} unsolved; coverage {:.0}% ({knee_below} knees below), width {:.1}",
        figures.minutes,
        outcomes.iter().map(|each| each.minutes).fold(0.0, f64::max),
        figures.gigabytes,
        median(outcomes.iter().map(|each| each.result.points() as f64)),
        figures.median_error,
        figures.p90_error,
        judged.iter().filter(|(_, found)| found.is_none()).count(),
        judged.len(),
        100.0 * mean(&covered),
        median(intervals.iter().map(|(_, (low, high))| 100.0 * (high - low))),
    );
    figures
}

pub fn simulated(bench: &mut Bench) -> Result<()> {
    let drives = public::drives()?;
    let mut fixed = all(&drives, WarmStart::LAB, false)?;
    let pace = dist(fixed.iter().map(|each| each.sweep_over_recorded), &["00", "50", "100"]);
    let near = fixed.iter().filter(|each| (each.sweep_over_recorded - 1.0).abs() <= 0.25).count();
    println!(
        "simulated: {near} of {} fixed sweeps within 25% of their file's time; {:.2?}",
        fixed.len(),
        pace.0
    );
    bench.within(
        "simulated: fixed sweep's time over the recorded, median",
        pace.get("50").unwrap_or_default(),
        0.75,
        1.25,
    );

    let old = figures("simulated: fixed sweep, classic solver", &fixed);
    for outcome in &mut fixed {
        solve(&TuneRequest::default(), &mut outcome.result)?;
    }
    figures("simulated: fixed sweep, robust solver", &fixed);
    let new = figures("simulated: tune", &all(&drives, WarmStart::LAB, true)?);
    figures("simulated: tune, pessimistic", &all(&drives, WarmStart::PESSIMISTIC, true)?);
    bench.at_most("simulated: minutes for all of tune, median", new.minutes, 60.0);
    bench.at_most(
        "simulated: its median error over the schedule's",
        new.median_error / old.median_error,
        1.0,
    );
    bench.at_most("simulated: its p90 error over the schedule's", new.p90_error / old.p90_error, 1.0);
    bench.at_most("simulated: its writes over the schedule's", new.gigabytes / old.gigabytes, 0.2);
    Ok(())
}

pub fn shards(_: &mut Bench) -> Result<()> {
    let drives = public::drives()?;
    let outcomes = with_each_seed(&drives, &|drive, seed| simulate_shards(drive, SHARDS, seed))?;
    figures(&format!("shards: simulated, {SHARDS} merged"), &outcomes);
    Ok(())
}
