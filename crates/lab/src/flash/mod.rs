//! Lab disks that behave like flash. isobench serves them to QEMU itself, and delays each reply by as
//! long as such a disk would take.

mod nbd;
mod presets;
mod timing;

pub use self::nbd::serve;
pub use self::presets::design;
pub use self::timing::Flash;
