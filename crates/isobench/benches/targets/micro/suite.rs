//! The targets that need no other tool.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use isobench_analysis::compare::{Difference, Gate};
use isobench_analysis::stats::median;
use isobench_micro::render::show;
use isobench_micro::result::{Bench, MicroResult, Unit};
use isobench_model::extension::WarningKind;

use super::{ISOBENCH, figure, micro, namespaces};
use crate::Bench as Score;

const RUNS: usize = 5;

pub fn five_runs(score: &mut Score) -> Result<()> {
    let (dir, mut runs, mut slowest) = (score.fresh_dir("micro")?, Vec::new(), 0.0f64);
    for number in 0..RUNS {
        let start = Instant::now();
        runs.push(micro(&[])?);
        slowest = slowest.max(start.elapsed().as_secs_f64());
        isobench_micro::file::save(&dir.join(format!("{number}.json")), &runs[number])?;
    }
    for run in &runs {
        let shared = 100.0 * run.conditions.shared_core.unwrap_or_default();
        let unsteady = run.warnings.iter().filter(|warning| warning.kind == WarningKind::Unsteady);
        let doubts: String = unsteady.map(|warning| format!("; {}", warning.text)).collect();
        println!(
            "a run of {:.1} s, with the core shared in {shared:.0}% of its samples{doubts}",
            run.duration.0
        );
    }
    score.at_most("the default suite, slowest of five, s", slowest, 30.0);
    steadiness(score, &runs)?;
    cache_sizes(score, &runs)?;
    let mut worst = 0.0f64;
    for run in &runs {
        let faults =
            figure(run, Bench::PageFault, "major")?.evidence.as_ref().context("no faults were counted")?;
        worst = worst.max(100.0 * (faults.ratio() - 1.0).abs());
    }
    score.at_most("major faults against pages touched, % off", worst, 2.0);
    false_alarms(&runs);
    Ok(())
}

/// Every time from `timer` to `context-switch`, and each cache's latency.
fn steadiness(score: &mut Score, runs: &[MicroResult]) -> Result<()> {
    let is_judged = |(bench, metric): &(Bench, &str)| match bench {
        Bench::MemoryLatency => metric.starts_with('l') && metric.ends_with("latency"),
        _ => *bench <= Bench::ContextSwitch,
    };
    println!("How far the furthest of five runs is from their median, %:");
    for (bench, metric) in runs[0].results.iter().map(|entry| entry.key()).filter(is_judged) {
        let medians: Vec<f64> =
            runs.iter().filter_map(|run| Some(run.figure(bench, metric)?.estimate.median)).collect();
        let (middle, furthest) = middle_and_furthest(&medians);
        match medians.len() {
            RUNS => score.at_most(
                &format!("{bench} {metric}, {}", show(Unit::Nanoseconds, middle)),
                furthest,
                5.0,
            ),
            count => {
                score.at_least(&format!("{bench} {metric}, runs that have it"), count as f64, RUNS as f64)
            }
        }
        let figures = runs.iter().filter_map(|run| run.figure(bench, metric));
        let unmarked: Vec<f64> =
            figures.filter(|own| !own.shared_core).map(|own| own.estimate.median).collect();
        if (2..RUNS).contains(&unmarked.len()) {
            let (count, furthest) = (unmarked.len(), middle_and_furthest(&unmarked).1);
            println!("    {furthest:.2} among the {count} that are not marked as from a shared core");
        }
    }
    Ok(())
}

/// The median, and how many percent the furthest is from it.
fn middle_and_furthest(values: &[f64]) -> (f64, f64) {
    let middle = median(values.iter().copied());
    (middle, values.iter().map(|value| 100.0 * (value / middle - 1.0).abs()).fold(0.0, f64::max))
}

fn cache_sizes(score: &mut Score, runs: &[MicroResult]) -> Result<()> {
    for metric in ["l1-size", "l2-size"] {
        let (mut found, mut worst) = (Vec::new(), 0);
        for run in runs {
            let size = figure(run, Bench::MemoryLatency, metric)?;
            let (ours, kernels) =
                (size.estimate.median, size.nominal.context("the kernel lists no such cache")?);
            let steps = &run.curve(Bench::MemoryLatency, "load").context("there is no curve")?.points;
            let between = ours.min(kernels)..ours.max(kernels);
            worst = worst.max(steps.iter().filter(|step| between.contains(&step.size.as_f64())).count());
            found.push(format!("{}K", ours / 1024.0));
        }
        score.at_most(&format!("{metric} {}, steps off", found.join(" ")), worst as f64, 1.0);
    }
    Ok(())
}

/// Nothing changed between the runs, so whatever `compare` marks is noise that it missed.
fn false_alarms(runs: &[MicroResult]) {
    let mut findings = Vec::new();
    for baseline in 0..runs.len() {
        let rows = isobench_micro::compare(&runs[baseline..], &Gate::default()).rows;
        findings.extend(rows.iter().flat_map(|row| &row.entries).flatten().filter_map(|entry| entry.finding));
    }
    let marked = findings.iter().filter(|finding| **finding != Difference::WithinNoise).count();
    println!("compare marks {marked} of {} figures in all pairs of those runs", findings.len());
}

pub fn across_namespaces(score: &mut Score) -> Result<()> {
    ensure!(namespaces::are_allowed(), "it needs iproute2, and leave to make user namespaces");
    let output = namespaces::measure_across(ISOBENCH, &["--json"])?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let entries = serde_json::from_slice::<MicroResult>(&output.stdout)?.results;
    for entry in &entries {
        let measured = entry.figure().map(|figure| show(figure.unit, figure.estimate.median));
        println!("{} {}: {}", entry.bench, entry.metric, measured.as_deref().unwrap_or("skipped"));
    }
    let skipped = entries.iter().filter(|entry| entry.figure().is_none()).count();
    score.at_most("skipped between two network namespaces", skipped as f64, 0.0);
    Ok(())
}
