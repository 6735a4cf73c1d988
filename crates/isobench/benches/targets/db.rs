//! How fast the public results become a database's hwdb, index and site.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use isobench_analysis::stats::median;

use crate::{Bench, public};

const ROUNDS: usize = 5;

pub fn db(bench: &mut Bench) -> Result<()> {
    let round = |_| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_isobench"));
        command.args(["db", "build"]).arg(public::folder()?).arg("-o").arg(bench.fresh_dir("db")?);
        let start = Instant::now();
        let output = command.stdout(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(start.elapsed().as_secs_f64())
    };
    let times = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    println!("db: {} files, in {times:.2?} s", public::files()?.len());
    bench.at_most("db: db build of the public results, median s", median(times), 5.0);
    Ok(())
}
