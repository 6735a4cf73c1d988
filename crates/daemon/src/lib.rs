//! The loop around the governor. It reads the disks and the cgroups, puts the governor's limits in force, stores what was
//! learned, and leaves a [`Report`] for `status`. A thread beside it gives containers and pods their settings.

mod dirty_pages;
mod enforce;
mod follower;
mod governed;
mod kubernetes;
pub mod learned_file;
mod meter;
mod report;
mod serve;

pub use kubernetes::Cluster;
pub use report::{DiskReport, Logged, Report, State};
pub use serve::{leave_fixed, serve, watch};

type Result<T> = std::result::Result<T, isobench_deploy::DeployError>;
