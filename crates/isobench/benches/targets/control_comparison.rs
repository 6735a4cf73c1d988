//! `try` in the lab.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use isobench_analysis::control_comparison::Table;
use isobench_model::control_comparison::Configuration;
use isobench_results::Opened;
use isobench_store::read_text;

use crate::{Bench, RESULT};

/// Prints its output, and returns its table and the minutes taken.
fn comparison(bench: &Bench, scenario: &str, run: u32) -> Result<(Table, f64)> {
    let (dir, start) = (bench.fresh_dir(&format!("try-{scenario}-{run}"))?, Instant::now());
    ensure!(
        Bench::run_in(&dir, &format!("try {scenario} --quick"))?.success(),
        "see {}",
        dir.join("log").display()
    );
    let (minutes, path) = (start.elapsed().as_secs_f64() / 60.0, dir.join(RESULT));
    println!("{}", read_text(&dir.join("output"))?);
    let Opened::Try(comparison) = Opened::open(&path)? else {
        anyhow::bail!("{} is not from try", path.display())
    };
    Ok((Table::of(&comparison), minutes))
}

pub fn backup(bench: &mut Bench) -> Result<()> {
    for run in 1..=3 {
        let (table, minutes) = comparison(bench, "backup", run)?;
        let p99 = |configuration| {
            table.get(configuration).map(|own| own.p99.value).context("a control was skipped")
        };
        bench.at_most("try backup: minutes", minutes, 8.0);
        bench.at_least(
            "try backup: p99 with no control over alone",
            p99(Configuration::None)? / p99(Configuration::Alone)?,
            3.0,
        );
        bench.at_most(
            "try backup: p99 with iocost over no control",
            p99(Configuration::Iocost)? / p99(Configuration::None)?,
            0.5,
        );
    }
    Ok(())
}

pub fn without_io(bench: &mut Bench) -> Result<()> {
    for run in 1..=5 {
        let (table, _) = comparison(bench, "cpu", run)?;
        let praised = table.controls().filter(|(_, own)| table.is_better_than_none(own)).count();
        bench.at_most("try cpu: controls that are called better than none", praised as f64, 0.0);
    }
    Ok(())
}

pub fn others(bench: &mut Bench) -> Result<()> {
    ["fsync", "writeback", "leak"]
        .into_iter()
        .try_for_each(|scenario| comparison(bench, scenario, 1).map(drop))
}
