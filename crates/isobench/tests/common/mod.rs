//! Runs the real binary in a scratch folder.

#![allow(dead_code, clippy::unwrap_used, reason = "test support, of which each test file uses a part")]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use isobench_results::file;
use isobench_results::job::Job;

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("isobench tést ").tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `args` are parted by spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_isobench"));
        command.args(args.split(' ')).current_dir(self.0.path()).env("XDG_STATE_HOME", self.path("state"));
        command
    }

    pub fn run(&self, args: &str) -> Outcome {
        let Output { status, stdout, stderr } = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }

    pub fn succeed(&self, args: &str) -> Outcome {
        let outcome = self.run(args);
        assert_eq!(outcome.code, Some(0), "isobench {args}\n{}", outcome.stderr);
        outcome
    }

    pub fn jobs(&self, name: &str) -> Vec<Job> {
        file::load(&self.path(name)).unwrap()
    }

    pub fn copy_in(&self, source: &Path, name: &str) {
        std::fs::write(self.path(name), std::fs::read(source).unwrap()).unwrap();
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn test_data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}
