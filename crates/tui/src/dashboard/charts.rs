//! The two charts: the latest seconds, and what the whole run has found.

use isobench_model::event::ProbeFigures;
use isobench_model::search::Outcome;
use isobench_report::Unit;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Axis, Block, Dataset, GraphType, Widget};

use crate::look::Look;
use crate::status::{ShownSecond, Status};

const HEADROOM: f64 = 1.1;
/// The frame and the labels of the upright axis.
const BORDER_COLUMNS: u16 = 8;
const MIN_HOG_SECONDS: usize = 30;

/// A series has its own symbol, which tells it apart without colour.
struct Series {
    name: &'static str,
    /// Without a symbol, the series is the finest line that the terminal can draw.
    symbol: Option<char>,
    colour: Color,
    is_joined: bool,
    points: Vec<(f64, f64)>,
}

pub struct Chart {
    title: String,
    look: Look,
    across: ([f64; 2], [String; 2]),
    unit: Unit,
    floor: f64,
    series: Vec<Series>,
}

impl Series {
    fn line(name: &'static str, symbol: Option<char>, colour: Color, points: Vec<(f64, f64)>) -> Self {
        Self { name, symbol, colour, is_joined: true, points }
    }

    fn marks(name: &'static str, symbol: char, colour: Color, points: Vec<(f64, f64)>) -> Self {
        Self { is_joined: false, ..Self::line(name, Some(symbol), colour, points) }
    }
}

/// The request rate against its target, or the disk's throughput while there is no service.
pub fn latest(status: &Status, look: Look, width: u16) -> Chart {
    let seconds = 2 * usize::from(width.saturating_sub(BORDER_COLUMNS));
    let recent = || (0..seconds).zip(status.readings.iter().rev());
    let points = |value: fn(&ShownSecond) -> Option<f64>| {
        recent().filter_map(|(age, then)| Some((-(age as f64), value(then)?))).collect()
    };
    let across = ([-(seconds as f64), 0.0], [format!("{seconds} s ago"), "now".to_owned()]);
    let (title, unit, series) = if recent().any(|(_, then)| then.rps.is_some()) {
        let now = status.readings.back().copied().unwrap_or_default();
        let target = now.target_rps.map(|target| format!(" of {target:.0}")).unwrap_or_default();
        let series = vec![
            Series::marks("target", '-', Color::Reset, points(|then| then.target_rps)),
            Series::line("served", None, Color::Cyan, points(|then| then.rps)),
        ];
        (format!("Requests/s: {:.0}{target}", now.rps.unwrap_or(0.0)), Unit::Whole, series)
    } else {
        let series = vec![
            Series::line("writes", Some('+'), Color::Yellow, points(|then| Some(then.write_bps))),
            Series::line("reads", None, Color::Cyan, points(|then| Some(then.read_bps))),
        ];
        ("Disk throughput".to_owned(), Unit::BytesPerSecond, series)
    };
    Chart { title, look, across, unit, floor: 0.0, series }
}

/// Charts a search's trials, a sweep's curve, or else the runs beside the hog. Returns `None` before any has begun.
pub fn overview(status: &Status, look: Look) -> Option<Chart> {
    if status.is_search {
        return Some(trials(&status.trials, look));
    }
    if status.has_sweep {
        return Some(curve(&status.probes, look));
    }
    let seconds =
        status.beside_hog.iter().map(Vec::len).max().filter(|longest| *longest > 0)?.max(MIN_HOG_SECONDS);
    let [off, on] =
        status.beside_hog.each_ref().map(|rates| (0..).map(f64::from).zip(rates.iter().copied()).collect());
    Some(Chart {
        title: "Requests/s beside the hog".to_owned(),
        look,
        across: ([0.0, seconds as f64], ["0".to_owned(), format!("{seconds} s")]),
        unit: Unit::Whole,
        floor: 0.0,
        series: vec![
            Series::line("iocost off", Some('x'), Color::Yellow, off),
            Series::line("iocost on", None, Color::Cyan, on),
        ],
    })
}

fn trials(trials: &[(f64, Outcome, Option<f64>)], look: Look) -> Chart {
    let marks = |outcome: Outcome, name, mark, color| {
        let alike = trials.iter().filter(|trial| trial.1 == outcome);
        Series::marks(
            name,
            mark,
            color,
            alike.map(|(vrate, _, isol)| (*vrate, 100.0 * isol.unwrap_or(0.0))).collect(),
        )
    };
    let widest = trials.iter().map(|trial| trial.0).fold(100.0, f64::max);
    Chart {
        title: format!("% of the rate kept: {} tried", trials.len()),
        look,
        across: ([0.0, widest], ["0".to_owned(), format!("scale {widest:.0}%")]),
        unit: Unit::Whole,
        floor: 0.0,
        series: vec![
            marks(Outcome::Protected, "protected", 'o', Color::Cyan),
            marks(Outcome::Disturbed, "disturbed", 'x', Color::Yellow),
            marks(Outcome::Starved, "starved", '-', Color::Reset),
        ],
    }
}

fn curve(probes: &[ProbeFigures], look: Look) -> Chart {
    let points = |value: &dyn Fn(&ProbeFigures) -> Option<f64>| {
        let mut points: Vec<(f64, f64)> =
            probes.iter().filter_map(|probe| probe.vrate.zip(value(probe))).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points
    };
    let widest = probes.iter().filter_map(|probe| probe.vrate).fold(100.0, f64::max);
    let floor = probes.iter().map(|probe| probe.amof.unwrap_or(probe.mof)).fold(1.0, f64::min);
    let (mofs, amofs) = (points(&|probe| Some(probe.mof)), points(&|probe| probe.amof));
    Chart {
        title: format!("The curve so far: {} measured", mofs.len()),
        look,
        across: ([0.0, widest], ["0".to_owned(), format!("scale {widest:.0}%")]),
        unit: Unit::Plain,
        floor,
        series: vec![
            Series::line("", Some('·'), Color::Cyan, amofs.clone()),
            Series::marks("MOF", '+', Color::Reset, mofs),
            Series::marks("aMOF", 'o', Color::Cyan, amofs),
            Series::marks(
                "unprotected",
                'x',
                Color::Yellow,
                points(&|probe| probe.amof.is_none().then_some(floor)),
            ),
        ],
    }
}

impl Widget for Chart {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let (line, line_key) =
            if self.look.has_unicode { (Marker::Braille, '⠤') } else { (Marker::Custom('*'), '*') };
        let highest = self
            .series
            .iter()
            .flat_map(|series| &series.points)
            .map(|point| point.1)
            .fold(self.floor, f64::max);
        let top = if highest > self.floor {
            self.floor + HEADROOM * (highest - self.floor)
        } else {
            self.floor + 1.0
        };
        let datasets = self.series.iter().map(|series| {
            let kind = if series.is_joined { GraphType::Line } else { GraphType::Scatter };
            Dataset::default()
                .marker(series.symbol.map_or(line, Marker::Custom))
                .graph_type(kind)
                .fg(series.colour)
                .data(&series.points)
        });
        let named = self.series.iter().filter(|series| !series.name.is_empty());
        let keys = named.map(|series| {
            format!(" {} {} ", series.symbol.unwrap_or(line_key), series.name).fg(series.colour)
        });
        let frame = Block::bordered()
            .title(format!(" {} ", self.title).bold())
            .title_bottom(Line::from(keys.collect::<Vec<Span>>()));
        widgets::Chart::new(datasets.collect())
            .block(frame)
            .x_axis(Axis::default().bounds(self.across.0).labels(self.across.1.clone()))
            .y_axis(
                Axis::default()
                    .bounds([self.floor, top])
                    .labels([self.floor, top].map(|end| self.unit.show(end))),
            )
            .render(area, buffer);
    }
}
