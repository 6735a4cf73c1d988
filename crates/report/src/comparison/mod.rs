//! A comparison as text, as JSON and as a document.

mod json;
mod text;
mod visual;

use isobench_analysis::compare::{Comparison, Finding, Judged, Metric, Quantity};
use isobench_document::{Tone, Unit};

pub use self::visual::Overlay;
use crate::visual::counted;

/// A comparison, with the name of each side's file.
#[derive(Clone, Copy)]
pub struct Compared<'a> {
    pub comparison: &'a Comparison,
    pub files: &'a [String],
}

/// Beyond this, the sides have no letters left.
pub const MAX_SIDES: usize = 26;

fn letter(side: usize) -> char {
    char::from(b'A' + side.min(MAX_SIDES - 1) as u8)
}

fn show(quantity: Quantity, value: f64) -> String {
    let unit = match quantity {
        Quantity::YesNo => return if value > 0.0 { "yes" } else { "no" }.to_owned(),
        Quantity::Factor => Unit::Plain,
        Quantity::Fraction => Unit::Share,
        Quantity::Seconds => Unit::Seconds,
        Quantity::Nanoseconds => Unit::Nanoseconds,
        Quantity::DecimalBytesPerSecond => Unit::DecimalBytesPerSecond,
        Quantity::PerSecond => Unit::Count,
        Quantity::Bytes => Unit::Bytes,
        Quantity::BytesPerSecond => Unit::BytesPerSecond,
    };
    unit.show(value)
}

/// `+12% better`; for a difference within the noise, the number alone.
fn change(entry: Judged) -> String {
    let word = match entry.finding {
        Some(Finding::Better) => "better",
        Some(Finding::Worse) => "WORSE",
        Some(Finding::Different) => "different",
        Some(Finding::WithinNoise) | None => "",
    };
    let amount = entry.change.map(|change| match (100.0 * change).round() {
        0.0 => "0%".to_owned(),
        1e7.. => format!("+{}", Unit::Share.show(change)),
        percent => format!("{percent:+}%"),
    });
    format!("{} {word}", amount.unwrap_or_default()).trim().to_owned()
}

fn labels(metrics: &[&Metric]) -> String {
    metrics.iter().map(|metric| metric.label.as_str()).collect::<Vec<_>>().join(", ")
}

impl Compared<'_> {
    /// One sentence on a side other than the baseline.
    fn verdict(&self, side: usize) -> (Tone, String) {
        let (name, obstacles) = (letter(side), &self.comparison.sides[side].obstacles);
        let [worse, better] =
            [Finding::Worse, Finding::Better].map(|finding| self.comparison.found(side, finding).len());
        let figures = |count| counted(count, "figure");
        match (worse, better) {
            _ if !obstacles.is_empty() => {
                (Tone::Warning, format!("{name} is not comparable with A: {}.", obstacles.join("; ")))
            }
            (0, 0) => (Tone::Plain, format!("{name} is neither better nor worse than A beyond the noise.")),
            (0, _) => {
                (Tone::Good, format!("{name} is better than A in {}, and worse in none.", figures(better)))
            }
            (_, 0) => {
                (Tone::Bad, format!("{name} is worse than A in {}, and better in none.", figures(worse)))
            }
            _ => {
                (Tone::Bad, format!("{name} is worse than A in {}, and better in {better}.", figures(worse)))
            }
        }
    }

    fn caveats(&self) -> Vec<String> {
        let of_side = |side: usize| {
            let lacking = self.comparison.lacking(side);
            let is_comparable = self.comparison.sides[side].obstacles.is_empty();
            let lacking = (is_comparable && !lacking.is_empty())
                .then(|| format!("it has no figure for {}", labels(&lacking)));
            let all = self.comparison.sides[side].caveats.iter().cloned().chain(lacking);
            all.map(move |caveat| format!("{}: {}.", letter(side), caveat.trim_end_matches('.')))
        };
        (0..self.comparison.sides.len()).flat_map(of_side).collect()
    }

    /// Each condition that any side has, with every side's value.
    fn conditions(&self) -> Vec<(&'static str, Vec<&str>)> {
        let mut rows: Vec<(&'static str, Vec<&str>)> = Vec::new();
        let sides = &self.comparison.sides;
        for name in sides.iter().flat_map(|side| &side.conditions).map(|condition| condition.name) {
            if rows.iter().all(|(known, _)| *known != name) {
                let values = sides.iter().map(|side| {
                    side.conditions.iter().find(|own| own.name == name).map_or("-", |own| &own.value)
                });
                rows.push((name, values.collect()));
            }
        }
        rows
    }

    /// Why a check for regressions should fail, if it should.
    pub fn failure(&self) -> Option<String> {
        let of_side = |side: usize| {
            let (file, comparison) = (&self.files[side], self.comparison);
            let (worse, lacking) = (comparison.found(side, Finding::Worse), comparison.lacking(side));
            if !comparison.sides[side].obstacles.is_empty() {
                Some(format!(
                    "{file} is not comparable with {}, so a regression cannot be ruled out",
                    self.files[0]
                ))
            } else if !worse.is_empty() {
                Some(format!("{file} regressed in: {}", labels(&worse)))
            } else {
                (!lacking.is_empty()).then(|| {
                    format!("{file} lacks figures, so a regression cannot be ruled out: {}", labels(&lacking))
                })
            }
        };
        let failures: Vec<String> = (1..self.files.len()).filter_map(of_side).collect();
        (!failures.is_empty()).then(|| failures.join("\n"))
    }
}
