//! Polylines over vrate. "Level" always means exactly equal heights.

use isobench_model::series::{Lines, Point, Series, height, line_at};

/// The vrate at which the model applies unscaled, in percent.
pub const FULL_SPEED: f64 = 100.0;
/// Cuts closer than this count as one.
const RESOLUTION: f64 = 0.25;

/// The vrates from `low` to `high`, in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VrateSpan {
    pub low: f64,
    pub high: f64,
}

impl VrateSpan {
    pub fn point(vrate: f64) -> Self {
        Self { low: vrate, high: vrate }
    }

    pub fn hold_both(self, other: Self) -> Self {
        Self { low: self.hold(other.low), high: self.hold(other.high) }
    }

    pub fn hold(self, vrate: f64) -> f64 {
        vrate.max(self.low).min(self.high)
    }
}

/// A polyline of at least one vertex, in order of rising `x`.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve(Vec<Point>);

impl Curve {
    pub fn new(vertices: Vec<Point>) -> Option<Self> {
        (!vertices.is_empty()).then_some(Self(vertices))
    }

    /// The samples and their curve, as a result stores them.
    pub fn series(curve: Option<Self>, data: Vec<Point>, outliers: Vec<Point>) -> Series {
        let lines = curve.map(Self::into_lines).unwrap_or_default();
        let error = error(&lines.points, &[data.as_slice(), &outliers].concat());
        Series { data, outliers, lines, error }
    }

    pub fn vertices(&self) -> &[Point] {
        &self.0
    }

    fn into_lines(self) -> Lines {
        let VrateSpan { low, high } = self.range();
        Lines { points: self.0, range: (low, high) }
    }

    pub fn range(&self) -> VrateSpan {
        VrateSpan { low: self.0[0].x, high: self.0[self.0.len() - 1].x }
    }

    pub fn at(&self, x: f64) -> f64 {
        height(&self.0, x)
    }

    pub fn is_level(&self) -> bool {
        self.0.iter().all(|vertex| vertex.y == self.0[0].y)
    }

    pub fn first_minimum(&self) -> Point {
        self.pick(|vertex, best| vertex < best)
    }

    pub fn last_minimum(&self) -> Point {
        self.pick(|vertex, best| vertex <= best)
    }

    pub fn first_maximum(&self) -> Point {
        self.pick(|vertex, best| vertex > best)
    }

    pub fn last_maximum(&self) -> Point {
        self.pick(|vertex, best| vertex >= best)
    }

    fn pick(&self, beats: impl Fn(f64, f64) -> bool) -> Point {
        self.0.iter().fold(self.0[0], |best, vertex| if beats(vertex.y, best.y) { *vertex } else { best })
    }

    /// The part within `window`, or `None` if they do not overlap.
    pub fn clipped(&self, window: VrateSpan) -> Option<Self> {
        let (low, high) = (self.range().low.max(window.low), self.range().high.min(window.high));
        let end = |x| Point { x, y: self.at(x) };
        let inner = self.0.iter().copied().filter(|vertex| low < vertex.x && vertex.x < high);
        let last = (low < high).then(|| end(high));
        (low <= high).then(|| Self([end(low)].into_iter().chain(inner).chain(last).collect()))
    }

    /// Carries the end segments on until the curve covers `window`. A lone vertex goes on level.
    pub fn extended(mut self, window: VrateSpan) -> Self {
        let range = self.range();
        if let [only] = self.0[..] {
            self.0.push(only);
        }
        let last = self.0.len() - 1;
        if window.low < range.low {
            self.0[0] = Point { x: window.low, y: line_at(self.0[1], self.0[0], window.low) };
        }
        if window.high > range.high {
            self.0[last] = Point { x: window.high, y: line_at(self.0[last - 1], self.0[last], window.high) };
        }
        self.0.dedup();
        self
    }

    /// The vrate of `vertex`, moved by the share `margin` if it is a knee: towards its level side.
    pub fn with_margin(&self, vertex: Point, margin: f64) -> f64 {
        let around = self.0.windows(3).find(|three| three[1] == vertex);
        let factor = match around.map(|three| (three[0].y == vertex.y, three[2].y == vertex.y)) {
            Some((true, false)) => 1.0 - margin,
            Some((false, true)) => 1.0 + margin,
            _ => 1.0,
        };
        self.range().hold(vertex.x * factor)
    }
}

/// √(Σ residual²) / n, or 0 without samples.
pub fn error(vertices: &[Point], samples: &[Point]) -> f64 {
    let squares = samples.iter().fold(0.0, |sum, p| sum + (p.y - height(vertices, p.x)).powi(2));
    squares.sqrt() / samples.len().max(1) as f64
}

/// How many vrates the fit can tell apart among `samples`, which are sorted.
pub fn count_vrates(samples: &[Point]) -> usize {
    let mut scan = Scan::default();
    samples.iter().filter(|sample| scan.takes(sample.x)).count()
}

/// One ascending pass over cuts, which skips those too close to the last one taken.
#[derive(Default)]
pub struct Scan {
    last: Option<f64>,
}

impl Scan {
    pub fn takes(&mut self, cut: f64) -> bool {
        let far_enough = self.last.is_none_or(|last| cut - last >= RESOLUTION);
        if far_enough {
            self.last = Some(cut);
        }
        far_enough
    }
}

/// The kernel takes two decimals.
pub fn round(percent: f64) -> f64 {
    (percent * 100.0).round() / 100.0
}
