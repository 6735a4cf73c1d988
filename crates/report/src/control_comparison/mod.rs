//! The renderings of a `try`.

mod json;
mod page;
mod text;
mod view;
mod wording;

pub use self::view::ControlComparisonView;
