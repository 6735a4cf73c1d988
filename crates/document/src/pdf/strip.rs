//! A piece of a page that is measured before it is placed, and is never split.

use std::rc::Rc;

use super::canvas::{Canvas, Type};
use crate::drawing::{Anchor, At, Drawing, Shape, at};

/// Keeps any strip within a page, however long the text that a file holds.
const MAX_LINES: usize = 24;

enum Item<'a> {
    Text(At, String, Anchor, Type),
    Drawing(At, &'a Drawing, f32),
}

/// A strip's coordinates start from its own top left.
#[derive(Default)]
pub struct Strip<'a> {
    pub height: f32,
    /// Whether the strip must not end a page, as a heading must not.
    pub leads_on: bool,
    /// A table's head, which is repeated above the strip if the strip begins a page.
    pub head: Option<Rc<Strip<'a>>>,
    background: Drawing,
    items: Vec<Item<'a>>,
}

/// The horizontal span that text may fill.
#[derive(Clone, Copy)]
pub struct Column {
    pub left: f32,
    pub width: f32,
    pub anchor: Anchor,
}

impl Column {
    pub const fn new(left: f32, width: f32) -> Self {
        Self { left, width, anchor: Anchor::Start }
    }
}

impl<'a> Strip<'a> {
    /// Returns the bottom of the text.
    pub fn text(&mut self, canvas: &Canvas, column: Column, mut top: f32, text: &str, style: Type) -> f32 {
        let x = if column.anchor == Anchor::End { column.left + column.width } else { column.left };
        for (index, line) in
            canvas.wrap(text, style, column.width).into_iter().enumerate().take(MAX_LINES + 1)
        {
            let line = if index == MAX_LINES { "…" } else { line };
            self.items.push(Item::Text(
                at(x, top + 1.05 * style.size),
                line.to_owned(),
                column.anchor,
                style,
            ));
            top += style.leading();
        }
        self.height = self.height.max(top);
        top
    }

    pub fn drawing(&mut self, corner: At, drawing: &'a Drawing, scale: f32) {
        self.items.push(Item::Drawing(corner, drawing, scale));
        self.height = self.height.max(corner.y + scale * drawing.height);
    }

    pub fn behind(&mut self, shape: Shape) {
        self.background.shapes.push(shape);
    }

    pub fn padded(mut self, below: f32) -> Self {
        self.height += below;
        self
    }

    pub fn leading_on(self) -> Self {
        Self { leads_on: true, ..self }
    }

    pub fn draw(&self, canvas: &mut Canvas, corner: At) {
        let moved = |place: &At| at(corner.x + place.x, corner.y + place.y);
        canvas.drawing(&self.background, corner, 1.0);
        for item in &self.items {
            match item {
                Item::Text(place, text, anchor, style) => canvas.text(moved(place), text, *anchor, *style),
                Item::Drawing(place, drawing, scale) => canvas.drawing(drawing, moved(place), *scale),
            }
        }
    }
}
