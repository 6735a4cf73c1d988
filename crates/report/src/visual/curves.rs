//! Every series of a sweep against vrate.

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::Scatter;
use isobench_document::chart::{Chart, Figure, Layer, Plot, Scale, Xy};
use isobench_document::{Block, Ink, Tone, Unit};
use isobench_model::dist::Direction;
use isobench_model::percentile::Percentile::P50;
use isobench_model::percentile::Statistic::At;
use isobench_model::percentile::{Percentile, Statistic};
use isobench_model::series::{Point, Series, SeriesName};
use isobench_model::tune::TuneResult;

use super::solutions::{mark, numbered};
use crate::text::percentile_label;
use crate::view::tune::is_recommended;

/// The heading of each group of charts after the first.
pub const GROUPS: [Option<&str>; 3] = [None, Some("Read latency"), Some("Write latency")];

/// How one series is drawn.
pub struct Axes {
    pub key: String,
    name: Option<SeriesName>,
    title: String,
    about: String,
    up: Scale,
    /// An index into [`GROUPS`].
    pub group: usize,
}

fn percentile(key: Statistic) -> String {
    if key == At(P50) { "median".to_owned() } else { percentile_label(key) }
}

impl Axes {
    /// The axes of every series, in the order in which to show them.
    pub fn all(result: &TuneResult) -> Vec<Self> {
        let mut all: Vec<Self> = result
            .named_series()
            .into_keys()
            .map(|key| Self::of(key, result.measured.criterion.percentile))
            .collect();
        all.sort_by_key(|axes| {
            SeriesName::defaults().position(|usual| Some(usual) == axes.name).unwrap_or(usize::MAX)
        });
        all
    }

    fn of(key: String, isol_pct: Percentile) -> Self {
        let name = SeriesName::stored_as(&key);
        let title = if name == Some(SeriesName::Isol) { format!("isol-{isol_pct}") } else { key.clone() };
        let linear = |unit, included: &[f64]| Scale::linear(&title, unit).including(included.iter().copied());
        let (about, up) = match name {
            Some(SeriesName::Mof) => {
                ("The service size carried; higher is better.".to_owned(), linear(Unit::Plain, &[1.0]))
            }
            Some(SeriesName::Amof) => {
                ("The size protected; higher is better.".to_owned(), linear(Unit::Plain, &[1.0]))
            }
            Some(SeriesName::AmofDelta) => {
                ("MOF less aMOF; lower is better.".to_owned(), linear(Unit::Plain, &[0.0, 0.1]))
            }
            Some(SeriesName::Isol | SeriesName::IsolAt(_)) => {
                ("The request rate kept; higher is better.".to_owned(), linear(Unit::Share, &[0.8, 1.0]))
            }
            Some(SeriesName::LatImp) => {
                ("The rise in request latency; lower is better.".to_owned(), linear(Unit::Share, &[0.0, 0.1]))
            }
            Some(SeriesName::WorkCsv) => {
                ("The disk time put to use; higher is better.".to_owned(), linear(Unit::Share, &[0.0, 1.0]))
            }
            Some(SeriesName::Missing) => {
                ("Seconds without a sample; lower is better.".to_owned(), linear(Unit::Share, &[0.0, 0.01]))
            }
            Some(SeriesName::Latency(_, each, over)) => (
                format!("Each second's {}; the {} over time.", percentile(At(each)), percentile(over)),
                Scale::log(&title, Unit::Seconds),
            ),
            None => (String::new(), linear(Unit::Plain, &[])),
        };
        let group = match name {
            Some(SeriesName::Latency(Direction::Read, ..)) => 1,
            Some(SeriesName::Latency(Direction::Write, ..)) => 2,
            _ => 0,
        };
        Self { key, name, title, about, up, group }
    }

    /// All charts share an axis: that of [`vrate_span`].
    pub fn figure(&self, span: [f64; 2], layers: Vec<Layer>) -> Figure {
        let across = Scale::linear("scale", Unit::Percent).including(span);
        Chart {
            title: (&self.title).into(),
            about: (&self.about).into(),
            across,
            up: self.up.clone(),
            layers,
        }
        .into()
    }
}

/// The span starts at 0, unless that would crowd a sweep of high vrates into a corner.
pub fn vrate_span<'a>(results: impl IntoIterator<Item = &'a TuneResult>) -> [f64; 2] {
    const CROWDED_FROM: f64 = 40.0;
    let shown = results.into_iter().flat_map(|result| {
        let probes = result.named_series().into_values().flat_map(Series::samples).map(|point| point.x);
        let lowest_scales = result
            .solved
            .solutions
            .values()
            .map(|solution| solution.scale_interval.map_or(solution.scale_factor, |(low, _)| low));
        probes.chain(lowest_scales.map(|scale| 100.0 * scale))
    });
    let [low, high] = shown.fold([100.0, 100.0], |[low, high], vrate| [vrate.min(low), vrate.max(high)]);
    [if low < CROWDED_FROM { 0.0 } else { (low / 10.0 - 0.5).floor() * 10.0 }, high]
}

pub fn values(points: &[Point]) -> Vec<Xy> {
    points.iter().map(|point| (point.x, point.y)).collect()
}

/// The charts of the first of [`GROUPS`], and then those of latency. Each group is one block of figures.
pub fn grouped(all: &[Axes], figure: impl Fn(&Axes) -> Figure) -> [Vec<Block>; 2] {
    let mut parts = [Vec::new(), Vec::new()];
    for (group, heading) in GROUPS.into_iter().enumerate() {
        let figures: Vec<Figure> = all.iter().filter(|axes| axes.group == group).map(&figure).collect();
        if !figures.is_empty() {
            let blocks = &mut parts[group.min(1)];
            blocks.extend(heading.map(|heading| Block::Heading(heading.into())));
            blocks.push(Block::Figures(figures));
        }
    }
    parts
}

/// Returns the two lists of blocks that [`grouped`] does.
pub(super) fn blocks(result: &TuneResult) -> [Vec<Block>; 2] {
    let (span, series) = (vrate_span([result]), result.named_series());
    let (empty, drawn): (Vec<_>, Vec<_>) =
        Axes::all(result).into_iter().partition(|axes| series[&axes.key].samples().is_empty());
    if drawn.is_empty() {
        return Default::default();
    }
    let [charts, latency] =
        grouped(&drawn, |axes| axes.figure(span, layers(result, axes.name, series[&axes.key])));
    let empty: Vec<&str> = empty.iter().map(|axes| axes.title.as_str()).collect();
    let lacking = (!empty.is_empty()).then(|| {
        Block::Note(Tone::Warning, format!("No probe gave a value for {}.", empty.join(", ")).into())
    });
    let names: Vec<String> = numbered(result)
        .iter()
        .map(|(number, name, solution)| format!("{number}\u{a0}{name}{}", mark(result, solution)))
        .collect();
    let key = (!names.is_empty()).then(|| format!(" The numbers mark the solutions: {}.", names.join(", ")));
    let about = Block::paragraph(format!(
        "Each point is a probe: a measurement at one scale.{}",
        key.unwrap_or_default()
    ));
    [[about].into_iter().chain(lacking).chain(charts).collect(), latency]
}

fn layers(result: &TuneResult, name: Option<SeriesName>, series: &Series) -> Vec<Layer> {
    let (ink, curve, mut layers) = (Ink::Series(0), values(&series.lines.points), Vec::new());
    if let Some((low, high)) = result.recommended().and_then(|solution| solution.scale_interval) {
        layers.push(Layer::new(
            "90% interval of the recommended solution",
            Ink::Accent,
            Plot::Span(100.0 * low, 100.0 * high),
        ));
    }
    if let Some(scatter) = name.and_then(|name| Scatter::of(name, series)) {
        let (lower, upper) =
            curve.iter().map(|(x, y)| ((*x, scatter.around(*y).0), (*x, scatter.around(*y).1))).unzip();
        layers.push(Layer::new("band that holds 9 probes in 10", ink, Plot::Band(lower, upper)));
    }
    if name == Some(SeriesName::Isol) {
        layers.push(Layer::new("threshold", Ink::Text, Plot::Level(result.measured.criterion.threshold)));
    }
    for (number, name, solution) in numbered(result) {
        let (legend, ink) = match is_recommended(result, name) {
            true => ("recommended solution", Ink::Accent),
            false => ("solution, by its number", Ink::Muted),
        };
        let hint = format!(
            "{number}. {name} at {}{}",
            Unit::Share.show(solution.scale_factor),
            mark(result, solution)
        )
        .into();
        let flag = Plot::Flag { across: 100.0 * solution.scale_factor, tag: number.to_string().into(), hint };
        layers.push(Layer::new(legend, ink, flag));
    }
    layers.extend([
        Layer::new("fitted curve", ink, Plot::Curve(curve)),
        Layer::new("outlier", Ink::Series(1), Plot::Crosses(values(&series.outliers))),
        Layer::new("probe", ink, Plot::Points(values(&series.data))),
    ]);
    layers
}
