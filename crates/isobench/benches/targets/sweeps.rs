//! `tune --sweep` in the lab: against a dense fixed sweep, against itself, and its verification.

use anyhow::{Context, Result};
use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{Rules, solve};
use isobench_model::job::Job;
use isobench_model::spec::Kind;
use isobench_model::tune::{FASTEST, TuneResult};
use isobench_resctl::file;

use crate::{Bench, RESULT};

const DENSE: &str = "--quick run iocost-qos:vrate-min=15,vrate-intvs=18,allow-fail=true iocost-tune";
const RUNS: [&str; 3] = ["tune-1", "tune-2", "tune-3"];
const TOO_GENEROUS: f64 = 10.0;

struct Sweep {
    minutes: f64,
    result: TuneResult,
    /// In percent.
    interval: (f64, f64),
}

impl Sweep {
    fn of(name: &str, jobs: &[Job], solves_again: bool) -> Result<Self> {
        let job = |kind| jobs.iter().find(|job| job.spec.kind == kind).context("a job is missing");
        let (minutes, mut result): (_, TuneResult) = (
            job(Kind::IocostQos)?.period.seconds() as f64 / 60.0,
            job(Kind::IocostTune)?.tuned().cloned().context("no tuning result")?,
        );
        if solves_again {
            result.solved = solve(&result.measured, &result.verifications, &Rules::default())?;
        }
        let fastest = result.recommended().context("no solution")?;
        let (low, high) = fastest.scale_interval.context("no interval")?;
        let [scale, low, high] = [fastest.scale_factor, low, high].map(|scale| 100.0 * scale);
        println!(
            "{name}: {scale:.1}% ({low:.1}-{high:.1}%) from {} probes in {minutes:.1} minutes",
            result.measured.points()
        );
        Ok(Self { minutes, result, interval: (low, high) })
    }
}

/// In points of vrate; negative for a gap.
fn overlap<'a>(sweeps: impl IntoIterator<Item = &'a Sweep>) -> f64 {
    let narrower =
        |(low, high): (f64, f64), sweep: &Sweep| (low.max(sweep.interval.0), high.min(sweep.interval.1));
    let (low, high) = sweeps.into_iter().fold((f64::MIN, f64::MAX), narrower);
    high - low
}

pub fn dense(bench: &mut Bench) -> Result<()> {
    Sweep::of("dense", &bench.isobench("dense", DENSE)?.0, false).map(drop)
}

/// Compares with the last result of [`dense`].
pub fn tune(bench: &mut Bench) -> Result<()> {
    let dense = file::load(&bench.dir.join("dense").join(RESULT)).context("run the part dense first")?;
    let (dense, mut sweeps) = (Sweep::of("dense", &dense, true)?, Vec::new());
    for name in RUNS {
        let (jobs, minutes) = bench.isobench(name, "tune --sweep --quick")?;
        let sweep = Sweep::of(name, &jobs, false)?;
        let verified = sweep.result.verifications.last().context("no verification")?;
        bench.at_most(&format!("{name}: minutes in all"), minutes, 15.0);
        bench.at_most(
            &format!("{name}: its sweep's time over the dense one's"),
            sweep.minutes / dense.minutes,
            0.333,
        );
        bench.at_most(&format!("{name}: interval width, points"), sweep.interval.1 - sweep.interval.0, 30.0);
        bench.at_least(
            &format!("{name}: overlap with the dense sweep, points"),
            overlap([&sweep, &dense]),
            0.0,
        );
        bench.within(
            &format!("{name}: weight ratio, at try {}", sweep.result.verifications.len()),
            verified.weights.ratio.on,
            1.8,
            2.2,
        );
        sweeps.push(sweep);
    }
    bench.at_least("tune: overlap of all three, points", overlap(&sweeps), 0.0);
    Ok(())
}

/// Takes the first result of [`tune`].
pub fn generous(bench: &mut Bench) -> Result<()> {
    let mut jobs = file::load(&bench.dir.join(RUNS[0]).join(RESULT)).context("run the part tune first")?;
    let tuned = jobs.last_mut().context("no jobs")?;
    let mut result: TuneResult = tuned.tuned().cloned().context("no tuning result")?;
    let solution = result.solved.solutions.get_mut(FASTEST).context("no solution")?;
    (solution.model, solution.scale_factor) =
        (solution.model.scaled(TOO_GENEROUS), solution.scale_factor * TOO_GENEROUS);
    *tuned.tuned_mut().context("no tuning result")? = result;
    let dir = bench.fresh_dir("generous")?;
    file::save(&dir.join(RESULT), &jobs)?;
    let status = Bench::run_in(&dir, "verify")?;
    let result: TuneResult = file::load(&dir.join(RESULT))?
        .last()
        .context("no jobs")?
        .tuned()
        .cloned()
        .context("no tuning result")?;
    let failures = result.verifications.last().context("no verification")?.failures();
    bench.at_least(&format!("generous: checks failed: {}", failures.join(", ")), failures.len() as f64, 1.0);
    bench.within("generous: exit code", status.code().unwrap_or(-1).into(), 1.0, 1.0);
    Ok(())
}
