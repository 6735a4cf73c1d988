//! `tune` against resctl-bench's schedule, on drives simulated from the public runs.

use anyhow::{Context, Result, anyhow};
use isobench_analysis::merge::Merger;
use isobench_analysis::stats::{dist, mean, median};
use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{MARGIN, Rules, Solve, solve};
use isobench_jobs::{Approach, Request};
use isobench_model::percentile::Percentile::{P00, P50, P90, P100};

use isobench_model::spec::Kind;
use isobench_model::tune::{Certainty, TuneResult};
use isobench_sim::{Drive, Simulation, Truth, WarmStart, fixed_schedule};
use rayon::prelude::*;

use crate::{Bench, public};

/// The search was developed on other seeds than these.
const SEEDS: std::ops::Range<u64> = 301..309;
/// As the Ansible role picks.
const HOSTS: u32 = 4;

struct Outcome<'a> {
    drive: &'a Drive,
    minutes: f64,
    sweep_over_recorded: f64,
    gigabytes: f64,
    result: TuneResult,
}

/// Without an approach, resctl-bench's schedule.
fn simulate(
    drive: &Drive,
    warm_start: WarmStart,
    seed: u64,
    approach: Option<Approach>,
) -> Result<Outcome<'_>> {
    let mut simulation = Simulation::new(drive, warm_start, seed);
    let (order, fit) = match approach {
        Some(approach) => (
            Request::Tune {
                budget: None,
                solve: isobench_analysis::tune::solve as Solve,
                approach,
                measures_model: true,
            },
            isobench_analysis::tune::solve as Solve,
        ),
        None => (fixed_schedule(&mut simulation.profile), isobench_resctl::classic::solve as Solve),
    };
    simulation.run(&order, fit).map_err(|error| anyhow!("{}, seed {seed}: {error}", drive.name))?;
    let job = |kind| simulation.jobs.iter().find(|job| job.spec.kind == kind).context("a job is missing");
    Ok(Outcome {
        drive,
        minutes: simulation.rig.elapsed.0 / 60.0,
        sweep_over_recorded: job(Kind::IocostQos)?.period.seconds() as f64 / drive.recorded_sweep.0,
        gigabytes: simulation.rig.written.as_f64() / 1e9,
        result: job(Kind::IocostTune)?.tuned().cloned().context("no tuning result")?,
    })
}

/// A search on each of several machines, then their merge verified on another.
fn simulate_fleet(drive: &Drive, count: u32, seed: u64) -> Result<Outcome<'_>> {
    let machine = |number: u32| Simulation::new(drive, WarmStart::USUAL, 100 * seed + u64::from(number));
    let failed = |error| anyhow!("{}, seed {seed}: {error}", drive.name);
    let (mut merger, mut longest, mut written) = (Merger::default(), 0.0, 0.0);
    for number in 1..=count {
        let mut simulation = machine(number);
        let search = Request::Tune { budget: None, solve, approach: Approach::Search, measures_model: true };
        simulation.run(&search, solve).map_err(failed)?;
        merger.add(&number.to_string(), &simulation.jobs);
        longest = simulation.rig.elapsed.0.max(longest);
        written += simulation.rig.written.as_f64();
    }
    let mut verifier = machine(0);
    verifier.jobs = merger.finish(isobench_analysis::tune::solve as Solve)?;
    verifier
        .run(&Request::VerifyOrBackOff { index: 1 }, isobench_analysis::tune::solve as Solve)
        .map_err(failed)?;
    let seconds = longest + verifier.rig.elapsed.0;
    Ok(Outcome {
        drive,
        minutes: seconds / 60.0,
        sweep_over_recorded: longest / drive.recorded_sweep.0,
        gigabytes: (written + verifier.rig.written.as_f64()) / 1e9,
        result: verifier.jobs[1].tuned().cloned().context("no tuning result")?,
    })
}

fn all(drives: &[Drive], warm_start: WarmStart, approach: Option<Approach>) -> Result<Vec<Outcome<'_>>> {
    with_each_seed(drives, &|drive, seed| simulate(drive, warm_start, seed, approach.clone()))
}

fn with_each_seed<'a>(
    drives: &'a [Drive],
    simulate: &(impl Fn(&'a Drive, u64) -> Result<Outcome<'a>> + Sync),
) -> Result<Vec<Outcome<'a>>> {
    let runs: Vec<(&Drive, u64)> =
        SEEDS.flat_map(|seed| drives.iter().map(move |drive| (drive, seed))).collect();
    runs.par_iter().map(|(drive, seed)| simulate(drive, *seed)).collect()
}

/// Pairs are the median and the 90th percentile, and shares are in percent.
struct Figures {
    minutes: [f64; 2],
    gigabytes: f64,
    footprint_lost: [f64; 2],
    bandwidth_lost: [f64; 2],
    intervals_held: f64,
}

fn median_and_p90(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let spread = dist(values, &[P50, P90]);
    [P50, P90].map(|key| spread.get(key).unwrap_or_default())
}

/// Whether the recommended solution's interval holds the scale that its rule would give without noise.
fn holds(Outcome { drive, result, .. }: &Outcome<'_>) -> Option<bool> {
    let solution = result.recommended().filter(|_| result.solved.recommendation.is_some())?;
    let truth = match result.measured.search {
        Some(_) => MARGIN * drive.cliff(solution.mem_offload_factor).unwrap_or(0.0),
        None => (MARGIN * drive.cliff(None).unwrap_or(0.0)).min(drive.truth()?.fastest),
    };
    solution.scale_interval.map(|(low, high)| (low..=high).contains(&(truth / 100.0)))
}

/// Regret is over the drives that can be protected. A run without an answer loses all bandwidth, and as
/// much footprint as full speed would.
fn figures(name: &str, outcomes: &[Outcome<'_>]) -> Figures {
    let judged: Vec<_> = outcomes.iter().filter_map(|each| Some((each.drive.truth()?, each))).collect();
    let vrate = |each: &Outcome<'_>| each.result.recommended().map(|solution| 100.0 * solution.scale_factor);
    let lost = |regret: fn(&Truth, f64) -> f64, unanswered| {
        median_and_p90(
            judged.iter().map(|(truth, each)| 100.0 * regret(truth, vrate(each).unwrap_or(unanswered))),
        )
    };
    let held: Vec<f64> =
        judged.iter().filter_map(|(_, each)| Some(f64::from(u8::from(holds(each)?)))).collect();
    let figures = Figures {
        minutes: median_and_p90(outcomes.iter().map(|each| each.minutes)),
        gigabytes: median(outcomes.iter().map(|each| each.gigabytes)),
        footprint_lost: lost(Truth::footprint_lost, 100.0),
        bandwidth_lost: lost(Truth::bandwidth_lost, 0.0),
        intervals_held: 100.0 * mean(&held),
    };
    let is_unsure = |each: &Outcome<'_>| {
        each.result.recommended().is_some_and(|solution| solution.verdict == Some(Certainty::NeedsMoreData))
    };
    println!(
        "{name}: {:.1?} min, {:.0} GB, {:.0} points; footprint lost {:.1?}%, bandwidth lost {:.1?}%; of {}, {} unanswered and {} need more data; {:.0}% of {} intervals hold",
        figures.minutes,
        figures.gigabytes,
        median(outcomes.iter().map(|each| each.result.measured.points() as f64)),
        figures.footprint_lost,
        figures.bandwidth_lost,
        judged.len(),
        judged.iter().filter(|(_, each)| vrate(each).is_none()).count(),
        judged.iter().filter(|(_, each)| is_unsure(each)).count(),
        figures.intervals_held,
        held.len(),
    );
    figures
}

pub fn simulated(bench: &mut Bench) -> Result<()> {
    let drives = public::drives()?;
    let mut fixed = all(&drives, WarmStart::USUAL, None)?;
    let pace = dist(fixed.iter().map(|each| each.sweep_over_recorded), &[P00, P50, P100]);
    let near = fixed.iter().filter(|each| (each.sweep_over_recorded - 1.0).abs() <= 0.25).count();
    println!(
        "simulated: {near} of {} fixed sweeps within 25% of their file's time; {:.2?}",
        fixed.len(),
        pace.0
    );
    bench.within(
        "simulated: fixed sweep's time over the recorded, median",
        pace.get(P50).unwrap_or_default(),
        0.75,
        1.25,
    );

    let old = figures("simulated: fixed sweep, classic solver", &fixed);
    for outcome in &mut fixed {
        outcome.result.solved =
            solve(&outcome.result.measured, &outcome.result.verifications, &Rules::default())?;
    }
    figures("simulated: fixed sweep, robust solver", &fixed);
    figures("simulated: tune --sweep", &all(&drives, WarmStart::USUAL, Some(Approach::Sweep))?);
    let new = figures("simulated: tune", &all(&drives, WarmStart::USUAL, Some(Approach::Search))?);
    figures("simulated: tune, pessimistic", &all(&drives, WarmStart::PESSIMISTIC, Some(Approach::Search))?);

    bench.at_most("simulated: minutes for all of tune, median", new.minutes[0], 20.0);
    bench.at_most("simulated: the same, p90", new.minutes[1], 25.0);
    bench.at_least("simulated: the schedule's writes over its own", old.gigabytes / new.gigabytes, 12.0);
    bench.at_most("simulated: % of the footprint lost, p90", new.footprint_lost[1], 8.0);
    bench.at_most("simulated: % of the bandwidth lost, median", new.bandwidth_lost[0], 15.0);
    bench.at_least("simulated: % of intervals that hold", new.intervals_held, 87.0);
    Ok(())
}

pub fn fleet(_: &mut Bench) -> Result<()> {
    let drives = public::drives()?;
    let outcomes = with_each_seed(&drives, &|drive, seed| simulate_fleet(drive, HOSTS, seed))?;
    figures(&format!("fleet: simulated, {HOSTS} searches merged"), &outcomes);
    Ok(())
}
