//! Runs the real binary in a scratch folder.

#![allow(dead_code, clippy::unwrap_used, reason = "test support, of which each test file uses a part")]

pub mod browser;
pub mod machine;
pub mod public;
pub mod terminal;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use isobench_jobs::{Approach, Request};
use isobench_model::job::Job;
use isobench_model::units::Seconds;
use isobench_resctl::file;
use isobench_sim::{Drive, Simulation, WarmStart};
use isobench_store as store;
use serde_json::Value;

/// All six kinds of job, from a short run in the lab.
pub const FORMAT_1: &str = "result-format-1.json.gz";

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("isobench tést ").tempdir().unwrap())
    }

    /// With [`FORMAT_1`] as `r.json.gz`.
    pub fn with_result() -> Self {
        let scratch = Self::new();
        scratch.copy_in(&test_data(FORMAT_1), "r.json.gz");
        scratch
    }

    /// With a default run of `micro` as `m.json`.
    pub fn with_micro_result() -> Self {
        let scratch = Self::new();
        scratch.write("m.json", include_str!("../data/micro-format-1.json"));
        scratch
    }

    /// With a whole `tune --sweep` of a simulated drive as `r.json.gz`.
    pub fn with_simulated_tune() -> Self {
        let scratch = Self::new();
        scratch.simulate("r.json.gz", &Drive::made_up(50.0), Approach::Sweep, 1);
        scratch
    }

    pub fn simulate(&self, name: &str, drive: &Drive, approach: Approach, seed: u64) {
        let mut simulation = Simulation::new(drive, WarmStart::PROMPT, seed);
        let budget = (approach == Approach::Sweep).then_some(Seconds(2700.0));
        let order =
            Request::Tune { budget, solve: isobench_analysis::tune::solve, approach, measures_model: true };
        simulation.run(&order, isobench_analysis::tune::solve).unwrap();
        file::save(&self.path(name), &simulation.jobs).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `args` are parted by spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_isobench"));
        command.args(args.split(' ')).current_dir(self.0.path()).env("XDG_STATE_HOME", self.path("state"));
        // A database that the user has fetched stays out of the tests. The lab needs its kernels.
        if !args.contains("--lab") && !args.starts_with("image") {
            command.env("XDG_CACHE_HOME", self.path("cache")).env_remove("SUDO_USER");
        }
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

    /// Checks the exit code, and that the message names `culprit`.
    pub fn fail(&self, args: &str, code: i32, culprit: &str) {
        let outcome = self.run(args);
        assert!(outcome.code == Some(code) && outcome.stderr.contains(culprit), "{args}: {outcome:?}");
    }

    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("--json {args}")).stdout).unwrap()
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&store::read_text(&self.path(name)).unwrap()).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn jobs(&self, name: &str) -> Vec<Job> {
        file::load(&self.path(name)).unwrap()
    }

    /// A stored file as if this release had measured it, so that a run may add to it.
    pub fn give_current_method(&self, name: &str) {
        let current = format!(r#""method_version":{}"#, isobench_model::extension::METHOD_VERSION);
        self.write(name, self.read_json(name).to_string().replace(r#""method_version":2"#, &current));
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
