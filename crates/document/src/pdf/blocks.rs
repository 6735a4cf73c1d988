//! Each kind of block as strips.

use super::WIDTH;
use super::canvas::{Canvas, Type};
use super::font::Weight;
use super::strip::{Column, Strip};
use crate::block::{Block, Tile, Tone};
use crate::chart::{Figure, legend};
use crate::drawing::{Ink, Shape, at};
use crate::text::Text;

pub const FULL: Column = Column::new(0.0, WIDTH);
pub const BODY: Type = Type::new(Weight::Regular, 9.0, Ink::Text);
pub const SMALL: Type = Type::new(Weight::Regular, 7.8, Ink::Muted);
const STRONG: Type = Type::new(Weight::Bold, 9.0, Ink::Text);
const MONO: Type = Type::new(Weight::Mono, 7.6, Ink::Text);
const PANEL: Ink = Ink::Fixed([244, 246, 248]);
pub const GAP: f32 = 7.0;
const PADDING: f32 = 6.0;

impl Tone {
    pub(super) fn ink(self) -> Ink {
        match self {
            Self::Plain => Ink::Muted,
            Self::Good => Ink::Accent,
            Self::Warning => Ink::Fixed([138, 90, 0]),
            Self::Bad => Ink::Fixed([184, 60, 0]),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Typesetter<'c>(pub &'c Canvas);

impl Typesetter<'_> {
    pub fn block(self, block: &Block) -> Vec<Strip<'_>> {
        let closed = |mut strips: Vec<Strip<'static>>| {
            strips.last_mut().into_iter().for_each(|last| last.height += GAP);
            strips
        };
        match block {
            Block::Lead(tone, text) => vec![self.panel(*tone, text, Type { size: 11.5, ..STRONG })],
            Block::Heading(text) => {
                vec![self.line(text, Type { size: 10.5, ..STRONG }).padded(3.0).leading_on()]
            }
            // A paragraph introduces what follows, so it must not end a page.
            Block::Paragraph(text) => vec![self.line(text, BODY).padded(GAP).leading_on()],
            Block::Note(tone, text) => vec![self.note(*tone, text)],
            Block::Tiles(tiles) => tiles.chunks(4).map(|row| self.tiles(row)).collect(),
            Block::Commands(purpose, lines) => {
                vec![self.line(purpose, BODY).padded(2.0).leading_on(), self.commands(lines)]
            }
            Block::Terms(terms) => closed(
                self.pairs(terms, Type { size: SMALL.size, ..STRONG }, SMALL)
                    .map(Strip::leading_on)
                    .collect(),
            ),
            Block::Facts(facts) => {
                closed(self.pairs(facts, Type { ink: Ink::Muted, ..BODY }, BODY).collect())
            }
            Block::Table(table) => closed(self.table(table)),
            Block::Figures(figures) => [self.legend(figures)]
                .into_iter()
                .chain(figures.chunks(2).map(|row| self.figures(row)))
                .collect(),
        }
    }

    pub fn line(self, text: &str, style: Type) -> Strip<'static> {
        let mut strip = Strip::default();
        strip.text(self.0, FULL, 0.0, text, style);
        strip
    }

    pub fn note(self, tone: Tone, text: &str) -> Strip<'static> {
        self.panel(tone, text, BODY)
    }

    fn panel(self, tone: Tone, text: &str, style: Type) -> Strip<'static> {
        let mut strip = Strip::default();
        let bottom = strip.text(self.0, Column::new(10.0, WIDTH - 16.0), PADDING, text, style) + PADDING;
        strip.behind(Shape::rectangle(at(0.0, 0.0), at(WIDTH, bottom), PANEL, false));
        strip.behind(Shape::rectangle(at(0.0, 0.0), at(3.0, bottom), tone.ink(), false));
        strip.padded(PADDING + GAP)
    }

    fn tiles(self, tiles: &[Tile]) -> Strip<'static> {
        let (mut strip, step) = (Strip::default(), (WIDTH + GAP) / tiles.len() as f32);
        let lefts = || (0..tiles.len()).map(|index| step * index as f32);
        for (left, Tile { label, value, detail }) in lefts().zip(tiles) {
            let column = Column::new(left + PADDING, step - GAP - 2.0 * PADDING);
            let parts = [(label, SMALL), (value, Type { size: 12.0, ..STRONG }), (detail, SMALL)];
            parts
                .into_iter()
                .fold(PADDING, |top, (text, style)| strip.text(self.0, column, top, text, style));
        }
        let bottom = strip.height + PADDING;
        for (left, right) in lefts().map(|left| (left, left + step - GAP)) {
            let points =
                vec![at(left, 0.0), at(right, 0.0), at(right, bottom), at(left, bottom), at(left, 0.0)];
            strip.behind(Shape::Line { points, ink: Ink::Grid, width: 0.8, dashes: &[] });
        }
        strip.padded(PADDING + GAP)
    }

    fn commands(self, lines: &[Text]) -> Strip<'static> {
        let (mut strip, column, mut top) =
            (Strip::default(), Column::new(PADDING, WIDTH - 2.0 * PADDING), PADDING);
        for line in lines {
            let mut parts =
                self.0.wrap(line, MONO, column.width - self.0.width(" \\", MONO)).into_iter().peekable();
            while let Some(part) = parts.next() {
                let ending = if parts.peek().is_some() { "\\" } else { "" };
                top = strip.text(self.0, column, top, &format!("{part}{ending}"), MONO);
            }
        }
        strip.behind(Shape::rectangle(at(0.0, 0.0), at(WIDTH, top + PADDING), PANEL, false));
        strip.padded(PADDING + GAP)
    }

    fn pairs(
        self,
        pairs: &[(Text, Text)],
        names: Type,
        values: Type,
    ) -> impl Iterator<Item = Strip<'static>> {
        let widest =
            pairs.iter().map(|(name, _)| self.0.width(name, names)).fold(0.0, f32::max).min(WIDTH / 3.0);
        let left = widest + names.size * if names.weight == Weight::Bold { 0.4 } else { 1.5 };
        pairs.iter().map(move |(name, value)| {
            let mut strip = Strip::default();
            strip.text(self.0, Column::new(0.0, widest), 0.0, name, names);
            strip.text(self.0, Column::new(left, WIDTH - left), 0.0, value, values);
            strip.padded(1.0)
        })
    }

    fn legend(self, figures: &[Figure]) -> Strip<'_> {
        const SCALE: f32 = 0.7;
        let (mut strip, mut left, mut top) = (Strip::default(), 0.0, 0.0);
        for entry in legend(figures) {
            let indent = SCALE * entry.swatch.width + 4.0;
            let width = (indent + self.0.width(&entry.name, SMALL)).min(WIDTH);
            if left + width > WIDTH {
                (left, top) = (0.0, strip.height + 1.0);
            }
            strip.drawing(at(left, top + 1.0), &entry.swatch, SCALE);
            strip.text(
                self.0,
                Column::new(left + indent, width - indent),
                top,
                &entry.name,
                Type { ink: Ink::Text, ..SMALL },
            );
            left += width + 12.0;
        }
        strip.padded(5.0).leading_on()
    }

    fn figures(self, figures: &[Figure]) -> Strip<'_> {
        const GUTTER: f32 = 20.0;
        let (mut strip, width) = (Strip::default(), (WIDTH - GUTTER) / 2.0);
        let columns = [Column::new(0.0, width), Column::new(width + GUTTER, width)];
        for (figure, column) in figures.iter().zip(columns) {
            let top = strip.text(self.0, column, 0.0, &figure.title, STRONG);
            strip.text(self.0, column, top, &figure.about, SMALL);
        }
        let top = strip.height;
        for (Figure { drawing, .. }, column) in figures.iter().zip(columns) {
            strip.drawing(at(column.left, top), drawing, width / drawing.width);
        }
        strip.padded(GAP)
    }
}
