//! Charts: what to plot, and its layout as shapes.

mod axis;
mod heat_map;
mod marker;
mod plot;

pub use self::heat_map::HeatMap;
use crate::drawing::{Drawing, Ink};
use crate::text::Text;
use crate::unit::Unit;

/// The width of every figure. At this width its type is legible on a phone.
const WIDTH: f32 = 380.0;
const TYPE_SIZE: f32 = 11.5;

/// A value across, and one up.
pub type Xy = (f64, f64);

/// A chart that has been laid out.
#[derive(Clone, Debug)]
pub struct Figure {
    pub(crate) title: Text,
    pub(crate) about: Text,
    pub(crate) drawing: Drawing,
    pub(crate) legend: Vec<LegendEntry>,
    pub(crate) words: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LegendEntry {
    pub swatch: Drawing,
    pub name: Text,
}

/// The legend entries of `figures`, without repeats.
pub(crate) fn legend(figures: &[Figure]) -> Vec<&LegendEntry> {
    let mut entries = Vec::new();
    for entry in figures.iter().flat_map(|figure| &figure.legend) {
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    entries
}

pub struct Chart {
    pub title: Text,
    /// One line on what the chart shows.
    pub about: Text,
    pub across: Scale,
    pub up: Scale,
    /// Layers are drawn from the back to the front.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
pub struct Scale {
    name: Text,
    unit: Unit,
    is_log: bool,
    included: Vec<f64>,
}

impl Scale {
    pub fn linear(name: impl Into<Text>, unit: Unit) -> Self {
        Self { name: name.into(), unit, is_log: false, included: Vec::new() }
    }

    /// Values of 0 sit on the axis.
    pub fn log(name: impl Into<Text>, unit: Unit) -> Self {
        Self { is_log: true, ..Self::linear(name, unit) }
    }

    /// Makes the axis reach `values` too, whatever the data.
    pub fn including(mut self, values: impl IntoIterator<Item = f64>) -> Self {
        self.included.extend(values);
        self
    }
}

pub struct Layer {
    /// The name in the legend and the hints. A layer with an empty name is in neither.
    name: Text,
    /// A series has its own marker and dashes too, so that colour is never needed.
    ink: Ink,
    plot: Plot,
}

impl Layer {
    pub fn new(name: impl Into<Text>, ink: Ink, plot: Plot) -> Self {
        Self { name: name.into(), ink, plot }
    }
}

pub enum Plot {
    Points(Vec<Xy>),
    Crosses(Vec<Xy>),
    /// Measured values, joined in order.
    Trace(Vec<Xy>),
    /// The vertices of a fit, in order.
    Curve(Vec<Xy>),
    /// The area between a lower edge and an upper one.
    Band(Vec<Xy>, Vec<Xy>),
    /// An upright band between two values across.
    Span(f64, f64),
    /// A level line.
    Level(f64),
    /// An upright line, with a few characters above it.
    Flag {
        across: f64,
        tag: Text,
        hint: Text,
    },
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::drawing::{At, Shape};

    fn figure(up: Scale, plots: impl IntoIterator<Item = Plot>) -> Figure {
        let layers = plots.into_iter().map(|plot| Layer::new("probe", Ink::Series(0), plot)).collect();
        let across = Scale::linear("vrate", Unit::Percent);
        Chart { title: "t".into(), about: "a".into(), across, up, layers }.into()
    }

    #[test]
    fn a_point_stands_at_its_ticks_and_tells_its_values() {
        let drawing = figure(
            Scale::log("p99", Unit::Seconds),
            [Plot::Points(vec![(0.0, 1e-4), (40.0, 1e-3), (100.0, 0.1)])],
        )
        .drawing;
        let tick = |label: &str| {
            let found = drawing.shapes.iter().find_map(|shape| match shape {
                Shape::Label { place, text, .. } if **text == *label => Some(*place),
                _ => None,
            });
            found.unwrap()
        };
        let hint = &drawing.hints[1];
        assert_eq!(&*hint.text, "probe: p99 1.00 ms at vrate 40.0%");
        assert!(hint.place.x == tick("40%").x && (hint.place.y - tick("1 ms").y).abs() < 5.0);
    }

    #[test]
    fn thinning_a_long_trace_keeps_its_one_dip() {
        let trace =
            (0..100_000).map(|second| (f64::from(second), if second == 54_321 { 3.0 } else { 100.0 }));
        let drawing = figure(Scale::linear("rate", Unit::Plain), [Plot::Trace(trace.collect())]).drawing;
        assert!(
            drawing.hints.len() < 1000 && drawing.hints.iter().any(|hint| hint.text.contains("rate 3.00"))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_numbers_stay_within_the_picture(
            points in prop::collection::vec((prop::num::f64::ANY, prop::num::f64::ANY), 0..6),
            is_log: bool,
        ) {
            let (x, y) = points.first().copied().unwrap_or_default();
            let plots = [
                Plot::Band(points.clone(), points.clone()),
                Plot::Curve(points.clone()),
                Plot::Trace(points.clone()),
                Plot::Points(points),
                Plot::Span(x, y),
                Plot::Level(y),
                Plot::Flag { across: x, tag: "1".into(), hint: "one".into() },
            ];
            let drawing = figure(Scale { is_log, ..Scale::linear("size", Unit::Bytes) }, plots).drawing;
            let is_within = |At { x, y }: &At| (0.0..=drawing.width).contains(x) && (0.0..=drawing.height).contains(y);
            prop_assert!(drawing.shapes.len() < 200);
            for shape in &drawing.shapes {
                let fits = match shape {
                    Shape::Line { points, .. } | Shape::Area { points, .. } => points.iter().all(is_within),
                    Shape::Disc { centre: place, .. } | Shape::Label { place, .. } => is_within(place),
                };
                prop_assert!(fits, "{shape:?}");
            }
        }
    }
}
