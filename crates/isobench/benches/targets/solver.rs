//! The robust solver on the public runs.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use isobench_analysis::stats::median;
use isobench_analysis::tune::{Rules, solve};
use isobench_model::spec::Kind;
use isobench_model::tune::TuneResult;
use serde_json::Value;

use crate::{Bench, public};

const ROUNDS: usize = 5;

/// The last line that a scoring script prints is JSON.
fn score(script: &Path, mode: &[&str]) -> Result<Value> {
    let output = Command::new(script)
        .args(mode)
        .arg(public::folder()?)
        .args(["--", env!("CARGO_BIN_EXE_isobench")])
        .output()
        .with_context(|| script.display().to_string())?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let scores =
        serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default())?;
    println!("solver: {scores}");
    Ok(scores)
}

fn figure(scores: &Value, key: &str) -> Result<f64> {
    scores[key].as_f64().with_context(|| format!("the scorer gave no {key}"))
}

pub fn solver(bench: &mut Bench) -> Result<()> {
    let mut slowest = 0f64;
    for jobs in public::runs()? {
        let tuned =
            jobs?.into_iter().find(|job| job.spec.kind == Kind::IocostTune).context("no tuning result")?;
        let mut millis = Vec::new();
        for _ in 0..ROUNDS {
            let (mut result, start): (TuneResult, _) =
                (tuned.tuned().cloned().context("no tuning result")?, Instant::now());
            result.solved = solve(&result.measured, &result.verifications, &Rules::default())?;
            millis.push(1e3 * start.elapsed().as_secs_f64());
        }
        slowest = slowest.max(median(millis));
    }
    bench.at_most("solver: the slowest public run, ms", slowest, 100.0);

    let Some(scorer) = std::env::var_os("ISOBENCH_SCORER") else {
        println!("solver: accuracy skipped; set ISOBENCH_SCORER to the score-solver script");
        return Ok(());
    };
    let scorer = Path::new(&scorer);
    let regret = score(&scorer.with_file_name("score-regret"), &[])?;
    bench.at_most(
        "solver: % of another run's footprint lost, p90",
        figure(&regret["other"], "footprint_p90")?,
        8.0,
    );
    bench.at_most(
        "solver: % of its bandwidth lost, median",
        figure(&regret["other"], "bandwidth_median")?,
        12.0,
    );
    bench.at_most(
        "solver: % of a run's own bandwidth lost, p90",
        figure(&regret["own"], "bandwidth_p90")?,
        20.0,
    );

    let (truth, stability) = (score(scorer, &["truth"])?, score(scorer, &["stability"])?);
    bench.at_most("solver: median error, %", figure(&truth, "median_error_pct")?, 9.0);
    bench.at_most("solver: p90 error, %", figure(&truth, "p90_error_pct")?, 27.0);
    bench.within("solver: interval coverage, %", figure(&truth, "covered_pct")?, 85.0, 96.0);
    bench.at_most("solver: median interval width, points", figure(&truth, "median_width_points")?, 25.0);
    bench.at_most("solver: moved by leaving a probe out, %", figure(&stability, "moved_pct")?, 5.0);
    bench.at_most("solver: unsafe runs", figure(&stability, "unsafe")?, 0.0);
    bench.at_least("solver: solved runs", figure(&stability, "solved")?, 20.0);
    Ok(())
}
