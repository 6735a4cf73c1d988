//! What `why` and the recorder cost on this machine, and how soon `why` answers in a guest that thrashes.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use isobench_telemetry::counters::keyed;
use isobench_telemetry::pseudo_file;

use crate::Bench;
use crate::files::ISOBENCH;
use crate::guest::{Disks, Guest};

/// The percentage of one core that a process has used by the end of `time`, and its peak memory in MiB. It is then ended.
pub fn cost_after(time: Duration, mut child: Child) -> Result<(f64, f64)> {
    thread::sleep(time);
    let read = |name| pseudo_file::read(format!("/proc/{}/{name}", child.id()));
    let (stat, status) = (read("stat")?, read("status")?);
    child.kill().and_then(|()| child.wait())?;
    let ticks: f64 = stat.split(' ').skip(13).take(2).filter_map(|field| field.parse::<f64>().ok()).sum();
    let used = ticks / rustix::param::clock_ticks_per_second() as f64;
    Ok((100.0 * used / time.as_secs_f64(), keyed(&status, "VmHWM").context("no peak")? as f64 / 1024.0))
}

pub fn start(args: &[&str]) -> Result<Child> {
    Ok(Command::new(ISOBENCH).args(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?)
}

/// The word that makes this program a process of sleeping threads.
pub const SLEEPERS: &str = "--sleepers";
/// Each thread takes four mappings, of which a process may have 65,530.
const PER_PROCESS: u32 = 5000;

/// Starts the threads, says so, and ends with its input.
pub fn sleepers(count: &str, pause: &str) -> Result<()> {
    let pause = Duration::from_millis(pause.parse()?);
    for _ in 0..count.parse()? {
        thread::Builder::new().stack_size(64 << 10).spawn(move || {
            loop {
                thread::sleep(pause)
            }
        })?;
    }
    println!();
    Ok(std::io::stdin().read_to_end(&mut Vec::new()).map(drop)?)
}

pub fn cost(bench: &mut Bench) -> Result<()> {
    let history = bench.fresh_dir("why")?.join("episodes");
    let server = start(&["metrics", "--listen", "0", "--history", &history.to_string_lossy()])?;
    let (percent, mib) = cost_after(Duration::from_secs(120), server)?;
    bench.at_most("why: the idle recorder, % of a core", percent, 0.5);
    bench.at_most("why: the idle recorder, MiB", mib, 16.0);

    // Each thread wakes between two scans, so that all of them are watched.
    for (count, pause) in [(200u32, 100), (20_000, 900)] {
        let start_sleepers = |_| {
            let mut command = Command::new(std::env::current_exe()?);
            let mut child = command
                .args([SLEEPERS, &count.min(PER_PROCESS).to_string(), &pause.to_string()])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            child.stdout.take().context("no output")?.read_exact(&mut [0])?;
            Ok(child)
        };
        let sleepers = (0..count.div_ceil(PER_PROCESS)).map(start_sleepers).collect::<Result<Vec<_>>>()?;
        let (percent, mib) = cost_after(Duration::from_secs(10), start(&["why", "--seconds", "11"])?)?;
        sleepers.into_iter().try_for_each(|mut child| child.wait().map(drop))?;
        println!("why: watching {count} threads takes {percent:.1}% of a core and {mib:.1} MiB");
        bench.at_most(
            &format!("why: watching {count} threads, % of a core"),
            percent,
            if count == 200 { 5.0 } else { 30.0 },
        );
    }
    Ok(())
}

/// The program, the swap and the leak share one slow disk, and the program is not in the cache.
pub fn thrashing(bench: &mut Bench) -> Result<()> {
    let mut guest = Guest::boot(Disks::SlowRoot, 2, &[]);
    guest.sh(
        "fallocate -l 2G /swap; chmod 600 /swap; mkswap /swap; swapon /swap
        systemd-run --unit=leak perl -e 'while (1) { push @kept, 1 x 2**20 }'
        systemd-run --unit=db perl -e '$table = 1 x 2**26; while (1) { substr($table, rand 2**26, 1) = 2; select undef, undef, undef, 0.01 }'
        sleep 30",
    );
    for _ in 0..3 {
        let said = guest.sh("start=$EPOCHREALTIME; isobench why; echo $start $EPOCHREALTIME; sleep 20");
        println!("{said}");
        let times: Vec<f64> =
            said.lines().last().unwrap_or_default().split(' ').map(str::parse).collect::<Result<_, _>>()?;
        bench.at_most("why: emulated, seconds to answer while thrashing", times[1] - times[0], 15.0);
    }
    Ok(())
}
