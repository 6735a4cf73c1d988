//! What the host and the guest's init agree on.

use std::path::PathBuf;

use isobench_results::units::Bytes;
use serde::{Deserialize, Serialize};

pub const INIT_PATH: &str = "/init";
pub const PLAN_PATH: &str = "/plan.json";
pub const LIBRARY_DIR: &str = "/lib";
/// An environment variable that the kernel's command line sets for init.
pub const INIT_MARKER: &str = "ISOBENCH_LAB_INIT";
/// Init's only line on the channel. Everything after it is the child's.
pub const READY_LINE: &str = "ready";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// In the order of loading.
    pub modules: Vec<PlannedModule>,
    pub swap: Bytes,
    pub args: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedModule {
    pub path: PathBuf,
    /// It may fail to load, as when the CPU lacks the instructions that it is for.
    pub optional: bool,
}
