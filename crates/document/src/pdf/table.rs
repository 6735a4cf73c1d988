//! A table as one strip for each row.

use std::rc::Rc;

use super::WIDTH;
use super::blocks::{SMALL, Typesetter};
use super::canvas::Type;
use super::font::Weight;
use super::strip::{Column, Strip};
use crate::block::{Cell, Table, Tone};
use crate::drawing::{Anchor, Ink, Shape, at};

const HEAD: Type = Type::new(Weight::Bold, 7.6, Ink::Muted);
const DETAIL: Type = Type { size: 6.8, ..SMALL };
const GUTTER: f32 = 8.0;
const PADDING: f32 = 2.5;

fn style(cell: &Cell) -> Type {
    match cell.tone {
        Tone::Plain => Type::new(Weight::Regular, 8.0, Ink::Text),
        tone => Type::new(Weight::Bold, 8.0, tone.ink()),
    }
}

impl Typesetter<'_> {
    pub fn table(self, table: &Table) -> Vec<Strip<'static>> {
        let columns = self.columns(table);
        let ruled = |mut strip: Strip<'static>| {
            let bottom = strip.height + PADDING;
            strip.behind(Shape::rule(at(0.0, bottom), at(WIDTH, bottom), Ink::Grid, 0.6));
            strip.padded(PADDING)
        };
        let head = || {
            let mut strip = Strip::default();
            for (name, column) in table.head.iter().zip(&columns) {
                strip.text(self.0, *column, PADDING, name, HEAD);
            }
            ruled(strip).leading_on()
        };
        let repeated = Rc::new(head());
        let row = |cells: &Vec<Cell>| {
            let mut strip = Strip::default();
            strip.head = Some(repeated.clone());
            for (cell, column) in cells.iter().zip(&columns) {
                let top = strip.text(self.0, *column, PADDING, &cell.text, style(cell));
                strip.text(self.0, *column, top, &cell.detail, DETAIL);
            }
            ruled(strip)
        };
        [head()].into_iter().chain(table.rows.iter().map(row)).collect()
    }

    /// Narrow columns get all that they want, and the wide ones share the rest.
    fn columns(self, table: &Table) -> Vec<Column> {
        let wanted = |index: usize| {
            let cells = table.rows.iter().filter_map(|row| row.get(index));
            let widths = cells
                .flat_map(|cell| [self.0.width(&cell.text, style(cell)), self.0.width(&cell.detail, DETAIL)]);
            widths
                .chain(table.head[index].split(' ').map(|word| self.0.width(word, HEAD)))
                .fold(0.0, f32::max)
        };
        let count = table.head.len();
        let mut widths: Vec<f32> = (0..count).map(wanted).collect();
        let mut narrowest_first: Vec<usize> = (0..count).collect();
        narrowest_first.sort_by(|a, b| widths[*a].total_cmp(&widths[*b]));
        let mut free = (WIDTH - GUTTER * count.saturating_sub(1) as f32).max(0.0);
        for (served, index) in narrowest_first.into_iter().enumerate() {
            widths[index] = widths[index].min(free / (count - served) as f32);
            free -= widths[index];
        }
        let mut left = 0.0;
        let column = |(index, width): (usize, f32)| {
            let anchor = if table.is_prose || index == 0 { Anchor::Start } else { Anchor::End };
            let column = Column { left, width: width + free / count as f32, anchor };
            left += column.width + GUTTER;
            column
        };
        widths.into_iter().enumerate().map(column).collect()
    }
}
