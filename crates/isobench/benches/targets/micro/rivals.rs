//! Our figures beside other tools', on the same CPUs. The two take turns, and medians are compared.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use isobench_analysis::stats::median;
use isobench_micro::render::show;
use isobench_micro::result::{Bench, Conditions, Unit};
use rustix::fs::{Advice, fadvise};
use serde_json::Value;

use super::background::Background;
use super::{FOLDER, command, figure, micro, output_of};
use crate::Bench as Score;

const TURNS: usize = 7;
/// A rate that two CPUs make together can double from turn to turn, as a host moves them about.
const BANDWIDTH_TURNS: usize = 21;
/// The working set that `memory-bandwidth` takes at least, in likwid's decimal units.
const LIKWID_MEGABYTES: u64 = 268;

#[derive(Clone, Copy)]
enum Target {
    Agrees,
    Matches,
}

/// One of our metrics, and how to get the other tool's figure in the same unit. Where it gives several
/// for several settings, the setting with the highest median counts.
type Pairing<'a> = (&'a str, &'a dyn Fn(&Conditions) -> Result<Vec<f64>>);

fn compare(score: &mut Score, bench: Bench, target: Target, pairings: &[Pairing]) -> Result<()> {
    let mut turns = vec![(Unit::Nanoseconds, Vec::new(), Vec::new()); pairings.len()];
    let is_bandwidth = matches!(bench, Bench::TcpBandwidth | Bench::MemoryBandwidth);
    for _ in 0..if is_bandwidth { BANDWIDTH_TURNS } else { TURNS } {
        let result = micro(&[bench])?;
        for ((metric, rival), (unit, ours, theirs)) in pairings.iter().zip(&mut turns) {
            let figure = figure(&result, bench, metric)?;
            *unit = figure.unit;
            ours.push(figure.estimate.median);
            theirs.push(rival(&result.conditions)?);
        }
    }
    for ((metric, _), (unit, ours, theirs)) in pairings.iter().zip(turns) {
        let by_setting =
            (0..theirs[0].len()).map(|setting| theirs.iter().map(|turn| turn[setting]).collect());
        let middle = |turns: &Vec<f64>| median(turns.iter().copied());
        let theirs =
            by_setting.max_by(|one, other| middle(one).total_cmp(&middle(other))).unwrap_or_default();
        let ratios: Vec<String> =
            ours.iter().zip(&theirs).map(|(ours, theirs)| format!("{:.0}%", 100.0 * ours / theirs)).collect();
        let (what, percent) = (format!("{bench} {metric}, %"), 100.0 * middle(&ours) / middle(&theirs));
        match target {
            Target::Agrees => score.within(&what, percent, 85.0, 115.0),
            Target::Matches => score.at_least(&what, percent, 95.0),
        }
        println!("    {} against {}", spread(unit, &ours), spread(unit, &theirs));
        println!("    turn by turn {}", ratios.join(" "));
    }
    Ok(())
}

/// The median of the turns, with the lowest and the highest.
fn spread(unit: Unit, turns: &[f64]) -> String {
    let each = || turns.iter().copied();
    let [middle, lowest, highest] =
        [median(each()), each().fold(f64::MAX, f64::min), each().fold(0.0, f64::max)]
            .map(|value| show(unit, value));
    format!("{middle} ({lowest} to {highest})")
}

/// The last number on the first line that holds `label`.
fn number_by(label: &str, text: &str) -> Result<f64> {
    let line = text.lines().find(|line| line.contains(label)).unwrap_or_default();
    let number = line.split_whitespace().rev().find_map(|word| word.parse().ok());
    number.with_context(|| format!("no number by {label:?} in:\n{text}"))
}

fn number_at(pointer: &str, json: &str) -> Result<f64> {
    let document: Value = serde_json::from_str(json)?;
    document.pointer(pointer).and_then(Value::as_f64).with_context(|| format!("no {pointer} in:\n{json}"))
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn client_and_server_cpus(conditions: &Conditions) -> (usize, usize) {
    (conditions.pinned_cpu, conditions.partner_cpu.unwrap_or(conditions.pinned_cpu))
}

/// In nanoseconds.
fn perf_bench(args: &str, conditions: &Conditions) -> Result<f64> {
    let text = output_of(&format!("taskset -c {} perf bench {args}", conditions.pinned_cpu))?;
    Ok(1e3 * number_by("usecs/op", &text)?)
}

pub fn perf(score: &mut Score) -> Result<()> {
    let perf = |args: &'static str| move |conditions: &Conditions| Ok(vec![perf_bench(args, conditions)?]);
    compare(score, Bench::Syscall, Target::Agrees, &[("getppid", &perf("syscall basic -l 3000000"))])?;
    let pipes: [Pairing; 2] = [
        ("process-same-core-round-trip", &perf("sched pipe -l 100000")),
        ("thread-same-core-round-trip", &perf("sched pipe -l 100000 --threaded")),
    ];
    compare(score, Bench::ContextSwitch, Target::Agrees, &pipes)?;
    brief_perf_runs()
}

/// perf gives a mean, with every interruption in it. Of many brief runs, some have the core to themselves.
fn brief_perf_runs() -> Result<()> {
    let conditions = micro(&[Bench::Loop])?.conditions;
    let mut runs = ["syscall basic -l 50000", "sched pipe -l 3000"].map(|args| (args, Vec::new()));
    for _ in 0..300 {
        for (args, times) in &mut runs {
            times.push(perf_bench(args, &conditions)?);
        }
    }
    for (args, mut times) in runs {
        times.sort_by(f64::total_cmp);
        let at = |percent: usize| {
            format!("p{percent} {}", show(Unit::Nanoseconds, times[times.len() * percent / 100]))
        };
        println!("300 runs of perf bench {args}: {}", [2, 10, 50, 90].map(at).join(", "));
    }
    Ok(())
}

pub fn sockperf(score: &mut Score) -> Result<()> {
    let round_trip = |conditions: &Conditions| {
        let (client, server) = client_and_server_cpus(conditions);
        let place = format!("--tcp -i 127.0.0.1 -p {}", free_port()?);
        let mut serve = command(&format!("taskset -c {server} stdbuf -oL sockperf server {place}"));
        let _server = Background::start(&mut serve, "to block on socket")?;
        let text =
            output_of(&format!("taskset -c {client} sockperf ping-pong {place} -m 64 -t 1 --full-rtt"))?;
        Ok(vec![1e3 * number_by("percentile 50.000", &text)?])
    };
    compare(score, Bench::TcpRtt, Target::Agrees, &[("loopback-round-trip", &round_trip)])
}

/// Against the best of three block sizes, since ours is the best of a curve.
pub fn iperf3(score: &mut Score) -> Result<()> {
    let stream = |conditions: &Conditions| {
        let (client, server) = client_and_server_cpus(conditions);
        let rate = |block| {
            // A server each: between two tests, one stops listening for a moment.
            let port = free_port()?;
            let mut serve = command(&format!("iperf3 --server --bind 127.0.0.1 --port {port} --forceflush"));
            let _server = Background::start(&mut serve, "listening")?;
            let line = format!("iperf3 -c 127.0.0.1 -p {port} -A {client},{server} -t 1 -l {block} --json");
            Ok(number_at("/end/sum_received/bits_per_second", &output_of(&line)?)? / 8.0)
        };
        ["128K", "256K", "1M"].into_iter().map(rate).collect()
    };
    compare(score, Bench::TcpBandwidth, Target::Matches, &[("loopback-stream", &stream)])
}

pub fn fio(score: &mut Score) -> Result<()> {
    let file = tempfile::Builder::new().prefix("fio").tempfile_in(FOLDER)?;
    let name = file.path().file_name().unwrap_or_default().to_string_lossy();
    let job = format!("fio --name=job --filename={name} --size=256M --ioengine=psync --output-format=json");
    let fio = |args: &'static str, key: &'static str| {
        let (job, file) = (&job, file.as_file());
        move |conditions: &Conditions| {
            // A fresh file each time, as ours is.
            output_of(&format!("{job} --rw=write --bs=1M --refill_buffers --end_fsync=1"))?;
            // Left to itself, fio evicts the file on the clock, which adds a sixth to a whole read.
            fadvise(file, 0, None, Advice::DontNeed)?;
            let line = format!("{job} --cpus_allowed={} --runtime=1 {args}", conditions.pinned_cpu);
            Ok(vec![number_at(&format!("/jobs/0/read/{key}"), &output_of(&line)?)?])
        }
    };
    let pairings: [Pairing; 3] = [
        ("random-4k", &fio("--rw=randread --bs=4k --direct=1 --time_based", "clat_ns/percentile/50.000000")),
        ("sequential-1m", &fio("--rw=read --bs=1M --direct=1 --time_based", "bw_bytes")),
        // Unless told, fio's buffer starts 16 bytes into a page, where some CPUs copy more slowly.
        ("whole-file", &fio("--rw=read --bs=1M --fadvise_hint=0 --iomem_align=4096", "bw_bytes")),
    ];
    compare(score, Bench::FileRead, Target::Agrees, &pairings)
}

pub fn fio_writes(score: &mut Score) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("fio").tempdir_in(FOLDER)?;
    let name = folder.path().file_name().unwrap_or_default().to_string_lossy();
    let job =
        format!("fio --name=job --directory={name} --ioengine=psync --output-format=json --iomem_align=4096");
    // `size` of a fresh file is written beforehand if `is_laid_out`, as ours is.
    let fio = |size: &'static str, is_laid_out: bool, args: &'static str, key: &'static str| {
        let job = format!("{job} --size={size}");
        move |conditions: &Conditions| {
            if is_laid_out {
                output_of(&format!(
                    "{job} --rw=write --bs=1M --refill_buffers --end_fsync=1 --fallocate=none"
                ))?;
            }
            let line =
                format!("{job} --cpus_allowed={} --unlink=1 --fallocate=none {args}", conditions.pinned_cpu);
            Ok(vec![number_at(&format!("/jobs/0/{key}"), &output_of(&line)?)?])
        }
    };
    let (write, sync) = ("write/clat_ns/percentile/50.000000", "sync/lat_ns/percentile/50.000000");
    let writes: [Pairing; 3] = [
        ("random-4k", &fio("64M", true, "--rw=randwrite --bs=4k --direct=1 --time_based --runtime=1", write)),
        (
            "sequential-1m",
            &fio("64M", true, "--rw=write --bs=1M --direct=1 --time_based --runtime=1", "write/bw_bytes"),
        ),
        ("whole-file", &fio("64M", false, "--rw=write --bs=1M --end_fsync=1", "write/bw_bytes")),
    ];
    compare(score, Bench::FileWrite, Target::Agrees, &writes)?;
    let syncs: [Pairing; 2] = [
        ("fdatasync-overwrite", &fio("4M", true, "--rw=write --bs=4k --fdatasync=1 --runtime=1", sync)),
        ("fsync-append", &fio("4M", false, "--rw=write --bs=4k --fsync=1 --runtime=1", sync)),
    ];
    compare(score, Bench::Fsync, Target::Agrees, &syncs)
}

/// Against the best of likwid-bench's kernels for the same operation.
pub fn likwid(score: &mut Score) -> Result<()> {
    let listed = output_of("likwid-bench -a")?;
    let conditions = micro(&[Bench::Loop])?.conditions;
    for (threads, team) in [(1, "one-thread"), (conditions.cpus.len(), "all-threads")] {
        let largest_cache = conditions.caches.last().map_or(0, |cache| cache.size.0 / 1_000_000);
        let megabytes = LIKWID_MEGABYTES.max(4 * largest_cache * threads as u64);
        let rate = |kernel: &str| -> Result<f64> {
            let text = output_of(&format!("likwid-bench -t {kernel} -w N:{megabytes}MB:{threads} -i 20"))?;
            Ok(1e6 * number_by("MByte/s", &text)?)
        };
        let best_of = |family: &str| {
            let kernels = listed.lines().filter_map(|line| line.split(' ').next());
            // One that this CPU cannot run fails, and is passed over.
            let rates = kernels
                .filter(|name| name.starts_with(family))
                .filter_map(|name| Some((rate(name).ok()?, name)));
            let (_, best) = rates.max_by(|one, other| one.0.total_cmp(&other.0)).context("no kernel ran")?;
            println!("likwid-bench's best for {team}: {best}");
            anyhow::Ok(move |_: &Conditions| rate(best).map(|rate| vec![rate]))
        };
        let names = ["read", "write", "copy"].map(|operation| format!("{operation}-{team}"));
        let pairings: [Pairing; 3] =
            [(&names[0], &best_of("load")?), (&names[1], &best_of("store")?), (&names[2], &best_of("copy")?)];
        compare(score, Bench::MemoryBandwidth, Target::Matches, &pairings)?;
    }
    Ok(())
}
