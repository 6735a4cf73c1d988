//! The search for the polyline that fits best. The order of the candidates settles ties, and so is
//! part of the classic numbers.

mod peak;

use isobench_analysis::tune::{Curve, Scan, count_vrates, error};
use isobench_model::series::Point;

use super::screen::Screen;

/// The least width of a piece, in percent of vrate.
pub const MIN_PIECE: f64 = 10.0;
/// The search takes time with the fourth power of the cuts. Beyond this many vrates or
/// [`MAX_EXHAUSTIVE_SAMPLES`], as in a large merge, it tries only this many cuts, evenly spread.
/// Every sample still counts.
const MAX_CUTS: usize = 101;
const MAX_EXHAUSTIVE_SAMPLES: usize = 250;
/// A fit this close, as a share of the level, leaves only rounding to improve on.
const NEGLIGIBLE_ERROR: f64 = 1e-9;
/// Each segment must lower the error by this factor to be worth having.
const SEGMENT_PENALTY: f64 = 1.025;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Any,
    Rising,
    Falling,
    Peak,
}

impl Shape {
    fn holds(self, vertices: &[Point]) -> bool {
        match self {
            Self::Rising => vertices.is_sorted_by(|a, b| a.y <= b.y),
            Self::Falling => vertices.is_sorted_by(|a, b| a.y >= b.y),
            // A bug kept from resctl-bench: its check for a peak passes everything, valleys too.
            // Mending it would move the classic isolated-bandwidth solution.
            Self::Peak | Self::Any => true,
        }
    }
}

/// The best curve for `samples`, which are sorted; `None` without any.
pub fn best(samples: &[Point], shape: Shape) -> Option<Curve> {
    let (start, end, level) = (samples.first()?.x, samples.last()?.x, mean(samples));
    if start == end {
        return Curve::new(vec![Point { x: start, y: level }]);
    }
    let best = vec![Point { x: start, y: level }, Point { x: end, y: level }];
    let (screen, score) = (Screen::new(samples), error(&best, samples));
    let cuttable = (0..=samples.len()).collect();
    let mut search = Search { samples, start, end, cuttable, shape, screen, best, score };
    if samples.len() > MAX_EXHAUSTIVE_SAMPLES || count_vrates(samples) > MAX_CUTS {
        if score <= NEGLIGIBLE_ERROR * level.abs() {
            return Curve::new(search.best);
        }
        search.thin_cuts();
    }
    if shape == Shape::Peak && samples.len() > 3 {
        peak::offer_all(&mut search);
    } else {
        search.offer_ordinary();
    }
    Curve::new(search.best)
}

pub fn mean(samples: &[Point]) -> f64 {
    samples.iter().map(|p| p.y).sum::<f64>() / samples.len() as f64
}

/// A straight line through `hinge`.
#[derive(Clone, Copy)]
pub struct Line {
    pub hinge: Point,
    pub slope: f64,
}

impl Line {
    /// The best line through `hinge`. Its slope is NaN if every sample has the hinge's vrate.
    pub fn hinged(hinge: Point, samples: &[Point]) -> Self {
        let rise: f64 = samples.iter().map(|p| (p.x - hinge.x) * (p.y - hinge.y)).sum();
        let run: f64 = samples.iter().map(|p| (p.x - hinge.x).powi(2)).sum();
        Self { hinge, slope: rise / run }
    }

    pub fn least_squares(samples: &[Point]) -> Self {
        let x = samples.iter().map(|p| p.x).sum::<f64>() / samples.len() as f64;
        Self::hinged(Point { x, y: mean(samples) }, samples)
    }

    pub fn at(self, x: f64) -> Point {
        Point { x, y: self.hinge.y + self.slope * (x - self.hinge.x) }
    }
}

pub struct Search<'a> {
    pub samples: &'a [Point],
    pub start: f64,
    pub end: f64,
    /// The sample indices, from 0 to their count, at whose cuts a piece may end.
    pub cuttable: Vec<usize>,
    shape: Shape,
    screen: Screen<'a>,
    best: Vec<Point>,
    score: f64,
}

impl Search<'_> {
    /// A cut lies midway between the sample at `index` and the one before it, or at an end of the range.
    pub fn cut(&self, index: usize) -> f64 {
        match self.samples.get(index) {
            None => self.end,
            Some(_) if index == 0 => self.start,
            Some(sample) => (self.samples[index - 1].x + sample.x) / 2.0,
        }
    }

    /// Keeps the first cut in each of [`MAX_CUTS`] equal stretches, and the end.
    fn thin_cuts(&mut self) {
        let stretch =
            |index| ((self.cut(index) - self.start) / (self.end - self.start) * MAX_CUTS as f64) as usize;
        let mut cuttable: Vec<usize> = (0..self.samples.len()).collect();
        cuttable.dedup_by_key(|index| stretch(*index));
        cuttable.push(self.samples.len());
        self.cuttable = cuttable;
    }

    pub fn offer(&mut self, vertices: &[Point]) {
        let valid = vertices.iter().all(|vertex| vertex.y > 0.0)
            && vertices.is_sorted_by(|a, b| a.x < b.x)
            && self.shape.holds(vertices);
        let penalty = SEGMENT_PENALTY.powi(vertices.len() as i32 - 1);
        let squares_to_beat = (self.score / penalty * self.samples.len() as f64).powi(2);
        if !valid || self.screen.rules_out(vertices, squares_to_beat) {
            return;
        }
        let score = error(vertices, self.samples) * penalty;
        if score < self.score {
            (self.best, self.score) = (vertices.to_vec(), score);
        }
    }

    pub fn offer_straight_line(&mut self) {
        let line = Line::least_squares(self.samples);
        self.offer(&[line.at(self.start), line.at(self.end)]);
    }

    /// The indices whose cuts leave room for a piece after `from` and for one before the end.
    fn cuts_after(&self, from: f64) -> Vec<usize> {
        let mut scan = Scan::default();
        let has_room = |cut: f64| cut - from >= MIN_PIECE && self.end - cut >= MIN_PIECE;
        self.cuttable.iter().copied().filter(|&i| has_room(self.cut(i)) && scan.takes(self.cut(i))).collect()
    }

    fn offer_ordinary(&mut self) {
        let Self { samples, start, end, .. } = *self;
        if samples.len() > 3 {
            self.offer_straight_line();
        }
        let cuts = self.cuts_after(start);
        for &index in &cuts {
            let ((left, right), x) = (samples.split_at(index), self.cut(index));
            let tail = Line::hinged(Point { x, y: mean(left) }, right);
            if tail.slope != 0.0 {
                self.offer(&[Point { x: start, ..tail.hinge }, tail.hinge, tail.at(end)]);
            }
            let head = Line::hinged(Point { x, y: mean(right) }, left);
            if head.slope != 0.0 {
                self.offer(&[head.at(start), head.hinge, Point { x: end, ..head.hinge }]);
            }
        }
        for &first in &cuts {
            let foot = Point { x: self.cut(first), y: mean(&samples[..first]) };
            for second in self.cuts_after(foot.x) {
                let top = Point { x: self.cut(second), y: mean(&samples[second..]) };
                self.offer(&[Point { x: start, ..foot }, foot, top, Point { x: end, ..top }]);
            }
        }
    }
}
