//! Measures the figures in docs/figures.md against their targets. Arguments choose the parts.

mod control_comparison;
mod db;
mod files;
mod governor;
#[path = "../../tests/host/guest.rs"]
#[allow(dead_code, clippy::unwrap_used, reason = "it is the tests' code")]
mod guest;
#[path = "../../tests/host/image.rs"]
#[allow(dead_code, clippy::unwrap_used, reason = "it is the tests' code")]
mod image;
mod live_trial;
mod micro;
mod parts;
mod public;
mod real_services;
mod reports;
mod search;
#[path = "../../tests/host/services/mod.rs"]
#[allow(clippy::unwrap_used, reason = "it is the tests' code")]
mod services;
mod simulated;
mod solver;
mod status;
mod sweeps;
mod tour;
mod why;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Instant;

use anyhow::{Result, ensure};
use isobench_model::job::Job;
use isobench_model::lab_disk::Preset;
use isobench_resctl::file;

use crate::real_services::cell;

type Part = fn(&mut Bench) -> Result<()>;

const PARTS: &[(&str, Part)] = &[
    ("files", files::files),
    ("reports", reports::reports),
    ("db", db::db),
    ("status", status::status),
    ("why-cost", why::cost),
    ("why-thrashing", why::thrashing),
    ("fleet", simulated::fleet),
    ("solver", solver::solver),
    ("simulated", simulated::simulated),
    ("tour", tour::tour),
    ("demo", parts::demo),
    ("example", parts::published_example),
    ("quiet", parts::quiet_service),
    ("disks", parts::disks),
    ("voids", parts::false_voids),
    ("try-backup", control_comparison::backup),
    ("try-cpu", control_comparison::without_io),
    ("try-live", live_trial::against_sysbench),
    ("try-others", control_comparison::others),
    ("governor-cost", governor::cost),
    ("containers-cost", governor::following_cost),
    ("governor-onset", governor::onset),
    ("governor-disk", governor::changing_disk),
    ("governor-hour", governor::hour),
    ("services-mariadb", |bench| cell(bench, ["mariadb", "tar", "ext4", "bare"], None)),
    ("services-xfs", |bench| cell(bench, ["mariadb", "tar", "xfs", "bare"], None)),
    ("services-restic", |bench| cell(bench, ["postgresql", "restic", "ext4", "lvm"], None)),
    ("services-reader", |bench| cell(bench, ["postgresql", "reader", "xfs", "bare"], None)),
    ("services-flash", |bench| cell(bench, ["redis", "tar", "ext4", "bare"], Some(Preset::Flash))),
    ("services-leak", |bench| cell(bench, ["mariadb", "leak", "ext4", "bare"], None)),
    ("services-lvm", |bench| cell(bench, ["postgresql", "leak", "xfs", "lvm"], None)),
    ("services-luks", |bench| cell(bench, ["redis", "leak", "ext4", "luks"], None)),
    ("services-docker", |bench| cell(bench, ["postgresql", "tar", "ext4", "docker"], None)),
    ("services-pods", |bench| cell(bench, ["postgresql", "tar", "ext4", "pods"], None)),
    ("services-nice", |bench| cell(bench, ["mariadb", "tar", "ext4", "nice"], None)),
    ("cliff-flash", |bench| search::cliff(bench, Preset::Flash)),
    ("cliff-weak", |bench| search::cliff(bench, Preset::FlashWeak)),
    ("cliff-cached", |bench| search::cliff(bench, Preset::FlashCached)),
    ("search-flash", |bench| search::with_cliff(bench, Preset::Flash, 3)),
    ("search-weak", |bench| search::with_cliff(bench, Preset::FlashWeak, 5)),
    ("search-cached", |bench| search::with_cliff(bench, Preset::FlashCached, 3)),
    ("search-capped", search::capped),
    ("search-steady", search::without_cliff),
    ("search-stalling", search::without_protection),
    ("dense", sweeps::dense),
    ("tune", sweeps::tune),
    ("generous", sweeps::generous),
    ("fio", parts::fio),
    ("micro-suite", micro::suite::five_runs),
    ("micro-namespaces", micro::suite::across_namespaces),
    ("micro-perf", micro::rivals::perf),
    ("micro-sockperf", micro::rivals::sockperf),
    ("micro-fio", micro::rivals::fio),
    ("micro-writes", micro::rivals::fio_writes),
    ("micro-likwid", micro::rivals::likwid),
    ("micro-iperf3", micro::rivals::iperf3),
];

const RESULT: &str = "result.json.gz";

pub struct Bench {
    dir: PathBuf,
    missed: u32,
}

impl Bench {
    fn fresh_dir(&self, name: &str) -> Result<PathBuf> {
        let dir = self.dir.join(name);
        let _ = std::fs::remove_dir_all(&dir);
        std::fs::create_dir_all(&dir)?;
        Ok(dir)
    }

    /// In the lab, without KVM.
    fn run_in(dir: &Path, args: &str) -> Result<ExitStatus> {
        Ok(Command::new(env!("CARGO_BIN_EXE_isobench"))
            .args("--lab --lab-accel tcg -d . -v -r".split(' ').chain([RESULT]).chain(args.split(' ')))
            .current_dir(dir)
            .stdout(std::fs::File::create(dir.join("output"))?)
            .stderr(std::fs::File::create(dir.join("log"))?)
            .status()?)
    }

    /// Returns the jobs and the minutes taken.
    fn isobench(&self, name: &str, args: &str) -> Result<(Vec<Job>, f64)> {
        let (dir, start) = (self.fresh_dir(name)?, Instant::now());
        ensure!(
            Self::run_in(&dir, args)?.success(),
            "isobench {args} failed; see {}",
            dir.join("log").display()
        );
        let minutes = start.elapsed().as_secs_f64() / 60.0;
        Ok((file::load(&dir.join(RESULT))?, minutes))
    }

    fn at_most(&mut self, what: &str, value: f64, limit: f64) {
        self.report(what, value, &format!("at most {limit}"), value <= limit);
    }

    fn at_least(&mut self, what: &str, value: f64, limit: f64) {
        self.report(what, value, &format!("at least {limit}"), value >= limit);
    }

    fn within(&mut self, what: &str, value: f64, low: f64, high: f64) {
        self.report(what, value, &format!("{low} to {high}"), (low..=high).contains(&value));
    }

    fn report(&mut self, what: &str, value: f64, target: &str, met: bool) {
        self.missed += u32::from(!met);
        println!("{what:<58} {value:>8.2}  {target:<14} {}", if met { "met" } else { "MISSED" });
    }
}

/// `micro` stands for each `micro-...`.
fn selects(choice: &str, part: &str) -> bool {
    part == choice || part.split_once('-').is_some_and(|(group, _)| group == choice)
}

fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [word, count, pause] = &chosen[..]
        && word == why::SLEEPERS
    {
        return ExitCode::from(u8::from(why::sleepers(count, pause).is_err()));
    }
    let names: Vec<&str> = PARTS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = chosen.iter().find(|choice| !names.iter().any(|name| selects(choice, name))) {
        eprintln!("unknown part {unknown:?}: use {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut bench = Bench { dir: PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("targets"), missed: 0 };
    println!(
        "tour, demo, example, quiet, disks, voids, try, governor, services, cliff, search, dense, tune and generous are lab figures, from an emulated disk and CPU. Logs and results: {}",
        bench.dir.display()
    );
    for (name, part) in PARTS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|choice| selects(choice, name)))
    {
        if let Err(error) = part(&mut bench) {
            println!("{name}: {error:#}");
            bench.missed += 1;
        }
    }
    ExitCode::from(u8::from(bench.missed > 0))
}
