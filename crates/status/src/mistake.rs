//! One way in which a machine looks protected and is not, and what that means for a service.

use serde::Serialize;

/// The order is from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Verdict {
    Protected,
    CannotTell,
    AtRisk,
    NotProtected,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Protected, Self::CannotTell, Self::AtRisk, Self::NotProtected];

    pub fn in_words(self) -> String {
        self.to_string().replace('-', " ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Kind {
    NoIocost,
    ControllerOff,
    EqualWeights,
    WeightDrifted,
    CappedMemoryLow,
    Bfq,
    IocostOff,
    Drifted,
    VrateOutOfBounds,
    FarFromDatabase,
    Unreadable,
    Unenforced,
    WillNotLast,
    UnitMoved,
    AbsentDisk,
    GovernorDown,
    UncoveredDisk,
    WeightWithinSlice,
    Starved,
    Stalled,
    AtCap,
    ModelTooHigh,
    RootIo,
}

impl Kind {
    /// The kinds that show in the settings.
    const OF_SETTINGS: [Self; 16] = [
        Self::NoIocost,
        Self::ControllerOff,
        Self::EqualWeights,
        Self::WeightDrifted,
        Self::CappedMemoryLow,
        Self::Bfq,
        Self::IocostOff,
        Self::Drifted,
        Self::VrateOutOfBounds,
        Self::FarFromDatabase,
        Self::Unreadable,
        Self::Unenforced,
        Self::WillNotLast,
        Self::UnitMoved,
        Self::AbsentDisk,
        Self::GovernorDown,
    ];
    /// The kinds that show only in the rates, and so may pass with a burst.
    pub const OF_RATES: [Self; 7] = [
        Self::UncoveredDisk,
        Self::WeightWithinSlice,
        Self::Starved,
        Self::Stalled,
        Self::AtCap,
        Self::ModelTooHigh,
        Self::RootIo,
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::OF_SETTINGS.into_iter().chain(Self::OF_RATES)
    }

    /// The verdict for a service that a mistake of this kind reaches, unless the mistake has one of its own.
    fn verdict(self) -> Verdict {
        match self {
            Self::Unreadable => Verdict::CannotTell,
            Self::NoIocost
            | Self::ControllerOff
            | Self::EqualWeights
            | Self::WeightDrifted
            | Self::Bfq
            | Self::IocostOff
            | Self::Unenforced
            | Self::UnitMoved
            | Self::UncoveredDisk
            | Self::Starved
            | Self::ModelTooHigh
            | Self::RootIo => Verdict::NotProtected,
            _ => Verdict::AtRisk,
        }
    }
}

/// The services that a mistake concerns.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reach {
    All,
    /// Those that use the disk of this name.
    Disk(String),
    /// Those that are this cgroup, or lie in it.
    Cgroup(String),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mistake {
    pub kind: Kind,
    pub text: String,
    /// A command to paste, wherever one can mend it.
    pub fix: String,
    #[serde(skip)]
    pub(crate) verdict: Verdict,
    #[serde(skip)]
    pub(crate) reach: Reach,
}

pub(crate) fn mistake(kind: Kind, reach: Reach, text: impl Into<String>, fix: impl Into<String>) -> Mistake {
    Mistake { kind, text: text.into(), fix: fix.into(), verdict: kind.verdict(), reach }
}
