//! A JSON file of changes to a profile, for tests and experiments.

use isobench_model::profile::Profile;
use serde_json::Value;

use crate::{FileError, Path};

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("a profile has no {0:?}")]
    UnknownKey(String),
    #[error("refine_step must be from 0.5 to 0.999")]
    RefineStep,
    #[error("a count is 0")]
    ZeroCount,
}

/// The new profile gets a name of its own, so that it is never taken for the old.
pub fn changed(profile: &Profile, path: &Path) -> Result<Profile, ChangeError> {
    let mut value = serde_json::to_value(profile)?;
    overlay(&mut value, serde_json::from_str(&crate::read_text(path)?)?)?;
    let changed = Profile { name: profile.name.with("changed"), ..serde_json::from_value(value)? };
    let Profile { sizing, protection, service, cliff, .. } = changed;
    let counts = [
        sizing.loops,
        protection.loops,
        service.rps_max,
        service.chunk_pages,
        cliff.map_or(1, |cliff| cliff.trial_seconds),
    ];
    match (0.5..=0.999).contains(&sizing.refine_step) {
        false => Err(ChangeError::RefineStep),
        true if counts.contains(&0) => Err(ChangeError::ZeroCount),
        true => Ok(changed),
    }
}

fn overlay(base: &mut Value, changes: Value) -> Result<(), ChangeError> {
    let Value::Object(changes) = changes else {
        *base = changes;
        return Ok(());
    };
    for (key, change) in changes {
        overlay(base.get_mut(&key).ok_or(ChangeError::UnknownKey(key))?, change)?;
    }
    Ok(())
}
