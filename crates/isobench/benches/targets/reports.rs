//! How fast reports are drawn, and how often `compare` is right.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use isobench_analysis::compare::{Comparison, Gate, Run, Verdict};
use isobench_analysis::stats::{mean, median};
use isobench_jobs::{Approach, Request};
use isobench_resctl::file;
use isobench_sim::{Drive, Simulation, WarmStart};

use crate::{Bench, public};

const ROUNDS: usize = 3;
/// Of a simulated drive's speed.
const SHARES_LEFT: [f64; 3] = [1.0, 0.9, 0.85];

pub fn reports(bench: &mut Bench) -> Result<()> {
    let (dir, files) = (bench.fresh_dir("reports")?, public::files()?);
    for format in ["html", "pdf"] {
        let output = dir.join("report").with_extension(format);
        let times = files.iter().map(|file| seconds_to_draw(file, &output)).collect::<Result<Vec<_>>>()?;
        println!("reports: {format} of {} files, median {:.2} s", times.len(), median(times.iter().copied()));
        bench.at_most(
            &format!("reports: the slowest {format}, s"),
            times.into_iter().fold(0.0, f64::max),
            1.0,
        );
    }
    real_repeats()?;
    simulated_losses(bench)
}

fn seconds_to_draw(result: &Path, output: &Path) -> Result<f64> {
    let round = |_| {
        let (mut command, start) = (Command::new(env!("CARGO_BIN_EXE_isobench")), Instant::now());
        command
            .arg("-r")
            .arg(result)
            .args(["report", "-o"])
            .arg(output)
            .env("PATH", "")
            .stdout(Stdio::null());
        ensure!(command.status()?.success(), "no report of {}", result.display());
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(median((0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?))
}

/// Each pair of runs of one model, both ways round.
fn real_repeats() -> Result<()> {
    let paths = public::run_files()?;
    for drive in paths.chunk_by(|one, other| one.parent() == other.parent()).filter(|runs| runs.len() > 1) {
        let mut alarms = Vec::new();
        for (one, other) in drive.iter().flat_map(|one| drive.iter().map(move |other| (one, other))) {
            if one != other {
                let runs = [Run::of(&file::load(one)?), Run::of(&file::load(other)?)];
                alarms.push(fails_the_gate(&runs));
            }
        }
        let name = drive[0].parent().and_then(Path::file_name).unwrap_or_default().display();
        let count = alarms.iter().filter(|alarm| **alarm).count();
        println!("reports: {name}: {count} of {} pairs of real runs fail the gate", alarms.len());
    }
    Ok(())
}

fn fails_the_gate(runs: &[Run]) -> bool {
    Comparison::of_runs(runs, &Gate::default()).verdict() != Verdict::Pass
}

fn simulated_losses(bench: &mut Bench) -> Result<()> {
    let tune = |drive: &Drive, seed| {
        let mut simulation = Simulation::new(drive, WarmStart::USUAL, seed);
        let order = Request::Tune {
            budget: None,
            solve: isobench_analysis::tune::solve,
            approach: Approach::Search,
            measures_model: true,
        };
        simulation
            .run(&order, isobench_analysis::tune::solve)
            .map_err(|error| anyhow!("{}: {error}", drive.name))?;
        anyhow::Ok(Run::of(&simulation.jobs))
    };
    let drives = public::drives()?;
    for share in SHARES_LEFT {
        let mut alarms = Vec::new();
        for (drive, seed) in drives.iter().flat_map(|drive| [301, 303, 305, 307].map(|seed| (drive, seed))) {
            let slower = Drive { model: drive.model.scaled(share), ..drive.clone() };
            alarms.push(f64::from(fails_the_gate(&[tune(drive, seed)?, tune(&slower, seed + 1)?])));
        }
        let (count, found) = (alarms.len(), 100.0 * mean(&alarms));
        println!("reports: simulated, at {share} of the speed: {found:.0}% of {count} pairs fail the gate");
        match share {
            1.0 => bench.at_most("reports: false alarms, percent", found, 5.0),
            0.85 => bench.at_least("reports: drives 15% slower that are caught, percent", found, 80.0),
            _ => {}
        }
    }
    Ok(())
}
