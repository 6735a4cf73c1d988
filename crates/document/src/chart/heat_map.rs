//! A table of values, each on a colour that darkens with its logarithm.

use super::{Figure, WIDTH};
use crate::drawing::{Anchor, Drawing, Hint, Ink, Shape, at};
use crate::text::Text;
use crate::unit::Unit;

const LEFT: f32 = 50.0;
const TOP: f32 = 32.0;
const ROW: f32 = 16.0;
const HEAD_SIZE: f32 = 10.5;
const CELL_SIZE: f32 = 9.5;
/// Each colour is darker than the last, so that the order shows without hue.
const RAMP: [[u8; 3]; 5] = [[255, 250, 214], [252, 208, 120], [236, 130, 84], [165, 52, 110], [48, 18, 82]];
/// The share of [`RAMP`] beyond which white type has the better contrast.
const DARK: f64 = 0.63;

pub struct HeatMap {
    pub title: Text,
    pub about: Text,
    /// What the columns stand for.
    pub across: Text,
    pub columns: Vec<Text>,
    /// Each row's name and values.
    pub rows: Vec<(Text, Vec<Option<f64>>)>,
    pub unit: Unit,
    /// The values with the lightest and the darkest colour.
    pub range: (f64, f64),
}

impl From<HeatMap> for Figure {
    fn from(map: HeatMap) -> Self {
        let mut drawing = Drawing::new(WIDTH, TOP + ROW * map.rows.len() as f32 + 2.0);
        let step = (WIDTH - LEFT) / map.columns.len().max(1) as f32;
        let middle = |column: usize| LEFT + step * (column as f32 + 0.5);
        drawing.label(
            at((LEFT + WIDTH) / 2.0, 11.0),
            map.across.clone(),
            Anchor::Middle,
            Ink::Muted,
            HEAD_SIZE,
        );
        for (column, name) in map.columns.iter().enumerate() {
            drawing.label(at(middle(column), TOP - 5.0), name.clone(), Anchor::Middle, Ink::Muted, HEAD_SIZE);
        }
        for (row, (row_name, values)) in map.rows.iter().enumerate() {
            let top = TOP + ROW * row as f32;
            let baseline = top + 11.0;
            drawing.label(at(LEFT - 5.0, baseline), row_name.clone(), Anchor::End, Ink::Muted, HEAD_SIZE);
            for (column, (name, value)) in map.columns.iter().zip(values).enumerate() {
                let Some(value) = *value else { continue };
                let heat = ((value / map.range.0).ln() / (map.range.1 / map.range.0).ln()).clamp(0.0, 1.0);
                let (x, shown) = (middle(column), map.unit.show(value));
                let (from, to) = (at(x - step / 2.0, top), at(x + step / 2.0 - 0.8, top + ROW - 0.8));
                drawing.shapes.push(Shape::rectangle(from, to, colour(heat), false));
                let ink = Ink::Fixed(if heat > DARK { [255; 3] } else { [0; 3] });
                drawing.label(
                    at(x - 0.4, baseline),
                    map.unit.show_short(value),
                    Anchor::Middle,
                    ink,
                    CELL_SIZE,
                );
                let text = format!("{row_name}, {name} {}: {shown}", map.across).into();
                drawing.hints.push(Hint { place: at(x, top + ROW / 2.0), text, is_measured: true });
            }
        }
        let words = vec![map.title.clone(), map.about.clone()];
        Self { title: map.title, about: map.about, drawing, legend: Vec::new(), words }
    }
}

fn colour(heat: f64) -> Ink {
    let position = if heat.is_nan() { 0.0 } else { heat * (RAMP.len() - 1) as f64 };
    let (from, to) = (RAMP[position.floor() as usize], RAMP[position.ceil() as usize]);
    let blend = |part: usize| {
        f64::from(from[part]) + position.fract() * (f64::from(to[part]) - f64::from(from[part]))
    };
    Ink::Fixed([0, 1, 2].map(|part| blend(part).round() as u8))
}
