//! How soon the tour starts, and answers a key.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use isobench_analysis::stats::median;

use crate::Bench;

const DEADLINE: Duration = Duration::from_secs(300);

/// A server of its own, in that folder.
struct Tmux<'a>(&'a Path);

impl Tmux<'_> {
    fn run(&self, args: &[&str]) -> Result<String> {
        let output = Command::new("tmux")
            .args(["-u", "-f", "/dev/null", "-S", "socket"])
            .args(args)
            .current_dir(self.0)
            .output()?;
        ensure!(output.status.success(), "tmux {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// The seconds since `start` at which the screen shows `text`.
    fn await_text(&self, start: Instant, text: &str, pause: Duration) -> Result<f64> {
        while !self.run(&["capture-pane", "-p"])?.contains(text) {
            ensure!(start.elapsed() < DEADLINE, "the tour never showed {text:?}");
            std::thread::sleep(pause);
        }
        Ok(start.elapsed().as_secs_f64())
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.run(&["kill-server"]);
    }
}

pub fn tour(bench: &mut Bench) -> Result<()> {
    let dir = bench.fresh_dir("tour")?;
    let (tmux, start, slowly) = (Tmux(&dir), Instant::now(), Duration::from_millis(200));
    let program = env!("CARGO_BIN_EXE_isobench");
    tmux.run(&["new-session", "-d", "-x", "80", "-y", "24", program, "tour", "--lab", "--lab-accel", "tcg"])?;
    bench.at_most("tour: seconds to the first scene", tmux.await_text(start, "\nneighbours", slowly)?, 60.0);

    // The busiest scene.
    tmux.run(&["send-keys", "8"])?;
    tmux.await_text(Instant::now(), "Written to the kernel", slowly)?;
    let (mut shown, mut written) = (Vec::new(), Vec::new());
    for position in ["off", "ON"].repeat(5) {
        std::thread::sleep(Duration::from_secs(2));
        let start = Instant::now();
        tmux.run(&["send-keys", "p"])?;
        shown.push(1e3 * tmux.await_text(start, &format!("protection: {position}"), Duration::ZERO)?);
        written.push(1e3 * tmux.await_text(start, "Written to the kernel", Duration::from_millis(10))?);
    }
    let slowest = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
    bench.at_most("tour: ms until a key shows, slowest of ten", slowest(&shown), 200.0);
    println!(
        "    the kernel has it after a median of {:.0} ms, and at most {:.0}",
        median(written.clone()),
        slowest(&written)
    );
    Ok(())
}
