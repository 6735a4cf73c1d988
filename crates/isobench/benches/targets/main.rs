//! Measures the figures in docs/figures.md against their targets. Arguments choose the parts.

mod files;
mod parts;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Result, ensure};
use isobench_results::file;
use isobench_results::job::Job;

type Part = fn(&mut Bench) -> Result<()>;

const PARTS: [(&str, Part); 7] = [
    ("files", files::files),
    ("demo", parts::demo),
    ("example", parts::published_example),
    ("quiet", parts::quiet_service),
    ("disks", parts::disks),
    ("tune", parts::tune),
    ("fio", parts::fio),
];

pub struct Bench {
    dir: PathBuf,
    missed: u32,
}

impl Bench {
    /// Runs isobench in the lab without KVM. Returns the jobs and the minutes taken.
    fn isobench(&self, name: &str, args: &str) -> Result<(Vec<Job>, f64)> {
        let dir = self.dir.join(name);
        let _ = std::fs::remove_dir_all(&dir);
        std::fs::create_dir_all(&dir)?;
        let start = Instant::now();
        let status = Command::new(env!("CARGO_BIN_EXE_isobench"))
            .args("--lab --lab-accel tcg -d . -r result.json.gz -v".split(' ').chain(args.split(' ')))
            .current_dir(&dir)
            .stdout(std::fs::File::create(dir.join("output"))?)
            .stderr(std::fs::File::create(dir.join("log"))?)
            .status()?;
        ensure!(status.success(), "isobench {args} failed; see {}", dir.join("log").display());
        let minutes = start.elapsed().as_secs_f64() / 60.0;
        Ok((file::load(&dir.join("result.json.gz"))?, minutes))
    }

    fn at_most(&mut self, what: &str, value: f64, limit: f64) {
        self.report(what, value, &format!("at most {limit}"), value <= limit);
    }

    fn at_least(&mut self, what: &str, value: f64, limit: f64) {
        self.report(what, value, &format!("at least {limit}"), value >= limit);
    }

    fn report(&mut self, what: &str, value: f64, target: &str, met: bool) {
        self.missed += u32::from(!met);
        println!("{what:<58} {value:>8.2}  {target:<14} {}", if met { "met" } else { "MISSED" });
    }
}

fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("unknown part {unknown:?}: use {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut bench = Bench { dir: PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("targets"), missed: 0 };
    println!(
        "All but files and fio are lab figures, from an emulated disk and CPU. Logs and results: {}",
        bench.dir.display()
    );
    for (name, part) in
        PARTS.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
    {
        if let Err(error) = part(&mut bench) {
            println!("{name}: {error:#}");
            bench.missed += 1;
        }
    }
    ExitCode::from(u8::from(bench.missed > 0))
}
