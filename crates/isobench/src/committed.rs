//! `bench.json`: the parameters that `commit` keeps for later commands.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use isobench_linux::journal::STATE_DIR;
use isobench_linux::private;
use isobench_model::annex::Origin;
use isobench_model::parameters::Parameters;
use isobench_store::{self as store, FileError};
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Content {
    format_version: u32,
    /// One for each disk and profile, since parameters hold for no other.
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    origin: Origin,
    parameters: Parameters,
}

pub struct Committed {
    dir: PathBuf,
    origin: Origin,
    content: Content,
}

impl Committed {
    pub fn open(dir: Option<&Path>, origin: &Origin) -> Result<Self> {
        let dir = dir
            .map(Path::to_owned)
            .or_else(|| default_dir(origin))
            .context("HOME is not set; name a work directory with -d DIR")?;
        let mut committed = Self {
            dir,
            origin: origin.clone(),
            content: Content { format_version: FORMAT_VERSION, entries: Vec::new() },
        };
        let path = committed.path();
        // On a host this is root's to read, in a folder that may be another user's.
        let exists = if origin.lab_disk.is_some() { Ok(path.exists()) } else { private::exists(&path) };
        if exists.with_context(|| format!("cannot use {}", path.display()))? {
            committed.content = serde_json::from_str(&store::read_text(&path)?).map_err(|cause| {
                anyhow::anyhow!(
                    "{} holds no parameters from isobench ({cause}); delete it, or use another -d DIR",
                    path.display()
                )
            })?;
            ensure!(
                committed.content.format_version <= FORMAT_VERSION,
                "{} is from a later isobench; upgrade, or use another -d DIR",
                path.display()
            );
        }
        Ok(committed)
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join("bench.json")
    }

    pub fn parameters(&self) -> Parameters {
        let of = |origin: &Origin| {
            self.content.entries.iter().find(|entry| entry.origin.is_comparable_with(origin))
        };
        let entry = of(&self.origin).or_else(|| of(&self.origin.as_of_first_method()));
        entry.map(|entry| entry.parameters).unwrap_or_default()
    }

    pub fn commit(&mut self, newer: &Parameters) -> Result<(), FileError> {
        let mut parameters = self.parameters();
        parameters.update(newer);
        self.content.entries.retain(|entry| !entry.origin.is_comparable_with(&self.origin));
        self.content.entries.push(Entry { origin: self.origin.clone(), parameters });
        fs::create_dir_all(&self.dir).map_err(|cause| FileError::Write { path: self.dir.clone(), cause })?;
        store::replace_unfollowed(&self.path(), |out| Ok(serde_json::to_writer_pretty(out, &self.content)?))
    }
}

fn default_dir(origin: &Origin) -> Option<PathBuf> {
    if origin.lab_disk.is_none() {
        return Some(STATE_DIR.into());
    }
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("isobench/lab"))
}
