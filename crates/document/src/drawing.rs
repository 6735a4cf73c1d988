//! A picture as plain shapes, which SVG and PDF draw alike. The origin is at the top left.

use crate::text::Text;

/// A colour by its job, so that a page can change it for the dark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    Text,
    Muted,
    Grid,
    /// Marks what is recommended.
    Accent,
    /// The colours repeat after [`Ink::SERIES`].
    Series(usize),
    Fixed([u8; 3]),
}

impl Ink {
    /// The colours follow Okabe and Ito's, which stay apart for the colour-blind. page.css has them too.
    pub const SERIES: [[u8; 3]; 6] =
        [[0, 114, 178], [213, 94, 0], [0, 138, 100], [176, 85, 140], [150, 110, 0], [60, 60, 70]];

    pub(crate) fn on_white(self) -> [u8; 3] {
        match self {
            Self::Text => [27, 31, 36],
            Self::Muted => [87, 96, 106],
            Self::Grid => [222, 226, 231],
            Self::Accent => [0, 122, 90],
            Self::Series(index) => Self::SERIES[index % Self::SERIES.len()],
            Self::Fixed(colour) => colour,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct At {
    pub x: f32,
    pub y: f32,
}

pub const fn at(x: f32, y: f32) -> At {
    At { x, y }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// The lengths of a line's dashes and gaps, or none for a solid line.
pub type Dashes = &'static [f32];

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Line {
        points: Vec<At>,
        ink: Ink,
        width: f32,
        dashes: Dashes,
    },
    /// A faint area lets what is under it show.
    Area {
        points: Vec<At>,
        ink: Ink,
        is_faint: bool,
    },
    Disc {
        centre: At,
        radius: f32,
        ink: Ink,
    },
    /// `place` is on the baseline.
    Label {
        place: At,
        text: Text,
        anchor: Anchor,
        ink: Ink,
        size: f32,
    },
}

impl Shape {
    pub const FAINT: f32 = 0.15;

    pub fn rule(from: At, to: At, ink: Ink, width: f32) -> Self {
        Self::Line { points: vec![from, to], ink, width, dashes: &[] }
    }

    pub fn rectangle(from: At, to: At, ink: Ink, is_faint: bool) -> Self {
        Self::Area { points: vec![from, at(to.x, from.y), to, at(from.x, to.y)], ink, is_faint }
    }
}

/// What a pointer near `place` is told.
#[derive(Clone, Debug, PartialEq)]
pub struct Hint {
    pub place: At,
    pub text: Text,
    /// A measured value wins over a slightly nearer one that was not.
    pub is_measured: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drawing {
    pub width: f32,
    pub height: f32,
    pub shapes: Vec<Shape>,
    pub hints: Vec<Hint>,
}

impl Drawing {
    pub fn new(width: f32, height: f32) -> Self {
        Self { width, height, ..Self::default() }
    }

    pub fn label(&mut self, place: At, text: impl Into<Text>, anchor: Anchor, ink: Ink, size: f32) {
        self.shapes.push(Shape::Label { place, text: text.into(), anchor, ink, size });
    }
}
