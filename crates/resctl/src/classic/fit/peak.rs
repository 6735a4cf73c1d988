//! The candidates for aMOF: level, slope, level, slope, level, where any piece may be absent.

use isobench_analysis::tune::Scan;
use isobench_model::series::Point;

use super::{Line, MIN_PIECE, Search, mean};

pub fn offer_all(search: &mut Search<'_>) {
    let corners = for_each_cut(search, |from| corners_after(search, from));
    let last_corners = for_each_cut(search, |c| last_corners_after(search, c));
    let levels = for_each_cut(search, |from| {
        for_each_cut(search, |to| search.samples.get(from..to).map_or(f64::NAN, mean))
    });
    for &a in &corners[0] {
        for &b in &corners[a] {
            for &c in &corners[b] {
                for &d in &last_corners[c] {
                    offer(search, &levels, [a, b, c, d]);
                }
            }
        }
    }
}

/// A table by sample index, filled in only where a cut may be.
fn for_each_cut<T: Clone + Default>(search: &Search<'_>, entry: impl Fn(usize) -> T) -> Vec<T> {
    let mut table = vec![T::default(); search.samples.len() + 1];
    search.cuttable.iter().for_each(|&index| table[index] = entry(index));
    table
}

fn cuts_from<'a>(search: &'a Search<'_>, from: usize) -> impl Iterator<Item = usize> + 'a {
    search.cuttable.iter().copied().filter(move |index| *index >= from)
}

fn leaves_room(search: &Search<'_>, from: usize, index: usize) -> bool {
    index == from || search.cut(index) - search.cut(from) >= MIN_PIECE
}

fn corners_after(search: &Search<'_>, from: usize) -> Vec<usize> {
    let mut scan = Scan::default();
    cuts_from(search, from).filter(|&i| leaves_room(search, from, i) && scan.takes(search.cut(i))).collect()
}

fn last_corners_after(search: &Search<'_>, c: usize) -> Vec<usize> {
    let (count, mut scan) = (search.samples.len(), Scan::default());
    let usable = |&d: &usize| {
        let cut = search.cut(d);
        leaves_room(search, c, d)
            && (d + 1 >= count || ((d == c || cut <= search.end - MIN_PIECE) && scan.takes(cut)))
    };
    cuts_from(search, c).filter(usable).collect()
}

/// The heights of four corners, each at the cut of a sample index. Equal indices share a height.
struct Corners {
    indices: [usize; 4],
    heights: [Option<f64>; 4],
}

impl Corners {
    fn set(&mut self, index: usize, height: f64) {
        for (_, slot) in self.indices.iter().zip(&mut self.heights).filter(|(corner, _)| **corner == index) {
            *slot = Some(height);
        }
    }
}

/// `levels` holds the mean of the samples between any two cuts.
fn offer(search: &mut Search<'_>, levels: &[Vec<f64>], indices @ [a, b, c, d]: [usize; 4]) {
    let mut corners = Corners { indices, heights: [None; 4] };
    for (from, to) in [(0, a), (d, search.samples.len()), (b, c)] {
        if from < to {
            let level = levels[from][to];
            corners.set(from, level);
            corners.set(to, level);
        }
    }
    for left in [0, 2, 0] {
        let (known, unknown, y) = match (corners.heights[left], corners.heights[left + 1]) {
            (Some(y), None) => (left, left + 1, y),
            (None, Some(y)) => (left + 1, left, y),
            _ => continue,
        };
        // A bug kept from resctl-bench: it takes the numbers of the corners (0 to 3) for sample
        // indices. So the slope is fitted to one sample, and read at the wrong vrate. Mending it
        // would change most classic aMOF curves.
        let hinge = Point { x: search.cut(indices[known]), y };
        let slope = Line::hinged(hinge, &search.samples[left..=left]);
        corners.set(indices[unknown], slope.at(search.cut(unknown)).y);
    }
    match corners.heights {
        [Some(ya), Some(yb), Some(yc), Some(yd)] => {
            // The curve is level outside the outer corners, even where one was overwritten.
            let outline = [(0, ya), (a, ya), (b, yb), (c, yc), (d, yd), (search.samples.len(), yd)];
            let mut vertices = outline.map(|(index, y)| Point { x: search.cut(index), y }).to_vec();
            vertices.dedup();
            search.offer(&vertices);
        }
        _ => offer_slopes_only(search, b),
    }
}

/// One line, or two that meet wherever they happen to cross.
fn offer_slopes_only(search: &mut Search<'_>, split: usize) {
    let (left, right) = search.samples.split_at(split);
    if left.is_empty() || right.is_empty() {
        return search.offer_straight_line();
    }
    let (left, right) = (Line::least_squares(left), Line::least_squares(right));
    let crossing = (right.at(0.0).y - left.at(0.0).y) / (left.slope - right.slope);
    search.offer(&[left.at(search.start), left.at(crossing), right.at(search.end)]);
}
