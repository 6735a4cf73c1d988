//! Reading the file of a `try`.

use std::path::Path;

use isobench_model::contest::{Contest, FORMAT, FORMAT_VERSION, Method};
use serde::Deserialize;

use crate::{FileError, brief};

/// More than the most rounds of all entrants, with their tuning.
const MOST_BOUTS: usize = 500;

#[derive(Deserialize)]
struct Head {
    format_version: u32,
}

/// True of a damaged one too, so that [`parse`] gets to say what is wrong with it.
pub fn is_one(text: &str) -> bool {
    text.trim_start().starts_with('{') && text.contains(&format!("\"{FORMAT}\""))
}

/// From the text that was read at `path`.
pub fn parse(path: &Path, text: &str) -> Result<Contest, FileError> {
    let path = || path.to_owned();
    let unreadable = |error: serde_json::Error| match error.is_eof() {
        true => FileError::Truncated { path: path() },
        false => FileError::Damaged { path: path(), cause: brief(&error) },
    };
    let Head { format_version: version } = serde_json::from_str(text).map_err(unreadable)?;
    if version > FORMAT_VERSION {
        return Err(FileError::NewerFormat { path: path(), version });
    }
    let contest = serde_json::from_str(text).map_err(unreadable)?;
    flaw(&contest).map_or(Ok(contest), |cause| Err(FileError::Damaged { path: path(), cause }))
}

fn flaw(Contest { method, bouts, iocost, rate, question, .. }: &Contest) -> Option<String> {
    let is_length = |seconds: &u32| (1..=Method::MOST_SECONDS).contains(seconds);
    let lengths = [method.round_seconds, method.trial_seconds, method.settle_seconds];
    let mut positives =
        (bouts.iter().flat_map(|bout| bout.idle.iter().chain(&bout.seconds)).map(|second| second.elapsed.0))
            .chain(*rate)
            .chain(question.p99.map(|target| target.0));
    if !(2..=Method::MOST_ROUNDS).contains(&method.rounds)
        || !lengths.iter().all(is_length)
        || bouts.len() > MOST_BOUTS
    {
        Some("its rounds or their lengths are out of range".to_owned())
    } else if !positives.all(|value| value > 0.0) {
        Some("it has a time or a rate that is not above 0".to_owned())
    } else {
        iocost.as_ref()?.params.flaw().map(|flaw| format!("its iocost parameters have {flaw}"))
    }
}
