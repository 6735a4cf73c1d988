//! Which preset a profile began as, and how it was changed. Files hold both as one text, such as `lab-quick-mglru`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display(rename_all = "kebab-case")]
pub(super) enum Preset {
    Standard,
    Quick,
    LabQuick,
    Lab,
    /// A later release may have others.
    #[display("")]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(from = "String", into = "String")]
#[display("{preset}{changes}")]
pub struct ProfileName {
    preset: Preset,
    changes: String,
}

impl ProfileName {
    pub(super) fn of(preset: Preset) -> Self {
        Self { preset, changes: String::new() }
    }

    pub fn with(&self, change: &str) -> Self {
        Self { changes: format!("{}-{change}", self.changes), ..*self }
    }

    pub fn with_mglru(&self) -> Self {
        self.with("mglru")
    }

    pub fn is_standard(&self) -> bool {
        *self == Self::of(Preset::Standard)
    }

    pub fn is_quick(&self) -> bool {
        matches!(self.preset, Preset::Quick | Preset::LabQuick)
    }

    pub fn has_lab_sizes(&self) -> bool {
        matches!(self.preset, Preset::Lab | Preset::LabQuick)
    }
}

impl From<String> for ProfileName {
    fn from(text: String) -> Self {
        let split = |preset: Preset| {
            Some(Self { preset, changes: text.strip_prefix(&preset.to_string())?.to_owned() })
        };
        let known =
            [Preset::Standard, Preset::Quick, Preset::LabQuick, Preset::Lab].into_iter().find_map(split);
        known.unwrap_or(Self { preset: Preset::Unknown, changes: text })
    }
}

impl From<ProfileName> for String {
    fn from(name: ProfileName) -> Self {
        name.to_string()
    }
}
