//! The settings of containers, pods and the other targets that no drop-in reaches.
//!
//! [`Wanted`] says what each cgroup needs at this moment, and a [`Holder`] writes what differs and takes back the rest.

mod holder;
mod pods;
mod wanted;

pub use holder::Holder;
pub use pods::{PodClass, PodClasses};
pub use wanted::{Sides, Wanted};
