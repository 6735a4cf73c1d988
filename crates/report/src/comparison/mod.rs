//! A comparison as text, as JSON and as a document.

mod json;
mod text;
mod visual;

use isobench_analysis::compare::{Comparison, Difference, Judged, Metric, Quantity, Verdict};
use isobench_document::{Tone, Unit};

pub use self::visual::Overlay;
use crate::visual::counted;

/// A comparison, with the name of each side's file.
#[derive(Clone, Copy)]
pub struct Compared<'a> {
    pub comparison: &'a Comparison,
    pub files: &'a [String],
}

/// Each side is named by a letter, so there can be no more.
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

/// The change in words, such as `+12% better`. A difference within the noise is the number alone.
fn change(entry: Judged) -> String {
    let word = match entry.finding {
        Some(Difference::Better) => "better",
        Some(Difference::Worse) => "WORSE",
        Some(Difference::Different) => "different",
        Some(Difference::Inconclusive) => "INCONCLUSIVE",
        Some(Difference::WithinNoise) | None => "",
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
    /// Names a side by the first thing that tells it from every other side.
    pub fn name(&self, side: usize) -> String {
        let conditions = self.conditions();
        let values =
            |wanted| conditions.iter().find(|(name, _)| *name == wanted).map(|(_, values)| values.clone());
        let stems = self.files.iter().map(|file| file.rsplit('/').next().unwrap_or_default()).collect();
        let is_telling = |values: &Vec<&str>| {
            !values[side].is_empty() && values.iter().filter(|it| **it == values[side]).count() == 1
        };
        let paths = self.files.iter().map(String::as_str).collect();
        let mut all = [values("drive"), values("firmware"), values("kernel"), Some(stems), Some(paths)]
            .into_iter()
            .flatten();
        all.find(is_telling).map_or_else(
            || format!("{} ({})", self.files[side], letter(side)),
            |values| values[side].to_owned(),
        )
    }

    /// The figures in which a side is better than the baseline, and those in which it is worse.
    fn tally(&self, side: usize) -> [usize; 2] {
        [Difference::Better, Difference::Worse].map(|finding| self.comparison.found(side, finding).len())
    }

    /// One sentence on a side other than the baseline. It leads with what most figures say.
    fn verdict(&self, side: usize) -> (Tone, String) {
        let (name, baseline, obstacles) =
            (self.name(side), self.name(0), &self.comparison.sides[side].obstacles);
        if !obstacles.is_empty() {
            return (
                Tone::Warning,
                format!("{name} is not comparable with {baseline}: {}.", obstacles.join("; ")),
            );
        }
        let ([better, worse], figures) = (self.tally(side), |count| counted(count, "figure"));
        let others = |count: usize| if count == 0 { "none".to_owned() } else { count.to_string() };
        let (tone, text) = match (better, worse) {
            (0, 0) => (Tone::Plain, format!("neither better nor worse than {baseline} beyond the noise")),
            _ if better > worse => (
                if worse == 0 { Tone::Good } else { Tone::Warning },
                format!("better than {baseline} in {}, and worse in {}", figures(better), others(worse)),
            ),
            _ => (
                Tone::Bad,
                format!("worse than {baseline} in {}, and better in {}", figures(worse), others(better)),
            ),
        };
        let unsettled =
            self.comparison.found(side, Difference::Inconclusive).len() + self.comparison.lacking(side).len();
        match self.comparison.verdict_on(side) {
            Verdict::Inconclusive => (
                Tone::Warning,
                format!("{name} is {text}, but {} cannot be judged: inconclusive.", figures(unsettled)),
            ),
            Verdict::Pass | Verdict::Regression => (tone, format!("{name} is {text}.")),
        }
    }

    /// A sentence on the side that does best against the baseline, if there are three or more and no tie.
    fn winner(&self) -> Option<String> {
        let score = |side: usize| {
            self.tally(side).map(|count| count as i64).into_iter().reduce(|better, worse| better - worse)
        };
        let sides = (0..self.files.len()).filter(|side| self.comparison.sides[*side].obstacles.is_empty());
        let best = sides.clone().max_by_key(|side| score(*side))?;
        let is_alone = sides.clone().filter(|side| score(*side) == score(best)).count() == 1;
        (sides.count() > 2 && is_alone)
            .then(|| format!("{} does best, by the count of its figures.", self.name(best)))
    }

    fn caveats(&self) -> Vec<String> {
        let side_caveats = |side: usize| {
            let (compared, lacking, name) =
                (&self.comparison.sides[side], self.comparison.lacking(side), self.name(side));
            let lacking = (compared.obstacles.is_empty() && !lacking.is_empty())
                .then(|| format!("it has no figure for {}", labels(&lacking)));
            let all = compared.hosts.iter().chain(&compared.caveats).cloned().chain(lacking);
            all.map(move |caveat| format!("{name}: {}.", caveat.trim_end_matches('.')))
        };
        (0..self.comparison.sides.len()).flat_map(side_caveats).collect()
    }

    /// Each condition that any side has, with every side's value.
    fn conditions(&self) -> Vec<(&'static str, Vec<&str>)> {
        let mut rows: Vec<(&'static str, Vec<&str>)> = Vec::new();
        let sides = &self.comparison.sides;
        for name in sides.iter().flat_map(|side| &side.conditions).map(|condition| condition.name) {
            if rows.iter().all(|(known, _)| *known != name) {
                let values = sides.iter().map(|side| {
                    side.conditions
                        .iter()
                        .find(|condition| condition.name == name)
                        .map_or("-", |condition| &condition.value)
                });
                rows.push((name, values.collect()));
            }
        }
        rows
    }

    /// Why a check for regressions should fail, if it should.
    pub fn failure(&self) -> Option<String> {
        let side_failure = |side: usize| {
            let (file, comparison) = (&self.files[side], self.comparison);
            let [worse, unsure] =
                [Difference::Worse, Difference::Inconclusive].map(|finding| comparison.found(side, finding));
            let lacking = comparison.lacking(side);
            let cause = match comparison.verdict_on(side) {
                Verdict::Pass => return None,
                Verdict::Regression => return Some(format!("{file} regressed in: {}", labels(&worse))),
                _ if !comparison.sides[side].obstacles.is_empty() => {
                    format!("is not comparable with {}", self.files[0])
                }
                _ if !lacking.is_empty() => format!("lacks figures ({})", labels(&lacking)),
                _ if !unsure.is_empty() => format!("is too noisy to judge in {}", labels(&unsure)),
                Verdict::Inconclusive => {
                    "has none of the chosen figures in common with the baseline".to_owned()
                }
            };
            Some(format!("inconclusive: {file} {cause}, so a regression cannot be ruled out"))
        };
        let failures: Vec<String> = (1..self.files.len()).filter_map(side_failure).collect();
        (!failures.is_empty()).then(|| failures.join("\n"))
    }
}
