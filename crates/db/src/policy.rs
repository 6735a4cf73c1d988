//! What the keeper of a fleet asks of a database beyond safety: how sure a solution is, and which one.

use std::path::Path;
use std::str::FromStr;

use isobench_model::parse::BadValue;
use isobench_model::tune::Certainty;

use crate::DbError;
use crate::index::{DriveEntry, Offer};
use crate::words::has_words;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub least_verdict: Option<Certainty>,
    /// A choice that names a model goes before one that does not, and a later one before an earlier.
    pub choices: Vec<Choice>,
}

/// A choice is written `SOLUTION`, or `MODEL=SOLUTION`.
#[derive(Clone, Debug)]
pub struct Choice {
    pub model: Option<String>,
    pub solution: String,
}

impl FromStr for Choice {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (model, solution) =
            text.rsplit_once('=').map_or((None, text), |(model, name)| (Some(model), name));
        match solution.trim() {
            "" => Err(BadValue::new(text, "SOLUTION or MODEL=SOLUTION, such as \"970 PRO=isolation\"")),
            solution => Ok(Self { model: model.map(str::to_owned), solution: solution.to_owned() }),
        }
    }
}

impl Choice {
    fn is_for(&self, entry: &DriveEntry) -> bool {
        self.model.as_ref().is_none_or(|model| has_words(&entry.model, model))
    }
}

impl Policy {
    /// A mistyped name would otherwise pass over every disk of a fleet, and succeed.
    pub fn check(&self, database: &Path, drives: &[DriveEntry]) -> Result<(), DbError> {
        for choice in &self.choices {
            if let Some(model) =
                choice.model.as_ref().filter(|_| !drives.iter().any(|entry| choice.is_for(entry)))
            {
                return Err(DbError::NoSuchModel(model.clone()));
            }
            if !drives.iter().any(|entry| entry.solutions.contains_key(&choice.solution)) {
                return Err(DbError::NoSuchSolution {
                    path: database.to_owned(),
                    name: choice.solution.clone(),
                });
            }
        }
        Ok(())
    }

    /// The solution to take of an entry, or why it has none to take.
    pub fn solution_in<'a>(&self, entry: &'a DriveEntry) -> Result<(&'a str, &'a Offer), String> {
        let wanted = self.solution_for(entry).or(entry.recommended.as_deref());
        let (name, offer) = wanted.and_then(|name| entry.solutions.get_key_value(name)).ok_or_else(|| {
            let names = entry.solutions.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            match wanted {
                Some(name) => format!("its entry has no safe solution {name:?}, only [{names}]"),
                None => format!("its entry recommends no solution, and has only [{names}]"),
            }
        })?;
        self.shortfall(name, offer).map_or(Ok((name, offer)), Err)
    }

    pub(crate) fn solution_for(&self, entry: &DriveEntry) -> Option<&str> {
        let choices = self.choices.iter().filter(|choice| choice.is_for(entry));
        choices.max_by_key(|choice| choice.model.is_some()).map(|choice| choice.solution.as_str())
    }

    /// How an offer falls short, if it does. One without a verdict meets none.
    pub(crate) fn shortfall(&self, name: &str, offer: &Offer) -> Option<String> {
        let least = self.least_verdict.as_ref()?;
        match &offer.verdict {
            Some(verdict) if verdict.is_at_least(least) => None,
            Some(verdict) => Some(format!(
                "the verdict on {name} is \"{verdict}\", and the least asked for is \"{least}\""
            )),
            None => Some(format!("{name} has no verdict, and the least asked for is \"{least}\"")),
        }
    }
}
