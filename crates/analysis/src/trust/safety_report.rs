//! What the safety checks found, and which flags get past them.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Guard {
    /// The kernel would refuse or misread the values.
    Values,
    Threshold,
    Verification,
    Latency,
    /// The disk was emulated or simulated.
    Origin,
    /// The disk is not, or may not be, the one that was measured.
    Drive,
    /// The result cannot speak for every drive of its name.
    Sharing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    pub guard: Guard,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct SafetyReport {
    pub objections: Vec<Objection>,
    /// Why a solution without a defect is still no sure thing. It reads after the solution's name.
    pub doubt: Option<String>,
    /// Warnings about the run.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Waivers {
    pub force: bool,
    pub allow_emulated: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it has no solution {name:?}: {why}")]
    NoSolution { name: String, why: String },

    #[error("{}", Reasons(.0))]
    Objections(Vec<String>),
}

struct Reasons<'a>(&'a [String]);

impl fmt::Display for Reasons<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [only] => f.write_str(only),
            several => {
                write!(f, "{} guards stop it:", several.len())?;
                several.iter().try_for_each(|reason| write!(f, "\n  - {reason}"))
            }
        }
    }
}

impl Guard {
    /// The flag that gets past this guard, if any does, and whether that was given.
    fn waiver(self, given: Waivers) -> Option<(&'static str, bool)> {
        match self {
            Self::Values | Self::Sharing => None,
            Self::Origin => Some(("--allow-emulated", given.allow_emulated)),
            Self::Threshold | Self::Verification | Self::Latency | Self::Drive => {
                Some(("--force", given.force))
            }
        }
    }

    pub fn is_about_solution(self) -> bool {
        !matches!(self, Self::Origin | Self::Drive | Self::Sharing)
    }
}

impl SafetyReport {
    pub(super) fn object_if(&mut self, guard: Guard, text: Option<impl Into<String>>) {
        self.objections.extend(text.map(|text| Objection { guard, text: text.into() }));
    }

    /// A line for each guard that a flag overrode, or else every objection that stands. `name` is the solution's.
    pub fn overridden(&self, name: &str, waivers: Waivers) -> Result<Vec<String>, Refusal> {
        let (mut overridden, mut standing) = (Vec::new(), Vec::new());
        for Objection { guard, text } in &self.objections {
            let text = if guard.is_about_solution() { format!("{name} {text}") } else { text.clone() };
            match guard.waiver(waivers) {
                Some((flag, true)) => overridden.push(format!("{flag} overrode the {guard} guard: {text}")),
                Some((flag, false)) => standing.push(format!("{text}; {flag} takes it all the same")),
                None => standing.push(text),
            }
        }
        if standing.is_empty() { Ok(overridden) } else { Err(Refusal::Objections(standing)) }
    }
}
