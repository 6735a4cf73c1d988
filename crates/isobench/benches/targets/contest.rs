//! `try` in the lab.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use isobench_analysis::contest::Table;
use isobench_model::contest::Entrant;
use isobench_results::Opened;
use isobench_store::read_text;

use crate::{Bench, RESULT};

/// Prints its output, and returns its table and the minutes taken.
fn contest(bench: &Bench, scenario: &str, run: u32) -> Result<(Table, f64)> {
    let (dir, start) = (bench.fresh_dir(&format!("try-{scenario}-{run}"))?, Instant::now());
    ensure!(
        Bench::run_in(&dir, &format!("try {scenario} --quick"))?.success(),
        "see {}",
        dir.join("log").display()
    );
    let (minutes, path) = (start.elapsed().as_secs_f64() / 60.0, dir.join(RESULT));
    println!("{}", read_text(&dir.join("output"))?);
    let Opened::Try(contest) = Opened::open(&path)? else {
        anyhow::bail!("{} is not from try", path.display())
    };
    Ok((Table::of(&contest), minutes))
}

pub fn backup(bench: &mut Bench) -> Result<()> {
    for run in 1..=3 {
        let (table, minutes) = contest(bench, "backup", run)?;
        let p99 = |entrant| table.get(entrant).map(|own| own.p99.value).context("a control was skipped");
        bench.at_most("try backup: minutes", minutes, 8.0);
        bench.at_least(
            "try backup: p99 with no control over alone",
            p99(Entrant::None)? / p99(Entrant::Alone)?,
            3.0,
        );
        bench.at_most(
            "try backup: p99 with iocost over no control",
            p99(Entrant::Iocost)? / p99(Entrant::None)?,
            0.5,
        );
    }
    Ok(())
}

pub fn without_io(bench: &mut Bench) -> Result<()> {
    for run in 1..=5 {
        let (table, _) = contest(bench, "cpu", run)?;
        let praised = table.controls().filter(|(_, own)| table.is_better_than_none(own)).count();
        bench.at_most("try cpu: controls that are called better than none", praised as f64, 0.0);
    }
    Ok(())
}

pub fn others(bench: &mut Bench) -> Result<()> {
    ["fsync", "writeback", "leak"].into_iter().try_for_each(|scenario| contest(bench, scenario, 1).map(drop))
}
