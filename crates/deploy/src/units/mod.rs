//! Which systemd unit gets which settings.

mod admins;
mod arrangement;
mod background;
mod drift;
mod leaks;
mod memory;
mod other_controls;
mod path;
mod request;
mod settings;
mod whereabouts;
mod work;

pub use admins::Override;
pub(crate) use arrangement::Arrangement;
pub(crate) use background::lasting_name;
pub use path::UnitPath;
pub use request::{OwnSettings, Request};
pub use settings::{Difference, MemoryLow, UnitSettings};
pub(crate) use settings::{EXPORT_NOTE, NOTE};
pub use whereabouts::Whereabouts;
