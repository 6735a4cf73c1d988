//! Draws text and shapes on pages, in points from the top left.

use pdf_writer::types::LineJoinStyle;
use pdf_writer::{Content, Name, Str};

use super::font::{Font, Weight};
use crate::drawing::{Anchor, At, Drawing, Ink, Shape, at};

/// The size of A4, in points.
pub const PAGE: At = at(595.0, 842.0);
pub const FAINT: Name = Name(b"Faint");
/// How far the control points of a quarter circle lie from its ends, in radii.
const BEZIER_ARC: f32 = 0.5523;

#[derive(Clone, Copy)]
pub struct Type {
    pub weight: Weight,
    pub size: f32,
    pub ink: Ink,
}

impl Type {
    pub const fn new(weight: Weight, size: f32, ink: Ink) -> Self {
        Self { weight, size, ink }
    }

    /// The distance from one line to the next.
    pub fn leading(self) -> f32 {
        1.4 * self.size
    }
}

pub struct Canvas {
    pub fonts: [Font; 3],
    pub pages: Vec<Content>,
    /// The index of the page that is drawn on.
    pub page: usize,
}

impl Canvas {
    pub fn new() -> Self {
        Self { fonts: Weight::ALL.map(Font::new), pages: vec![Content::new()], page: 0 }
    }

    pub fn add_page(&mut self) {
        self.page = self.pages.len();
        self.pages.push(Content::new());
    }

    pub fn width(&self, text: &str, style: Type) -> f32 {
        self.fonts[style.weight as usize].width(text, style.size)
    }

    pub fn wrap<'t>(&self, text: &'t str, style: Type, width: f32) -> Vec<&'t str> {
        self.fonts[style.weight as usize].wrap(text, style.size, width)
    }

    /// `place` is on the baseline.
    pub fn text(&mut self, place: At, text: &str, anchor: Anchor, style: Type) {
        let text = text.trim_end();
        let x = match anchor {
            Anchor::Start => place.x,
            Anchor::Middle => place.x - self.width(text, style) / 2.0,
            Anchor::End => place.x - self.width(text, style),
        };
        let (codes, [red, green, blue]) = (self.fonts[style.weight as usize].encode(text), parts(style.ink));
        let content = self.pages[self.page].set_fill_rgb(red, green, blue).begin_text();
        content
            .set_font(style.weight.name(), style.size)
            .next_line(x, PAGE.y - place.y)
            .show(Str(&codes))
            .end_text();
    }

    pub fn drawing(&mut self, drawing: &Drawing, corner: At, scale: f32) {
        drawing.shapes.iter().for_each(|shape| self.shape(shape, corner, scale));
    }

    fn shape(&mut self, shape: &Shape, corner: At, scale: f32) {
        let content = &mut self.pages[self.page];
        let (Shape::Line { ink, .. }
        | Shape::Area { ink, .. }
        | Shape::Disc { ink, .. }
        | Shape::Label { ink, .. }) = shape;
        if let Shape::Label { place, text, anchor, size, .. } = shape {
            let place = at(corner.x + scale * place.x, corner.y + scale * place.y);
            return self.text(place, text, *anchor, Type::new(Weight::Regular, scale * size, *ink));
        }
        let [red, green, blue] = parts(*ink);
        content.save_state().transform([scale, 0.0, 0.0, -scale, corner.x, PAGE.y - corner.y]);
        content.set_fill_rgb(red, green, blue).set_stroke_rgb(red, green, blue);
        match shape {
            Shape::Line { points, width, dashes, .. } => {
                content.set_line_width(*width).set_line_join(LineJoinStyle::RoundJoin);
                trace(content.set_dash_pattern(dashes.iter().copied(), 0.0), points).stroke();
            }
            Shape::Area { points, is_faint, .. } => {
                if *is_faint {
                    content.set_parameters(FAINT);
                }
                trace(content, points).fill_nonzero();
            }
            Shape::Disc { centre, radius, .. } => {
                trace_circle(content, *centre, *radius).fill_nonzero();
            }
            Shape::Label { .. } => {}
        }
        content.restore_state();
    }
}

fn parts(ink: Ink) -> [f32; 3] {
    ink.on_white().map(|part| f32::from(part) / 255.0)
}

fn trace<'c>(content: &'c mut Content, points: &[At]) -> &'c mut Content {
    for (index, At { x, y }) in points.iter().enumerate() {
        if index == 0 {
            content.move_to(*x, *y)
        } else {
            content.line_to(*x, *y)
        };
    }
    content
}

fn trace_circle(content: &mut Content, At { x, y }: At, radius: f32) -> &mut Content {
    let (mut from, arc) = (at(radius, 0.0), BEZIER_ARC);
    content.move_to(x + from.x, y + from.y);
    for _ in 0..4 {
        let to = at(-from.y, from.x);
        let (first, second) =
            (at(from.x + arc * to.x, from.y + arc * to.y), at(to.x + arc * from.x, to.y + arc * from.y));
        content.cubic_to(x + first.x, y + first.y, x + second.x, y + second.y, x + to.x, y + to.y);
        from = to;
    }
    content
}
