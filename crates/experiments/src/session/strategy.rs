//! The shortcuts that a search may take.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strategy {
    /// One service goes on from step to step, whatever the profile says.
    pub keeps_service_warm: bool,
    /// The first service shows how much memory there is, which saves a search for it.
    pub learns_memory: bool,
    /// A sizing round ends once more seconds would not change its outcome.
    pub ends_rounds_early: bool,
    /// The seconds that showed the service to be settled serve as its baseline.
    pub reuses_settling: bool,
}

impl Strategy {
    /// resctl-bench's schedule.
    pub const FIXED: Self = Self::with_shortcuts(false);
    pub const ADAPTIVE: Self = Self::with_shortcuts(true);

    const fn with_shortcuts(taken: bool) -> Self {
        Self {
            keeps_service_warm: taken,
            learns_memory: taken,
            ends_rounds_early: taken,
            reuses_settling: taken,
        }
    }
}
