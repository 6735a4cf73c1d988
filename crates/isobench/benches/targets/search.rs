//! `tune` on the lab's flash disks: their true cliffs, and what the search makes of them.

use anyhow::{Context, Result};
use isobench_analysis::trust::Judged;
use isobench_analysis::tune::Bracket;
use isobench_model::job::Job;
use isobench_model::lab_disk::Preset;
use isobench_model::search::Outcome;
use isobench_model::tune::TuneResult;
use isobench_resctl::file;

use crate::{Bench, RESULT};

const RUNS: u32 = 3;
/// The true cliff is sought at five scales around the recorded one, each this many times the last.
const STEP: f64 = 1.15;
const LONG_WINDOW: &str = r#"{"protection": {"tune_seconds": 60}}"#;

/// In percent, as in docs/figures.md.
fn true_cliff(preset: Preset) -> f64 {
    match preset {
        Preset::Flash => 54.0,
        Preset::FlashWeak => 36.0,
        Preset::FlashCached => 51.0,
        Preset::FlashSteady | Preset::FlashStalling => f64::NAN,
    }
}

fn tuned(jobs: &[Job]) -> Result<TuneResult> {
    jobs.last().context("no jobs")?.tuned().cloned().context("no tuning result")
}

/// Long trials at fixed scales, of which the search chooses none. The cliff lies as many steps up as
/// there are passes in a round.
pub fn cliff(bench: &mut Bench, preset: Preset) -> Result<()> {
    let (name, recorded) = (preset.name(), true_cliff(preset));
    let scales = [-2, -1, 0, 1, 2].map(|steps| (recorded * STEP.powi(steps)).round());
    let listed = scales.map(|scale| scale.to_string()).join(",");
    let dir = bench.fresh_dir(&format!("cliff-{name}"))?;
    std::fs::write(dir.join("long.json"), LONG_WINDOW)?;
    let rounds = vec![listed; RUNS as usize].join(",");
    Bench::run_in(
        &dir,
        &format!("--lab-disk {name} --profile-changes long.json tune --trial-scales {rounds}"),
    )?;

    let search = tuned(&file::load(&dir.join(RESULT))?)?.measured.search.context("no trials")?;
    let passes =
        scales.map(|scale| search.vrates(Outcome::Protected).filter(|vrate| *vrate == scale).count());
    println!("{name}: of {RUNS} trials at each of {scales:?}, {passes:?} passed");
    let steps = passes.iter().sum::<usize>() as f64 / f64::from(RUNS);
    let found = scales[0] * STEP.powf(steps - 0.5);
    bench.within(
        &format!("{name}: true cliff, %"),
        found,
        (recorded / STEP).round(),
        (recorded * STEP).round(),
    );
    Ok(())
}

pub fn with_cliff(bench: &mut Bench, preset: Preset, runs: u32) -> Result<()> {
    for run in 1..=runs {
        let name = format!("{}-{run}", preset.name());
        let (jobs, minutes) = bench.isobench(&name, &format!("--lab-disk {} tune --quick", preset.name()))?;
        let result = tuned(&jobs)?;
        let scale = 100.0 * result.recommended().context("no solution")?.scale_factor;
        let bracket = Bracket::of(result.measured.search.as_ref().context("no search")?);
        println!("{name}: the hog's cliff lies between {:?} and {:?}", bracket.pass(), bracket.failure());
        bench.within(
            &format!("{name}: {scale:.1}% for writes over the true cliff"),
            scale / true_cliff(preset),
            0.6,
            1.0,
        );
        bench.at_most(&format!("{name}: minutes"), minutes, 8.0);
        if run <= RUNS {
            let dir = bench.dir.join(&name);
            let code = Bench::run_in(&dir, "verify")?.code().unwrap_or(-1);
            bench.within(&format!("{name}: exit code of a fresh verify"), code.into(), 0.0, 0.0);
            let fresh =
                tuned(&file::load(&dir.join(RESULT))?)?.verifications.pop().context("no verification")?;
            let reads = fresh.peaks.iter().find(|peak| peak.name == "rbps").context("no peak of reads")?;
            bench.at_most(&format!("{name}: % of the read bandwidth given up"), 100.0 * reads.cost(), 30.0);
        }
    }
    Ok(())
}

pub fn capped(bench: &mut Bench) -> Result<()> {
    for run in 1..=RUNS {
        let name = format!("capped-{run}");
        let result = tuned(&bench.isobench(&name, "tune --quick")?.0)?;
        let verified = result.verification_of(result.recommended().context("no solution")?);
        for check in &verified.context("no verification")?.latency {
            bench.at_most(
                &format!("{name}: p99 beside {} over alone", check.neighbour),
                check.p99.on.0 / check.alone.0,
                3.0,
            );
        }
    }
    Ok(())
}

pub fn without_cliff(bench: &mut Bench) -> Result<()> {
    let (jobs, minutes) = bench.isobench("flash-steady", "--lab-disk flash-steady tune --quick")?;
    let scale = 100.0 * tuned(&jobs)?.recommended().context("no solution")?.scale_factor;
    bench.at_least(&format!("flash-steady: scale in %, after {minutes:.1} minutes"), scale, 95.0);
    Ok(())
}

pub fn without_protection(bench: &mut Bench) -> Result<()> {
    let dir = bench.fresh_dir("flash-stalling")?;
    Bench::run_in(&dir, "--lab-disk flash-stalling tune --quick")?;
    let result = tuned(&file::load(&dir.join(RESULT))?)?;
    let says_so = result
        .solved
        .unsolved
        .get(result.default_solution())
        .is_some_and(|why| why.why.starts_with("no scale protects"));
    bench.at_least("flash-stalling: says that no scale protects", u8::from(says_so).into(), 1.0);
    bench.at_most("flash-stalling: verifications", result.verifications.len() as f64, 0.0);
    Ok(())
}
