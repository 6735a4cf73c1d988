//! Builds and boots the QEMU guest, builds the bootable stick, and is the init of both.
//!
//! The guest runs the calling executable twice: as init, which prepares the disk, swap and
//! cgroup2, and as init's child, whose stdin and stdout are a line channel to the host. So
//! `main` must begin with `if is_guest_init() { run_init() }`.

mod cache;
mod channel;
mod config;
mod console;
mod disk;
mod elf;
mod error;
mod flash;
mod guest;
mod image;
mod init;
mod initramfs;
mod kernel;
mod kvm;
mod qemu;
mod rig;
mod tool;

pub use config::{Accel, GuestConfig, LabChoice};
pub use error::LabError;
pub use flash::serve_preset;
pub use guest::Guest;
pub use image::{Image, ImageConfig, build_image};
pub use init::{SCRATCH_DIR, is_guest_init, run_init};
pub use rig::{LabRig, RIG_SUBCOMMAND, serve_rig};

/// The image of the kernel that the lab boots by default, fetched if need be.
pub fn default_kernel(notice: &mut dyn FnMut(&str)) -> Result<std::path::PathBuf, LabError> {
    Ok(kernel::find(None, &kernel::LAB, &cache::Cache::of_user()?, notice)?.image)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
