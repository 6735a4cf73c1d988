//! What the safety checks found, and which flags get past them.

use std::fmt;
use std::str::FromStr;

use isobench_model::parse::{self, BadValue};

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Guard {
    /// The kernel would refuse or misread the values.
    Values,
    Threshold,
    Verification,
    Latency,
    /// The parameters would leave the disk a small part of its speed.
    Speed,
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
    /// For each of [`Guard::FORCEABLE`], whether `--waive` names it. A command without that flag has `None`.
    pub named: Option<[bool; Guard::FORCEABLE.len()]>,
}

impl Waivers {
    pub fn new(force: bool, allow_emulated: bool) -> Self {
        Self { force, allow_emulated, named: None }
    }

    pub fn naming(self, guards: &[Guard]) -> Self {
        Self { named: Some(Guard::FORCEABLE.map(|guard| guards.contains(&guard))), ..self }
    }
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

impl FromStr for Guard {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        parse::one_of(text, &Self::FORCEABLE)
    }
}

impl Guard {
    pub const FORCEABLE: [Self; 5] =
        [Self::Threshold, Self::Verification, Self::Latency, Self::Speed, Self::Drive];

    /// The flag that was given to get past this guard, or else the advice on which flag would.
    fn waiver(self, given: Waivers) -> Result<String, String> {
        let place = Self::FORCEABLE.iter().position(|guard| *guard == self);
        let by = |flag: &str, is_given: bool| match is_given {
            true => Ok(flag.to_owned()),
            false => Err(format!("; {flag} takes it all the same")),
        };
        match (place, given.named) {
            _ if self == Self::Origin => by("--allow-emulated", given.allow_emulated),
            (None, _) => Err(String::new()),
            (Some(place), Some(named)) if named[place] => Ok(format!("--waive {self}")),
            (_, Some(_)) if !given.force => {
                Err(format!("; --waive {self} gets past this guard alone, and --force past all"))
            }
            _ => by("--force", given.force),
        }
    }

    pub fn is_about_solution(self) -> bool {
        !matches!(self, Self::Origin | Self::Drive | Self::Sharing)
    }
}

impl SafetyReport {
    pub fn object_if(&mut self, guard: Guard, text: Option<impl Into<String>>) {
        self.objections.extend(text.map(|text| Objection { guard, text: text.into() }));
    }

    /// A line for each guard that a flag overrode, or else every objection that stands. `name` is the solution's.
    pub fn overridden(&self, name: &str, waivers: Waivers) -> Result<Vec<String>, Refusal> {
        let (mut overridden, mut standing) = (Vec::new(), Vec::new());
        for Objection { guard, text } in &self.objections {
            let text = if guard.is_about_solution() { format!("{name} {text}") } else { text.clone() };
            match guard.waiver(waivers) {
                Ok(flag) => overridden.push(format!("{flag} overrode the {guard} guard: {text}")),
                Err(advice) => standing.push(text + &advice),
            }
        }
        if standing.is_empty() { Ok(overridden) } else { Err(Refusal::Objections(standing)) }
    }
}
