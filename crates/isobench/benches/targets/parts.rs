//! The measurements, one function for each part.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use isobench_analysis::stats;
use isobench_model::job::Job;
use isobench_model::lab_disk::LabDisk;
use isobench_model::percentile::Percentile::P05;
use isobench_model::records::{HogResult, IocostParamsRecord, ProtectionRecord, ScenarioRecord};

use crate::Bench;

fn with_id<'a>(jobs: &'a [Job], id: &str) -> Result<&'a Job> {
    jobs.iter().find(|job| job.spec.id.as_deref() == Some(id)).with_context(|| format!("no job {id}"))
}

fn hog_result(job: &Job) -> Result<HogResult> {
    job.protection().context("no protection job")?.1.clone().combined_mem_hog.context("no mem-hog scenario")
}

fn contrast(bench: &mut Bench, name: &str, jobs: &[Job]) -> Result<()> {
    let (off, on) = (with_id(jobs, "iocost-off")?, with_id(jobs, "iocost-on")?);
    bench.at_most(&format!("{name}: mean isolation off, %"), 100.0 * hog_result(off)?.isol.mean(), 50.0);
    bench.at_least(&format!("{name}: mean isolation on, %"), 100.0 * hog_result(on)?.isol.mean(), 90.0);
    bench.at_most(
        &format!("{name}: seconds missed with iocost off, %"),
        100.0 * hog_result(off)?.nr_reports.missing_share(),
        1.0,
    );
    let kernel = off.system().cloned().unwrap_or_default().kernel_version;
    let mut worst = 0f64;
    for job in [off, on] {
        let samples =
            job.protection().context("no protection job")?.0.clone().extension.context("no samples")?.samples;
        let timed: u64 =
            samples.iter().map(|sample| sample.io_latency.0.count() + sample.io_latency.1.count()).sum();
        let done: u64 = samples.iter().map(|sample| sample.disk_ios.0 + sample.disk_ios.1).sum();
        ensure!(done > 0, "the disk did no IO");
        worst = worst.max(100.0 * timed.abs_diff(done) as f64 / done as f64);
    }
    bench.at_most(
        &format!("{name}: IO count error on {}, %", kernel.split(['+', '-']).next().unwrap_or_default()),
        worst,
        2.0,
    );
    Ok(())
}

pub fn demo(bench: &mut Bench) -> Result<()> {
    for (name, args) in
        [("demo-1", "demo"), ("demo-2", "demo"), ("demo-3", "demo"), ("demo-6.1", "demo --lab-kernel 6.1")]
    {
        let (jobs, minutes) = bench.isobench(name, args)?;
        bench.at_most(&format!("{name}: minutes"), minutes, 6.0);
        contrast(bench, name, &jobs)?;
        bench.at_least(
            &format!("{name}: MOF"),
            jobs[1].storage().context("no storage job")?.1.mem_offload_factor,
            1.05,
        );
    }
    Ok(())
}

pub fn published_example(bench: &mut Bench) -> Result<()> {
    let args = "run hashd-params:passive=io protection:id=iocost-off,passive=io iocost-params protection:id=iocost-on";
    let (jobs, minutes) = bench.isobench("example", args)?;
    println!("example: took {minutes:.1} minutes");
    contrast(bench, "example", &jobs)
}

/// A protection job's baseline, drawn out to two minutes, is the service with no hog.
pub fn quiet_service(bench: &mut Bench) -> Result<()> {
    std::fs::create_dir_all(&bench.dir)?;
    std::fs::write(
        bench.dir.join("quiet.json"),
        r#"{"protection": {"baseline_seconds": 120, "hog_seconds": 5}}"#,
    )?;
    let (jobs, _) = bench.isobench(
        "quiet",
        "--quick --profile-changes ../quiet.json run storage:apply protection:id=quiet:scenario=mem-hog",
    )?;
    let record: ProtectionRecord =
        with_id(&jobs, "quiet")?.protection().context("no protection job")?.0.clone();
    let (Some(ScenarioRecord::MemHog(hog)), Some(extension)) = (record.scenarios.first(), &record.extension)
    else {
        bail!("no baseline")
    };
    let baseline = extension.samples.iter().filter(|sample| hog.base_period.contains(sample.at));
    let isolation = stats::dist(baseline.map(|sample| (sample.rps() / hog.base_rps).min(1.0)), &[P05]);
    bench.at_least("quiet: isol-05 with no hog, %", 100.0 * isolation.get(P05).unwrap_or(0.0), 95.0);
    Ok(())
}

/// Nothing else runs in the lab, so any void step is a false alarm.
pub fn false_voids(bench: &mut Bench) -> Result<()> {
    for kernel in ["6.1", "6.12"] {
        let mut voids = 0;
        for disk in ["iops=600,bps=10M", "iops=3000,bps=125M"].repeat(5) {
            let (jobs, _) = bench.isobench(
                "voids",
                &format!("--quick --lab-kernel {kernel} --lab-disk {disk} run iocost-params"),
            )?;
            let warnings = jobs.iter().flat_map(Job::extension).flat_map(|extension| &extension.warnings);
            voids += warnings.filter(|warning| warning.text.contains("was void")).count();
        }
        bench.at_most(&format!("voids: in ten runs of iocost-params on {kernel}"), voids as f64, 0.0);
    }
    Ok(())
}

pub fn disks(bench: &mut Bench) -> Result<()> {
    let mut mofs = Vec::new();
    for limits in ["iops=300,bps=5M", "iops=1200,bps=20M"] {
        let (jobs, _) =
            bench.isobench(limits, &format!("--quick --lab-disk {limits} run iocost-params storage"))?;
        let (LabDisk { iops, bps, .. }, IocostParamsRecord { model, .. }) =
            (limits.parse()?, jobs[0].model_record().cloned().context("no model")?);
        let pairs = [
            (model.rbps, bps.0),
            (model.wbps, bps.0),
            (model.rrandiops, iops.into()),
            (model.wrandiops, iops.into()),
        ];
        let worst = pairs
            .map(|(found, limit)| 100.0 * found.abs_diff(limit) as f64 / limit as f64)
            .into_iter()
            .fold(0.0, f64::max);
        bench.at_most(&format!("{limits}: worst error of bps and random IOPS, %"), worst, 15.0);
        mofs.push(jobs[1].storage().context("no storage job")?.1.mem_offload_factor);
    }
    // Two of the search's steps.
    bench.at_least(&format!("disks: MOF {:.2} over MOF {:.2}", mofs[1], mofs[0]), mofs[1] / mofs[0], 1.1);
    Ok(())
}

/// On this machine's own disk, through a file of the comparison's own.
pub fn fio(bench: &mut Bench) -> Result<()> {
    std::fs::create_dir_all(&bench.dir)?;
    let comparison = Path::new(env!("CARGO_BIN_EXE_isobench")).with_file_name("examples/iogen_vs_fio");
    let output = Command::new(&comparison).arg(&bench.dir).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| comparison.display().to_string())?;
    let table = String::from_utf8_lossy(&output.stdout);
    println!("{table}");
    let ratios = table
        .lines()
        .filter(|line| line.starts_with("ratio"))
        .filter_map(|line| line.rsplit(' ').next()?.parse().ok());
    let [reads, writes] = ratios.collect::<Vec<f64>>()[..] else { bail!("the comparison with fio failed") };
    bench.at_least("fio: reads per CPU-second, ours over its best", reads, 1.0);
    bench.at_least("fio: writes per CPU-second, ours over its best", writes, 1.0);
    Ok(())
}
