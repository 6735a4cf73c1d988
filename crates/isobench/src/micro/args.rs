//! The flags of `micro`, and the settings that they come to.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use isobench_micro::result::{Bench, CoreKind};
use isobench_micro::{DEFAULT_PORT, MIN_ROUNDS, Settings};
use isobench_model::parse::{self, BadValue, UsageError};
use isobench_model::units::{Bytes, Seconds};
use isobench_runner::MachineChoice;

const MAX_ROUNDS: u32 = 200;
/// The programs of lmbench, and the benchmark that measures the same.
const LMBENCH: [(&str, Bench); 14] = [
    ("timing_o", Bench::Timer),
    ("loop_o", Bench::Loop),
    ("lat_syscall", Bench::Syscall),
    ("lat_proc", Bench::Process),
    ("lat_ctx", Bench::ContextSwitch),
    ("lat_mem_rd", Bench::MemoryLatency),
    ("bw_mem", Bench::MemoryBandwidth),
    ("stream", Bench::MemoryBandwidth),
    ("lat_pagefault", Bench::PageFault),
    ("lat_tcp", Bench::TcpRtt),
    ("bw_tcp", Bench::TcpBandwidth),
    ("lat_connect", Bench::TcpConnect),
    ("bw_file_rd", Bench::FileRead),
    ("lmdd", Bench::FileWrite),
];

#[derive(Debug, Args)]
#[command(disable_help_subcommand = true)]
pub struct MicroArgs {
    #[command(subcommand)]
    pub command: Option<MicroCommand>,

    /// The benchmarks to run [default: all but file-cache]
    #[arg(value_name = "NAME", value_parser = bench_names())]
    benches: Vec<Bench>,

    /// The folder whose filesystem is measured [default: the current one]
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,

    /// The size of the file to read or write, from 16M to 64G [default: 256M to read, 64M to write]
    #[arg(long, value_name = "SIZE", value_parser = file_size)]
    file_size: Option<Bytes>,

    /// Measure the network against `isobench micro serve` there, instead of loopback
    #[arg(long, value_name = "HOST[:PORT]")]
    peer: Option<String>,

    /// The CPU to measure on [default: the first allowed]
    #[arg(long, value_name = "N")]
    cpu: Option<usize>,

    /// Take all memory from this NUMA node, and run on its CPUs unless --cpu names another
    #[arg(long, value_name = "N")]
    node: Option<usize>,

    /// On a hybrid machine, use only this kind of core
    #[arg(long, value_name = "KIND", conflicts_with = "cpu", ignore_case = true, value_parser = core_kinds())]
    core: Option<CoreKind>,

    /// How often each benchmark is repeated, from 5 to 200; more rounds narrow the intervals [default: 5]
    #[arg(long, value_name = "N", value_parser = |text: &str| parse::count_within(MIN_ROUNDS, MAX_ROUNDS)(text))]
    rounds: Option<u32>,

    /// Stop a benchmark that takes longer than this at a stretch, such as 90s
    #[arg(long, value_name = "TIME", value_parser = deadline)]
    deadline: Option<Seconds>,
}

#[derive(Debug, Subcommand)]
pub enum MicroCommand {
    /// Be the peer of another machine's network benchmarks, until stopped
    Serve {
        /// Where to listen; 0.0.0.0 lets other machines in, and the usual port is 7811
        #[arg(long, value_name = "ADDRESS[:PORT]", default_value = "127.0.0.1")]
        listen: String,
    },
}

fn bench_names() -> impl TypedValueParser<Value = Bench> {
    let aliases =
        |bench| LMBENCH.into_iter().filter(move |(_, ours)| *ours == bench).map(|(theirs, _)| theirs);
    let names =
        Bench::ALL.map(|bench| PossibleValue::new(bench.name()).aliases(aliases(bench)).help(bench.about()));
    PossibleValuesParser::new(names).try_map(|name| {
        let by_alias = || LMBENCH.into_iter().find(|(theirs, _)| *theirs == name).map(|(_, ours)| ours);
        Bench::named(&name).or_else(by_alias).ok_or("it is no benchmark")
    })
}

fn core_kinds() -> impl TypedValueParser<Value = CoreKind> {
    PossibleValuesParser::new(CoreKind::ALL.map(CoreKind::name)).try_map(|name| {
        CoreKind::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(&name))
            .ok_or("it is no kind of core")
    })
}

fn file_size(text: &str) -> Result<Bytes, BadValue> {
    let size = Some(parse::size(text)?).filter(|size| (Bytes::mib(16)..=Bytes::gib(64)).contains(size));
    size.ok_or_else(|| BadValue::new(text, "a size from 16M to 64G"))
}

fn deadline(text: &str) -> Result<Seconds, BadValue> {
    let time = parse::time(text).ok().filter(|time| time.0 >= 1.0);
    time.ok_or_else(|| BadValue::new(text, "a time from a second to a week, such as 90s or 5m"))
}

/// Resolves an address or a name, with or without a port.
pub fn address(flag: &str, text: &str) -> Result<SocketAddr> {
    let found = match text.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(bare) => return Ok(SocketAddr::new(bare, DEFAULT_PORT)),
        Err(_) if text.contains(':') => text.to_socket_addrs(),
        Err(_) => (text, DEFAULT_PORT).to_socket_addrs(),
    };
    let advice = format!("give {flag} an address or a name, such as 10.0.0.2 or 10.0.0.2:{DEFAULT_PORT}");
    // IPv4 is preferred, since that is where `serve` listens unless told otherwise.
    match found.map(|addresses| addresses.min_by_key(SocketAddr::is_ipv6)) {
        Ok(found) => found.ok_or_else(|| anyhow!("{text:?} has no address; {advice}")),
        Err(cause) if cause.kind() == std::io::ErrorKind::InvalidInput => {
            bail!(UsageError(format!("{text:?} is no address ({cause}); {advice}")))
        }
        Err(cause) => bail!("cannot find {text:?}: {cause}; {advice}"),
    }
}

impl MicroArgs {
    pub fn settings(&self, MachineChoice { lab, disk, profile }: &MachineChoice) -> Result<Settings> {
        if lab.is_some() && (self.path.is_some() || self.peer.is_some()) {
            bail!(UsageError(
                "the lab has its own disk and no network; leave out --path and --peer".to_owned()
            ));
        }

        Ok(Settings {
            benches: self.benches.clone(),
            rounds: self.rounds.unwrap_or(MIN_ROUNDS),
            quick: profile.quick,
            cpu: self.cpu,
            node: self.node,
            core: self.core,
            peer: self.peer.as_deref().map(|peer| address("--peer", peer)).transpose()?,
            folder: self.path.clone().or_else(|| disk.dir.clone().filter(|_| lab.is_none())),
            file_size: self.file_size,
            deadline: self.deadline,
            lab_disk: lab.as_ref().map(|lab| lab.disk.unwrap_or_default()),
        })
    }

    /// Whether anything was given that only a run would use.
    pub fn asks_to_measure(&self) -> bool {
        let Self { command: _, benches, path, file_size, peer, cpu, node, core, rounds, deadline } = self;
        let given = [path.is_some(), file_size.is_some(), peer.is_some(), cpu.is_some(), rounds.is_some()];
        !benches.is_empty() || deadline.is_some() || node.is_some() || core.is_some() || given.contains(&true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lmbenchs_names_lead_to_ours() {
        let parsed = bench_names().parse_ref(&clap::Command::new("micro"), None, "lat_mem_rd".as_ref());
        assert_eq!(parsed.unwrap(), Bench::MemoryLatency);
    }

    #[test]
    fn a_port_may_be_left_out() {
        let cases = [
            ("10.0.0.2", "10.0.0.2:7811"),
            ("10.0.0.2:9", "10.0.0.2:9"),
            ("::1", "[::1]:7811"),
            ("[::1]", "[::1]:7811"),
            ("[::1]:9", "[::1]:9"),
        ];
        for (typed, meant) in cases {
            assert_eq!(address("--peer", typed).unwrap().to_string(), meant);
        }
        assert!(address("--peer", "10.0.0.2:port").unwrap_err().is::<UsageError>());
    }
}
