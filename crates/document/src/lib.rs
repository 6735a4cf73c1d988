//! Text, tables and charts, laid out as an HTML page or a PDF. The same document gives the same bytes.

mod block;
pub mod chart;
mod drawing;
mod html;
mod pdf;
mod text;
mod unit;

pub use block::{Block, Cell, Document, Section, Table, Tile, Tone};
pub use drawing::Ink;
pub use html::prose;
pub use text::{Text, printable};
pub use unit::Unit;

/// Whether a file whose first kilobyte is `start` came from a [`Document`].
pub fn is_ours(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    start.contains(html::SIGNATURE) || start.contains(pdf::SIGNATURE)
}
