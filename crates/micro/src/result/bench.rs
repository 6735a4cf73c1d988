//! The microbenchmarks' names.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bench {
    Timer,
    Loop,
    Call,
    Syscall,
    Process,
    Thread,
    ContextSwitch,
    MemoryLatency,
    MemoryBandwidth,
    PageFault,
    TcpRtt,
    IcmpRtt,
    TcpBandwidth,
    TcpConnect,
    FileCache,
    FileRead,
    FileWrite,
    Fsync,
}

impl Bench {
    pub const ALL: [Self; 18] = [
        Self::Timer,
        Self::Loop,
        Self::Call,
        Self::Syscall,
        Self::Process,
        Self::Thread,
        Self::ContextSwitch,
        Self::MemoryLatency,
        Self::MemoryBandwidth,
        Self::PageFault,
        Self::TcpRtt,
        Self::IcmpRtt,
        Self::TcpBandwidth,
        Self::TcpConnect,
        Self::FileCache,
        Self::FileRead,
        Self::FileWrite,
        Self::Fsync,
    ];

    pub fn name(self) -> &'static str {
        self.wording().0
    }

    /// What the benchmark measures, in a line.
    pub fn about(self) -> &'static str {
        self.wording().1
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Timer => ("timer", "Reading the clock and the cycle counter"),
            Self::Loop => ("loop", "One iteration of an empty loop"),
            Self::Call => ("call", "What a call with 0 to 7 arguments adds to inlined code"),
            Self::Syscall => ("syscall", "A raw system call, and the vDSO apart"),
            Self::Process => ("process", "fork, alone and with the child's run and reaping"),
            Self::Thread => ("thread", "pthread_create, alone and with the thread's run and joining"),
            Self::ContextSwitch => ("context-switch", "Switching between processes and between threads"),
            Self::MemoryLatency => ("memory-latency", "A dependent load by working set, and the caches"),
            Self::MemoryBandwidth => ("memory-bandwidth", "Reading, writing and copying beyond the caches"),
            Self::PageFault => ("page-fault", "Minor faults, and major ones without readahead"),
            Self::TcpRtt => ("tcp-rtt", "A whole TCP round trip"),
            Self::IcmpRtt => ("icmp-rtt", "A whole ping round trip"),
            Self::TcpBandwidth => ("tcp-bandwidth", "One TCP stream by send size, counted at the receiver"),
            Self::TcpConnect => ("tcp-connect", "Setting a TCP connection up and tearing it down"),
            Self::FileCache => ("file-cache", "The size at which rereading falls to the disk's speed"),
            Self::FileRead => ("file-read", "Cold sequential and random reads by size"),
            Self::FileWrite => ("file-write", "Sequential and random writes, and a whole file with its sync"),
            Self::Fsync => ("fsync", "Making 4 KiB durable, as a database's log does"),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|bench| bench.name() == name)
    }

    pub fn uses_files(self) -> bool {
        matches!(self, Self::PageFault | Self::FileCache | Self::FileRead | Self::FileWrite | Self::Fsync)
    }

    pub fn uses_file_size(self) -> bool {
        matches!(self, Self::FileRead | Self::FileWrite)
    }

    pub fn uses_tcp(self) -> bool {
        matches!(self, Self::TcpRtt | Self::TcpBandwidth | Self::TcpConnect)
    }

    pub fn uses_network(self) -> bool {
        self.uses_tcp() || self == Self::IcmpRtt
    }
}

impl fmt::Display for Bench {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_the_command_line_use_the_same_names() {
        assert!(Bench::ALL.is_sorted());
        for bench in Bench::ALL {
            assert_eq!(serde_json::to_value(bench).unwrap(), bench.name());
            assert_eq!(Bench::named(bench.name()), Some(bench));
        }
    }
}
