//! What the host and the guest's init agree on.

use std::path::PathBuf;

use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};

pub const INIT_PATH: &str = "/init";
pub const PLAN_PATH: &str = "/plan.json";
pub const LIBRARY_DIR: &str = "/lib";
pub const PROGRAM_DIR: &str = "/bin";
/// An environment variable that the kernel's command line sets for init.
pub const INIT_MARKER: &str = "ISOBENCH_LAB_INIT";
/// Init's only line on the channel. Everything after it is the child's.
pub const READY_LINE: &str = "ready";

/// Init's environment, for the kernel's command line. The kernel hands init the settings that it does not know.
pub fn init_environment() -> String {
    format!("{INIT_MARKER}=1 LD_LIBRARY_PATH={LIBRARY_DIR} PATH={PROGRAM_DIR}")
}

#[derive(Serialize, Deserialize)]
pub enum Role {
    /// Init prepares the emulated disk, and the child talks to the host.
    Lab { swap: Bytes },
    /// Init touches no disk, and the child talks to the console.
    Stick,
}

#[derive(Serialize, Deserialize)]
pub struct BootPlan {
    /// The modules, in the order of loading.
    pub modules: Vec<PlannedModule>,
    pub role: Role,
    pub args: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedModule {
    pub path: PathBuf,
    /// The module may fail to load, as when the CPU lacks the instructions that it is for.
    pub optional: bool,
}
