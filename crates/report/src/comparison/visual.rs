//! The verdicts, the figures, and every side's curves on the same axes.

use isobench_analysis::compare::{Difference, Estimate, Judged, Quantity, Row, Run};
use isobench_analysis::trust::Judged as _;
use isobench_document::chart::{Layer, Plot};
use isobench_document::{Block, Cell, Document, Ink, Section, Table, Tone, Unit};
use isobench_model::job::Job;
use isobench_model::tune::TuneResult;

use super::{Compared, change, show};
use crate::visual::curves::{self, Axes};
use crate::visual::hog::{self, Trace};
use crate::visual::protection::Setting;
use crate::visual::{FOOTER, glossary, system};

const HOW_TO_READ: &str = "Under each figure is the range in which a repeat of its run would likely fall. A difference exceeds \
                           the noise if the two ranges do not meet.";

/// What can be drawn of one side.
#[derive(Default)]
pub struct Overlay {
    fitted: Option<TuneResult>,
    /// The scale, and the words that say whose choice it is.
    recommended: Option<(f64, String)>,
    /// Whether iocost was on, and the trace, for each `protection` job.
    traces: Vec<(bool, Trace)>,
}

impl Overlay {
    pub fn of(jobs: &[Job], run: &Run) -> Self {
        let mut traces = Vec::new();
        for setting in jobs.iter().filter_map(Setting::of) {
            traces.extend(setting.trace(0, Ink::Text).map(|trace| (setting.has_iocost, trace)));
        }
        let recommended = run.tuned.as_ref().and_then(|tuned| {
            let (scale, choice) = chosen(tuned)?;
            let is_other_solver = |fitted: &&TuneResult| fitted.solved.solver != tuned.solved.solver;
            let again = run.fitted.as_ref().filter(is_other_solver).and_then(chosen);
            Some((scale, again.map_or(choice.clone(), |(_, again)| format!("{choice}, against {again}"))))
        });
        Self { fitted: run.fitted.clone(), recommended, traces }
    }
}

fn chosen(result: &TuneResult) -> Option<(f64, String)> {
    let scale = result.recommended()?.scale_factor;
    let solver =
        result.solved.solver.as_ref().map_or("resctl-bench's".to_owned(), |name| format!("the {name}"));
    Some((scale, format!("{} at {} by {solver} solver", result.default_solution(), Unit::Share.show(scale))))
}

impl Compared<'_> {
    /// `overlays` has one entry for each side.
    pub fn document(&self, overlays: &[Overlay]) -> Document {
        let [curves, latency_curves] = self.curves(overlays);
        self.around(vec![
            Section::new("Curves", curves),
            Section::new("Latency curves", latency_curves).folded(),
            Section::new("Beside the hog", self.traces(overlays)),
        ])
    }

    pub fn around(&self, charts: Vec<Section>) -> Document {
        let sides = 0..self.files.len();
        let conditions = self.conditions();
        let head = |first: &str| {
            [first.to_owned()]
                .into_iter()
                .chain(sides.clone().map(|side| self.name(side)))
                .collect::<Vec<_>>()
        };
        let verdicts = sides
            .clone()
            .skip(1)
            .map(|side| self.verdict(side))
            .map(|(tone, text)| Block::Lead(tone, text.into()));
        let winner = self.winner().map(|winner| Block::Lead(Tone::Good, winner.into()));
        let mut opening: Vec<Block> = winner.into_iter().chain(verdicts).collect();
        opening.extend([
            Block::paragraph(HOW_TO_READ),
            Table::figures(head("Figure"), self.comparison.rows.iter().map(row)),
        ]);
        opening.extend(self.caveats().into_iter().map(|caveat| Block::Note(Tone::Warning, caveat.into())));

        let files = ("file", self.files.iter().map(String::as_str).collect());
        let rows = [&files]
            .into_iter()
            .chain(&conditions)
            .map(|(name, values)| [name].into_iter().chain(values).map(|text| Cell::new(*text)).collect());
        let mut sections = vec![Section::new("The answer", opening)];
        sections.extend(charts.into_iter().filter(|section| !section.blocks.is_empty()));
        sections.push(Section::new("Conditions", vec![Table::prose(head(""), rows)]));
        let origins = conditions
            .iter()
            .filter(|(name, _)| *name == "origin")
            .flat_map(|(_, values)| values.iter().copied());
        let mut document = Document {
            title: "Comparison".into(),
            byline: sides.map(|side| self.name(side).into()).collect(),
            banner: system::banner(origins.filter(|origin| *origin != "-")),
            links: Vec::new(),
            sections,
            footer: FOOTER.into(),
        };
        glossary::explain(&mut document);
        document
    }

    fn curves(&self, overlays: &[Overlay]) -> [Vec<Block>; 2] {
        let sweeps = || {
            overlays
                .iter()
                .enumerate()
                .filter_map(|(side, overlay)| Some((side, overlay, overlay.fitted.as_ref()?)))
        };
        let Some((_, _, first)) = sweeps().next() else { return Default::default() };
        let span = curves::vrate_span(sweeps().map(|(_, _, fitted)| fitted));
        let mut all = Axes::all(first);
        all.retain(|axes| {
            sweeps().any(|(_, _, fitted)| {
                fitted.named_series().remove(&axes.key).is_some_and(|series| !series.samples().is_empty())
            })
        });
        if all.is_empty() {
            return Default::default();
        }
        let [charts, latency] = curves::grouped(&all, |axes| {
            let mut layers = Vec::new();
            for (side, overlay, fitted) in sweeps() {
                let Some(series) = fitted.named_series().remove(&axes.key) else { continue };
                let (ink, samples) = (Ink::Series(side), curves::values(&series.samples()));

                layers.push(Layer::new(
                    format!("{}. {}", side + 1, self.name(side)),
                    ink,
                    Plot::Points(samples),
                ));
                layers.push(Layer::new(
                    format!("fit of {}", side + 1),
                    ink,
                    Plot::Curve(curves::values(&series.lines.points)),
                ));
                layers.extend(overlay.recommended.as_ref().map(|(scale, choice)| {
                    let hint = format!("{}: {choice}", self.name(side)).into();
                    Layer::new(
                        "",
                        ink,
                        Plot::Flag { across: 100.0 * scale, tag: (side + 1).to_string().into(), hint },
                    )
                }));
            }
            axes.figure(span, layers)
        });
        let about = "An upright line marks the solution that each file recommends. A scale is a share of that result's own peak, so the same \
                     scale is another speed on another drive.";
        let choices = sweeps().filter_map(|(side, overlay, _)| {
            Some((format!("{}. {}", side + 1, self.name(side)), overlay.recommended.as_ref()?.1.clone()))
        });
        [[Block::paragraph(about), Block::facts(choices)].into_iter().chain(charts).collect(), latency]
    }

    fn traces(&self, overlays: &[Overlay]) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (has_iocost, heading) in [(false, "With iocost off"), (true, "With iocost on")] {
            let side_trace = |(side, overlay): (usize, &Overlay)| {
                let (_, trace) = overlay.traces.iter().find(|(on, _)| *on == has_iocost)?;
                Some(Trace { name: self.name(side), ink: Ink::Series(side), ..trace.clone() })
            };
            if let Some(figures) =
                hog::figures(&overlays.iter().enumerate().filter_map(side_trace).collect::<Vec<_>>())
            {
                blocks.extend([Block::Heading(heading.into()), figures]);
            }
        }
        blocks
    }
}

fn row(Row { metric, entries }: &Row) -> Vec<Cell> {
    let cell = |entry: Judged| {
        let tone = match entry.finding {
            Some(Difference::Better) => Tone::Good,
            Some(Difference::Worse) => Tone::Bad,
            Some(Difference::Different | Difference::Inconclusive) => Tone::Warning,
            Some(Difference::WithinNoise) | None => Tone::Plain,
        };
        let (value, change) = (show(metric.quantity, entry.estimate.value), change(entry).to_lowercase());
        let text = if change.is_empty() { value } else { format!("{value} ({change})") };
        Cell::new(text).over(range(metric.quantity, entry.estimate)).toned(tone)
    };
    [Cell::new(&metric.label)]
        .into_iter()
        .chain(entries.iter().map(|entry| entry.map_or(Cell::new("-"), cell)))
        .collect()
}

/// The range is empty where the estimate has no doubt.
fn range(quantity: Quantity, Estimate { low, high, .. }: Estimate) -> String {
    match quantity {
        _ if low == high => String::new(),
        Quantity::YesNo => "the solvers differ".to_owned(),
        _ => format!("{} to {}", show(quantity, low), show(quantity, high)),
    }
}
