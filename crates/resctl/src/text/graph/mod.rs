//! The series of `iocost-tune`, drawn in characters.

mod axis;

use isobench_model::series::{Point, Series, SeriesName};
use isobench_model::tune::TuneResult;
use isobench_report::text::{Page, put};

use self::axis::Axis;

const COLUMNS: usize = 80;
/// The rows above the horizontal axis, which is row 0.
const ROWS: usize = 24;
#[rustfmt::skip]
const USUAL_ORDER: [&str; 18] = [
    "MOF", "isol", "aMOF", "aMOF-delta", "lat-imp", "work-csv",
    "rlat-50-mean", "rlat-99-mean", "rlat-50-99", "rlat-99-99", "rlat-50-100", "rlat-100-100",
    "wlat-50-mean", "wlat-99-mean", "wlat-50-99", "wlat-99-99", "wlat-50-100", "wlat-100-100",
];

pub fn write_all(page: &mut Page, result: &TuneResult) {
    page.heading("Graphs (square: fitted line, circle: data points, cross: rejected)");
    let mut all: Vec<_> = result.named_series().into_iter().collect();
    all.sort_by_key(|(name, _)| USUAL_ORDER.iter().position(|usual| usual == name).unwrap_or(usize::MAX));
    for (name, series) in all {
        let graph = Graph::new(&name, series, result);
        if series.data.is_empty() && series.outliers.is_empty() {
            put!(page, "{}: no samples", graph.title);
        } else {
            graph.write(page);
        }
        page.gap();
    }
}

struct Graph<'a> {
    title: String,
    series: &'a Series,
    /// The factor from the stored values to those shown: percent, milliseconds or a plain factor.
    scale: f64,
    floor: f64,
}

impl<'a> Graph<'a> {
    fn new(name: &str, series: &'a Series, result: &TuneResult) -> Self {
        let gib = result.measured.mem_profile.unwrap_or(0);
        let (title, scale, floor) = match SeriesName::stored_as(name) {
            Some(SeriesName::Mof | SeriesName::Amof) => (format!("{name}@{gib}"), 1.0, 1.0),
            Some(SeriesName::AmofDelta) => (format!("{name}@{gib}"), 1.0, 0.0),
            Some(SeriesName::Isol) => (format!("isol-{}", result.measured.criterion.percentile), 100.0, 0.0),
            Some(SeriesName::Latency(..)) => (name.to_owned(), 1000.0, 0.0),
            _ => (name.to_owned(), 100.0, 0.0),
        };
        Self { title, series, scale, floor }
    }

    fn write(&self, page: &mut Page) {
        let Series { data, outliers, lines, .. } = self.series;
        let points = || data.iter().chain(outliers).chain(&lines.points);
        let across = Axis::covering(0.0, points().map(|point| point.x), COLUMNS - 1);
        let up = Axis::covering(self.floor, points().map(|point| point.y * self.scale), ROWS);
        let grid = self.draw(&across, &up);

        let ticks = up.ticks();
        let width = ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0).clamp(3, 12);
        let title: Vec<char> = self.title.chars().take(ROWS).collect();
        let title_top = (ROWS + title.len()) / 2;
        for (row, cells) in grid.iter().enumerate().rev() {
            let letter = title_top.checked_sub(row).and_then(|index| title.get(index)).unwrap_or(&' ');
            let label = ticks.iter().find(|(cell, _)| *cell == row).map(|(_, label)| label.as_str());
            let edge = match (row, label) {
                (0, label) => format!("{}+", label.unwrap_or_default()),
                (_, Some(label)) => format!("{label}-|"),
                (_, None) => "|".to_owned(),
            };
            put!(page, " {letter} {edge:>0$}{1}", width + 2, cells.iter().collect::<String>());
        }

        let margin = width + 5;
        let (mut marks, mut labels) = (String::new(), String::new());
        for (column, label) in across.ticks() {
            marks = format!("{marks:0$}|", margin + column);
            labels = format!("{labels:0$}{label}", (margin + column).saturating_sub(label.len() / 2));
        }
        page.line(&marks);
        page.line(&labels);
        put!(page, "{:margin$}{:^COLUMNS$}", "", self.caption());
    }

    /// The grid's rows count from the bottom. Samples cover the curve.
    fn draw(&self, across: &Axis, up: &Axis) -> Vec<[char; COLUMNS]> {
        let mut grid = vec![[' '; COLUMNS]; ROWS + 1];
        grid[0].fill('-');
        let mut mark = |point: Point, mark| grid[up.cell(point.y * self.scale)][across.cell(point.x)] = mark;
        let Series { data, outliers, lines, .. } = self.series;
        if let (Some(first), Some(last)) = (lines.points.first(), lines.points.last()) {
            // Several steps to a column, so that a steep slope has no gaps.
            const STEPS: usize = 4 * COLUMNS;
            for step in 0..=STEPS {
                let x = first.x + (last.x - first.x) * step as f64 / STEPS as f64;
                mark(Point { x, y: lines.at(x) }, '■');
            }
        }
        outliers.iter().for_each(|point| mark(*point, '×'));
        data.iter().for_each(|point| mark(*point, '●'));
        grid
    }

    fn caption(&self) -> String {
        let vertices = &self.series.lines.points;
        let (Some(first), Some(last)) = (vertices.first(), vertices.last()) else {
            return "vrate (no fitted line)".to_owned();
        };
        let heights = || vertices.iter().map(|vertex| vertex.y * self.scale);
        let (min, max) =
            (heights().fold(f64::INFINITY, f64::min), heights().fold(f64::NEG_INFINITY, f64::max));
        let knees: Vec<String> = vertices.windows(3).map(|three| format!("{:.1}", three[1].x)).collect();
        let knees = if knees.is_empty() { String::new() } else { format!(" infls={}", knees.join(",")) };
        let error = self.series.error * self.scale;
        format!("vrate {:.1}-{:.1} (min={min:.3} max={max:.3}{knees} err={error:.3})", first.x, last.x)
    }
}
