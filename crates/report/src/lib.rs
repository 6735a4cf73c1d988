//! Renders results for people and scripts. Every text ends in a newline unless it is empty.

mod comparison;
pub mod control_comparison;
mod demo;
pub mod hwdb;
pub mod imported;
mod json;
mod layout;
mod recommendation;
pub mod search;
pub mod text;
pub mod verification;
pub mod view;
mod visual;
pub mod volume;

pub use comparison::{Compared, MAX_SIDES, Overlay};
pub use demo::demo_comparison;
pub use isobench_document::{Document, Unit, is_ours};
pub use json::{JobsDocument, VerificationFigures};
pub use layout::{Detail, KernelStats, Layout};
pub use recommendation::{plain_answer, recommendation};
pub use text::{printable, wrap};
pub use view::command::{Invocation, NextCommand, quoted, set_program};
pub use view::tune::{assurance, scales};
pub use view::worth::Worth;
pub use visual::{FOOTER, banner_of_origins, counted, document, sentence};
