//! A micro result as text and as a document.

mod charts;
mod comparison;
mod page;
mod text;
mod wording;

pub use self::comparison::comparison;
pub use self::page::document;
pub use self::text::{full, summary};
pub use self::wording::show;
