//! Which target gets which settings.

mod admins;
mod arrangement;
mod background;
mod containers;
mod drift;
mod leaks;
mod memory;
mod other_controls;
mod request;
mod settings;
mod target;
mod whereabouts;
mod work;

pub use admins::Override;
pub(crate) use arrangement::{Arrangement, UNDER_ALL_ELSE};
pub(crate) use background::{background_limits, device_path, lasting_name};
pub(crate) use memory::in_bytes;
pub use request::{OwnSettings, Request};
pub use settings::{Difference, MemoryLow, UnitSettings};
pub(crate) use settings::{DiskLimit, EXPORT_NOTE, NOTE};
pub use target::Target;
pub use whereabouts::Whereabouts;
