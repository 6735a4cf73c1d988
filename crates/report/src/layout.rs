//! The ways to show a job.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Text(Detail),
    /// This layout is for `iocost-tune` only.
    HighLevel,
    Hwdb {
        by_firmware: bool,
        /// Whether the entry offers unsafe solutions too.
        force: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Summary,
    Full {
        /// Whether each half of a sweep's probes is shown in full too.
        within_probes: bool,
        stats: KernelStats,
    },
}

/// How much of `memory.stat`, `io.stat` and `vmstat` to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelStats {
    None,
    Main,
    All,
}

impl Detail {
    /// A sweep keeps its kernel statistics within its probes, so asking for them opens those.
    pub fn full(stats: KernelStats) -> Self {
        Self::Full { within_probes: stats != KernelStats::None, stats }
    }

    /// The detail for the storage and protection halves of a probe.
    pub fn of_probe(self) -> Self {
        if matches!(self, Self::Full { within_probes: true, .. }) { self } else { Self::Summary }
    }
}

impl Layout {
    pub const SUMMARY: Self = Self::Text(Detail::Summary);

    pub fn forced(self, force: bool) -> Self {
        if let Self::Hwdb { by_firmware, .. } = self { Self::Hwdb { by_firmware, force } } else { self }
    }
}
