//! How fast results are read and merged, beside `gzip -t`, on resctl-bench's public runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use isobench_analysis::stats;
use isobench_model::spec::Kind;
use isobench_model::tune::TuneResult;
use isobench_resctl::file;

use crate::{Bench, public};

const ROUNDS: usize = 11;
pub const ISOBENCH: &str = env!("CARGO_BIN_EXE_isobench");

#[derive(Clone, Copy)]
pub struct Cost {
    pub millis: f64,
    pub peak_mib: f64,
}

pub fn files(bench: &mut Bench) -> Result<()> {
    let data = public::folder()?;
    let dir = bench.dir.join("files");
    fs::create_dir_all(&dir)?;
    let pro = runs_of(&data, "Samsung_SSD_980_PRO_1TB")?.swap_remove(0);
    let [summary, gzip] = side_by_side(&[pro.as_path()], &["-r".as_ref(), &pro, "summary".as_ref()])?;
    println!("files: summary {:.0} ms, gzip -t {:.0} ms", summary.millis, gzip.millis);
    bench.at_most("files: summary over gzip -t", summary.millis / gzip.millis, 3.0);
    bench.at_most("files: summary's peak memory, MiB", summary.peak_mib, 75.0);

    let merged = dir.join("merged.json");
    let merge = |name: &str, sources: &[PathBuf]| -> Result<[Cost; 2]> {
        let sources: Vec<&Path> = sources.iter().map(PathBuf::as_path).collect();
        let [ours, gzip] = side_by_side(
            &sources,
            &[&["-r".as_ref(), merged.as_path(), "merge".as_ref()], &sources[..]].concat(),
        )?;
        let pool = file::load(&merged)?[1]
            .tuned()
            .cloned()
            .context("no tuning result")?
            .measured
            .pool
            .unwrap_or_default();
        ensure!(pool.runs.len() == sources.len(), "only {} of {name} were merged", pool.runs.len());
        println!(
            "files: merge of {name} {:.0} ms, {:.0} MiB; gzip -t {:.0} ms",
            ours.millis, ours.peak_mib, gzip.millis
        );
        Ok([ours, gzip])
    };
    let [real, gzip] = merge("3 SHGP31 runs", &runs_of(&data, "SHGP31-1000GM-2")?)?;
    bench.at_most("files: merge of 3 real runs over gzip -t", real.millis / gzip.millis, 3.0);
    let made_up = (0..30).map(|number| vary(&pro, number, &dir)).collect::<Result<Vec<_>>>()?;
    let ([three, gzip], [thirty, _]) =
        (merge("3 varied copies", &made_up[..3])?, merge("30 varied copies", &made_up)?);
    bench.at_most("files: merge of 3 varied copies over gzip -t", three.millis / gzip.millis, 3.0);
    bench.at_most("files: merge of 30, seconds", thirty.millis / 1e3, 10.0);
    // Linear is 10.
    bench.at_most("files: time of 30 over that of 3", thirty.millis / three.millis, 15.0);
    bench.at_most("files: memory of 30 over that of 3", thirty.peak_mib / three.peak_mib, 10.0);
    Ok(())
}

fn runs_of(data: &Path, drive: &str) -> Result<Vec<PathBuf>> {
    let folder = data.join("2.2").join(drive);
    let entries = fs::read_dir(&folder).with_context(|| folder.display().to_string())?;
    let runs: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension() == Some("gz".as_ref()))
        .collect();
    ensure!(!runs.is_empty(), "{} holds no results", folder.display());
    Ok(runs)
}

/// No drive has 30 public runs. This copy has its own dither, model and noise, as another run would.
fn vary(original: &Path, number: u32, dir: &Path) -> Result<PathBuf> {
    let mut step = f64::from(number) * 1000.0;
    // From -1 to 1, by a sequence that fills that range evenly.
    let mut draw = || {
        step += 1.0;
        2.0 * (step * 0.618_033_988_75).fract() - 1.0
    };
    let mut jobs = file::load(original)?;
    let job = jobs.iter_mut().find(|job| job.spec.kind == Kind::IocostTune).context("no tuning job")?;
    let (mut result, shift): (TuneResult, _) =
        (job.tuned().cloned().context("no tuning result")?, 2.5 * draw());
    result.measured.base.model = result.measured.base.model.scaled(1.0 + 0.05 * draw());
    for point in result
        .solved
        .series
        .values_mut()
        .flat_map(|series| series.data.iter_mut().chain(&mut series.outliers))
    {
        (point.x, point.y) = (point.x + shift, point.y * (1.0 + 0.01 * draw()));
    }
    *job.tuned_mut().context("no tuning result")? = result;
    let path = dir.join(format!("run-{number}.json.gz"));
    file::save(&path, &jobs)?;
    Ok(path)
}

/// The medians of isobench and of `gzip -t`, run in turns.
fn side_by_side(files: &[&Path], args: &[&Path]) -> Result<[Cost; 2]> {
    let round = |_| Ok([cost(ISOBENCH, args)?, cost("gzip", &[&["-t".as_ref()], files].concat())?]);
    let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    Ok([0, 1].map(|side| Cost {
        millis: stats::median(rounds.iter().map(|round| round[side].millis)),
        peak_mib: stats::median(rounds.iter().map(|round| round[side].peak_mib)),
    }))
}

/// Through GNU time, since a child of this process would inherit its peak memory.
pub fn cost(program: &str, args: &[&Path]) -> Result<Cost> {
    let start = Instant::now();
    let output = Command::new("time").args(["-f", "%M", program]).args(args).stdout(Stdio::null()).output();
    let (output, millis) = (output.context("GNU time")?, start.elapsed().as_secs_f64() * 1e3);
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {log}");
    Ok(Cost { millis, peak_mib: log.lines().last().unwrap_or_default().parse::<f64>()? / 1024.0 })
}
