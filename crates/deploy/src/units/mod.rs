//! Which systemd unit gets which settings.

mod arrangement;
mod background;
mod leaks;
mod memory;
mod other_controls;
mod path;
mod settings;

pub(crate) use arrangement::Arrangement;
pub use arrangement::Request;
pub(crate) use background::lasting_name;
pub use path::UnitPath;
pub use settings::{Difference, MemoryLow, UnitSettings};
pub(crate) use settings::{EXPORT_NOTE, NOTE};
