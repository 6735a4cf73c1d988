//! One way in which a machine looks protected and is not.

use serde::Serialize;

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
}

impl Kind {
    pub const ALL: [Self; 11] = [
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
    ];
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mistake {
    pub kind: Kind,
    pub text: String,
    pub fix: String,
}

pub(crate) fn mistake(kind: Kind, text: impl Into<String>, fix: impl Into<String>) -> Mistake {
    Mistake { kind, text: text.into(), fix: fix.into() }
}
