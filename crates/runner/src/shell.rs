//! Whom a user's commands run as, and where their output goes.

use std::env;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use isobench_linux::{account, private};
use isobench_model::control_comparison::OwnPair;
use isobench_model::load::{Account, Shell};

pub fn account_of(user: Option<&str>) -> Result<Account> {
    let caller = env::var("SUDO_USER").ok().filter(|name| name != "root");
    let name = user.map(str::to_owned).or(caller).unwrap_or_else(|| "nobody".to_owned());
    let found = account::find(&name)
        .with_context(|| format!("there is no user {name:?}; name another with --user"))?;
    ensure!(found.uid != 0, "commands do not run as root; name another user with --user");
    Ok(found)
}

/// The folder for the commands' logs, beside the result. It stays open, since the commands may be able to rename it.
pub struct Logs {
    pub path: PathBuf,
    folder: File,
}

impl Logs {
    pub fn beside(result: &Path) -> Result<Self> {
        let path = isobench_store::beside(result, "logs");
        let folder = DirBuilder::new()
            .mode(0o755)
            .recursive(true)
            .create(&path)
            .and_then(|()| private::open_folder(&path));
        Ok(Self {
            folder: folder
                .with_context(|| format!("cannot keep the commands' logs in {}", path.display()))?,
            path,
        })
    }

    pub fn shell(&self, pair: &OwnPair, account: Account, is_folder_optional: bool) -> Shell {
        Shell {
            account,
            folder: pair.folder.clone(),
            is_folder_optional,
            environment: pair.environment.clone(),
            log: private::path_of(&self.folder),
        }
    }
}
