//! Lays a chart out.

use std::collections::BTreeSet;

use super::axis::Axis;
use super::{Chart, Figure, Layer, LegendEntry, Plot, TYPE_SIZE, WIDTH, Xy, marker};
use crate::drawing::{Anchor, At, Drawing, Hint, Ink, Shape, at};
use crate::text::Text;

const HEIGHT: f32 = 232.0;
const TOP: f32 = 18.0;
const RIGHT: f32 = WIDTH - 16.0;
const BOTTOM: f32 = HEIGHT - 36.0;
/// A generous guess, since a browser chooses the font.
const CHARACTER_WIDTH: f32 = 0.6 * TYPE_SIZE;
/// Values nearer than this on the picture are drawn once, which bounds the picture's size.
const GRAIN: f32 = 1.5;
/// A curve is drawn and hinted in this many pieces, since a log axis bends it.
const CURVE_PIECES: u32 = 24;
const SWATCH: At = at(24.0, 12.0);

struct Frame<'a> {
    chart: &'a Chart,
    across: Axis,
    up: Axis,
    left: f32,
    drawing: Drawing,
}

impl From<Chart> for Figure {
    fn from(chart: Chart) -> Self {
        let mut frame = Frame::of(&chart);
        frame.draw_axes();
        chart.layers.iter().for_each(|layer| frame.draw(layer));
        frame.draw_tags();
        let named = chart.layers.iter().filter(|layer| !layer.name.is_empty() && !layer.plot.is_empty());
        let legend: Vec<_> =
            named.map(|layer| LegendEntry { swatch: swatch(layer), name: layer.name.clone() }).collect();
        let words = [&chart.title, &chart.about, &chart.across.name]
            .into_iter()
            .chain(legend.iter().map(|entry| &entry.name));
        Self {
            words: words.cloned().collect(),
            legend,
            drawing: frame.drawing,
            title: chart.title,
            about: chart.about,
        }
    }
}

impl Plot {
    /// The values that the axes must cover. A band has none: it is cut off instead.
    fn extent(&self) -> Vec<Xy> {
        match self {
            Self::Points(values) | Self::Crosses(values) | Self::Trace(values) | Self::Curve(values) => {
                values.clone()
            }
            Self::Band(..) => Vec::new(),
            Self::Span(from, to) => vec![(*from, f64::NAN), (*to, f64::NAN)],
            Self::Level(up) => vec![(f64::NAN, *up)],
            Self::Flag { across, .. } => vec![(*across, f64::NAN)],
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Band(lower, _) => lower.is_empty(),
            plot => plot.extent().is_empty(),
        }
    }
}

impl<'a> Frame<'a> {
    fn of(chart: &'a Chart) -> Self {
        let values: Vec<Xy> = chart.layers.iter().flat_map(|layer| layer.plot.extent()).collect();
        let across = Axis::covering(&chart.across, values.iter().map(|value| value.0));
        let up = Axis::covering(&chart.up, values.iter().map(|value| value.1));
        let widest = up.ticks.iter().map(|tick| chart.up.unit.show_round(*tick).chars().count()).max();
        let left = 13.0 + CHARACTER_WIDTH * widest.unwrap_or(0).clamp(4, 16) as f32;
        Self { chart, across, up, left, drawing: Drawing::new(WIDTH, HEIGHT) }
    }

    fn x(&self, value: f64) -> f32 {
        self.left + (RIGHT - self.left) * self.across.share(value)
    }

    fn y(&self, value: f64) -> f32 {
        BOTTOM - (BOTTOM - TOP) * self.up.share(value)
    }

    fn place(&self, (across, up): Xy) -> At {
        at(self.x(across), self.y(up))
    }

    fn draw_axes(&mut self) {
        let Chart { across, up, .. } = self.chart;
        for tick in self.up.ticks.clone() {
            let y = self.y(tick);
            self.drawing.shapes.push(Shape::rule(at(self.left, y), at(RIGHT, y), Ink::Grid, 0.8));
            let place = at(self.left - 6.0, y + 3.5);
            self.drawing.label(place, up.unit.show_round(tick), Anchor::End, Ink::Muted, TYPE_SIZE);
        }
        for tick in self.across.ticks.clone() {
            let x = self.x(tick);
            self.drawing.shapes.push(Shape::rule(at(x, BOTTOM), at(x, BOTTOM + 4.0), Ink::Muted, 0.8));
            let place = at(x, BOTTOM + 16.0);
            self.drawing.label(place, across.unit.show_round(tick), Anchor::Middle, Ink::Muted, TYPE_SIZE);
        }
        self.drawing.shapes.push(Shape::rule(at(self.left, BOTTOM), at(RIGHT, BOTTOM), Ink::Muted, 0.8));
        let place = at((self.left + RIGHT) / 2.0, HEIGHT - 4.0);
        self.drawing.label(place, across.name.clone(), Anchor::Middle, Ink::Muted, TYPE_SIZE);
    }

    fn draw(&mut self, layer: &Layer) {
        let (ink, places) =
            (layer.ink, |values: &[Xy]| values.iter().map(|value| self.place(*value)).collect::<Vec<_>>());
        let (shapes, hinted) = match &layer.plot {
            plot if plot.is_empty() => return,
            Plot::Points(values) | Plot::Crosses(values) => {
                let apart = self.apart(values);
                let mark = if matches!(layer.plot, Plot::Points(_)) { marker::point } else { marker::cross };
                (places(&apart).into_iter().map(|place| mark(place, ink)).collect(), apart)
            }
            Plot::Trace(values) => {
                let kept = self.extremes(values);
                (vec![line(layer, places(&kept))], kept)
            }
            Plot::Curve(vertices) => (vec![line(layer, places(&in_pieces(vertices)))], in_pieces(vertices)),
            Plot::Band(lower, upper) => {
                // Across a log axis a band follows a trace, whose steps are drawn straight.
                let edge = |vertices: &[Xy]| {
                    if self.chart.across.is_log { vertices.to_vec() } else { in_pieces(vertices) }
                };
                let outline: Vec<Xy> = edge(lower).into_iter().chain(edge(upper).into_iter().rev()).collect();
                (vec![Shape::Area { points: places(&outline), ink, is_faint: true }], Vec::new())
            }
            Plot::Span(from, to) => (
                vec![Shape::rectangle(at(self.x(*from), TOP), at(self.x(*to), BOTTOM), ink, true)],
                Vec::new(),
            ),
            Plot::Level(up) => {
                (vec![line(layer, vec![at(self.left, self.y(*up)), at(RIGHT, self.y(*up))])], Vec::new())
            }
            Plot::Flag { across, .. } => (
                vec![line(layer, vec![at(self.x(*across), TOP - 3.0), at(self.x(*across), BOTTOM)])],
                Vec::new(),
            ),
        };
        self.drawing.shapes.extend(shapes);
        for value in hinted.into_iter().filter(|_| !layer.name.is_empty()) {
            let Chart { across, up, .. } = self.chart;
            let (x, y) = (across.unit.show(value.0), up.unit.show(value.1));
            let text = format!("{}: {} {y} at {} {x}", layer.name, up.name, across.name).into();
            let is_measured = !matches!(layer.plot, Plot::Curve(_));
            self.drawing.hints.push(Hint { place: self.place(value), text, is_measured });
        }
    }

    /// Leaves out each value whose marker another would hide.
    fn apart(&self, values: &[Xy]) -> Vec<Xy> {
        let mut taken = BTreeSet::new();
        let cell = |At { x, y }| ((x / GRAIN) as u32, (y / GRAIN) as u32);
        values.iter().copied().filter(|value| taken.insert(cell(self.place(*value)))).collect()
    }

    /// The lowest and the highest value in each column, so that no dip or spike is lost.
    fn extremes(&self, values: &[Xy]) -> Vec<Xy> {
        let column = |value: &Xy| (self.x(value.0) / GRAIN) as u32;
        let ends = |run: &[Xy]| {
            let mut run = run.to_vec();
            run.sort_by(|a, b| a.1.total_cmp(&b.1));
            run.drain(1..run.len().max(2) - 1);
            run.sort_by(|a, b| a.0.total_cmp(&b.0));
            run
        };
        values.chunk_by(|a, b| column(a) == column(b)).flat_map(ends).collect()
    }

    /// Flags whose tags would collide share one tag.
    fn draw_tags(&mut self) {
        let mut flags: Vec<Tag> = Vec::new();
        for layer in &self.chart.layers {
            if let Plot::Flag { across, tag, hint } = &layer.plot {
                let x = self.x(*across);
                flags.push(Tag { from: x, to: x, names: vec![tag], hints: vec![hint], ink: layer.ink });
            }
        }
        flags.sort_by(|a, b| a.from.total_cmp(&b.from));
        let mut tags: Vec<Tag> = Vec::new();
        for mut tag in flags {
            while let Some(mut last) =
                tags.pop_if(|last| last.middle() + last.extent() + tag.extent() > tag.middle())
            {
                last.names.append(&mut tag.names);
                last.hints.append(&mut tag.hints);
                let ink = if last.ink == Ink::Muted { tag.ink } else { last.ink };
                tag = Tag { to: tag.to, ink, ..last };
            }
            tags.push(tag);
        }
        for tag in tags {
            let join =
                |texts: &[&Text], by| texts.iter().map(|text| text.to_string()).collect::<Vec<_>>().join(by);
            let names =
                if tag.names.len() > Tag::MAX_NAMES { "…".to_owned() } else { join(&tag.names, ",") };
            self.drawing.label(at(tag.middle(), TOP - 6.0), names, Anchor::Middle, tag.ink, TYPE_SIZE);
            let text = join(&tag.hints, "; ").into();
            self.drawing.hints.push(Hint { place: at(tag.middle(), TOP - 9.0), text, is_measured: false });
        }
    }
}

struct Tag<'a> {
    from: f32,
    to: f32,
    names: Vec<&'a Text>,
    hints: Vec<&'a Text>,
    ink: Ink,
}

impl Tag<'_> {
    const MAX_NAMES: usize = 10;

    /// Half of the tag's width.
    fn extent(&self) -> f32 {
        let digits: f32 = self.names.iter().take(Self::MAX_NAMES).map(|name| name.len() as f32 + 0.5).sum();
        CHARACTER_WIDTH * digits / 2.0
    }

    fn middle(&self) -> f32 {
        ((self.from + self.to) / 2.0).min(WIDTH - self.extent()).max(0.0)
    }
}

/// The vertices, with even steps between them.
fn in_pieces(vertices: &[Xy]) -> Vec<Xy> {
    let (Some(first), Some(last)) = (vertices.first(), vertices.last()) else { return Vec::new() };
    let mut values = vec![*first];
    for pair in vertices.windows(2) {
        let (from, to) = (pair[0], pair[1]);
        let pieces =
            ((f64::from(CURVE_PIECES) * (to.0 - from.0) / (last.0 - first.0)) as u32).clamp(1, CURVE_PIECES);
        let shares = (1..=pieces).map(|piece| f64::from(piece) / f64::from(pieces));
        values
            .extend(shares.map(|share| (from.0 + share * (to.0 - from.0), from.1 + share * (to.1 - from.1))));
    }
    values
}

fn line(Layer { ink, plot, .. }: &Layer, points: Vec<At>) -> Shape {
    let (width, dashes) = match plot {
        Plot::Flag { .. } if *ink != Ink::Muted => (1.6, marker::dashes(*ink)),
        Plot::Flag { .. } => (0.7, &[2.0, 2.5][..]),
        Plot::Level(_) => (1.0, &[4.0, 3.0][..]),
        Plot::Trace(_) => (1.5, marker::dashes(*ink)),
        _ => (1.9, marker::dashes(*ink)),
    };
    Shape::Line { points, ink: *ink, width, dashes }
}

fn swatch(layer: &Layer) -> Drawing {
    let At { x: width, y: height } = SWATCH;
    let centre = at(width / 2.0, height / 2.0);
    let shape = match layer.plot {
        Plot::Points(_) => marker::point(centre, layer.ink),
        Plot::Crosses(_) => marker::cross(centre, layer.ink),
        Plot::Band(..) => Shape::rectangle(at(0.0, 2.0), at(width, height - 2.0), layer.ink, true),
        Plot::Span(..) => Shape::rectangle(at(5.0, 0.0), at(width - 5.0, height), layer.ink, true),
        Plot::Flag { .. } => line(layer, vec![at(centre.x, 0.0), at(centre.x, height)]),
        Plot::Trace(_) | Plot::Curve(_) | Plot::Level(_) => {
            line(layer, vec![at(0.0, centre.y), at(width, centre.y)])
        }
    };
    Drawing { shapes: vec![shape], ..Drawing::new(width, height) }
}
