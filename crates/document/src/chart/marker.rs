//! How series differ other than by colour.

use crate::drawing::{At, Dashes, Ink, Shape, at};

const RADIUS: f32 = 3.0;
const DASHES: [Dashes; 5] = [&[], &[6.0, 3.0], &[1.5, 3.0], &[9.0, 3.0, 1.5, 3.0], &[12.0, 5.0]];
/// The markers after the disc: a square, a triangle and a diamond, each with about the disc's area.
const OUTLINES: [&[(f32, f32)]; 3] = [
    &[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)],
    &[(0.0, -1.4), (1.3, 0.9), (-1.3, 0.9)],
    &[(0.0, -1.3), (1.3, 0.0), (0.0, 1.3), (-1.3, 0.0)],
];

fn index(ink: Ink) -> usize {
    if let Ink::Series(index) = ink { index } else { 0 }
}

pub fn dashes(ink: Ink) -> Dashes {
    DASHES[index(ink) % DASHES.len()]
}

pub fn point(centre: At, ink: Ink) -> Shape {
    match (index(ink) % (OUTLINES.len() + 1)).checked_sub(1) {
        None => Shape::Disc { centre, radius: RADIUS, ink },
        Some(outline) => Shape::Area { points: around(centre, OUTLINES[outline]), ink, is_faint: false },
    }
}

pub fn cross(centre: At, ink: Ink) -> Shape {
    let stroke = [(-1.0, -1.0), (1.0, 1.0), (0.0, 0.0), (1.0, -1.0), (-1.0, 1.0)];
    Shape::Line { points: around(centre, &stroke), ink, width: 1.5, dashes: &[] }
}

fn around(centre: At, offsets: &[(f32, f32)]) -> Vec<At> {
    offsets.iter().map(|(x, y)| at(centre.x + RADIUS * x, centre.y + RADIUS * y)).collect()
}
