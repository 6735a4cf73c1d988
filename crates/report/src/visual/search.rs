//! The trials of a search for the cliff.

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::Bracket;
use isobench_document::chart::{Chart, Layer, Plot, Scale, Xy};
use isobench_document::{Block, Cell, Ink, Table, Tone, Unit};
use isobench_model::search::{Outcome, ScaleTrial, Search};
use isobench_model::tune::TuneResult;

use super::params::size;
use crate::search::{bracket, latency_cells, read_scale, setting};

/// The chart of a solved search, and its table.
pub(super) fn blocks(result: &TuneResult, search: &Search) -> Vec<Block> {
    let about = "Each trial runs the service beside the hog at one scale of the disk's model.";
    let about = Block::paragraph(format!("{about} {}", bracket(search).unwrap_or_default()));
    let chart = (result.measured.points() > 0).then(|| Block::Figures(vec![chart(result, search).into()]));
    let readers = read_scale(search).into_iter().flat_map(|sentence| {
        let rows = search.latency_trials.iter().map(|trial| {
            let [setting, outcome, finding] = latency_cells(trial).map(Cell::new);
            vec![setting, outcome.toned(if trial.passed { Tone::Good } else { Tone::Bad }), finding]
        });
        [Block::paragraph(sentence), Table::prose(["Setting", "Outcome", "Finding"], rows)]
    });
    readers.chain([about]).chain(chart).chain(table(search)).collect()
}

fn chart(result: &TuneResult, search: &Search) -> Chart {
    let points = |outcome| -> Vec<Xy> {
        let trials = search.scaled().filter(|(_, trial)| trial.outcome == outcome);
        trials.map(|(vrate, trial)| (vrate, trial.isol.unwrap_or(0.0))).collect()
    };
    let (bracket, mut layers) = (Bracket::of(search), Vec::new());
    if let Some((pass, failure)) = bracket.pass().zip(bracket.failure()) {
        layers.push(Layer::new("where the cliff lies", Ink::Accent, Plot::Span(pass, failure)));
    }
    layers.push(Layer::new("threshold", Ink::Text, Plot::Level(result.measured.criterion.threshold)));
    if let Some(solution) = result.recommended() {
        let hint =
            format!("{} at {}", result.default_solution(), Unit::Share.show(solution.scale_factor)).into();
        let flag = Plot::Flag { across: 100.0 * solution.scale_factor, tag: "1".into(), hint };
        layers.push(Layer::new("recommended solution", Ink::Accent, flag));
    }
    layers.extend([
        Layer::new("protected", Ink::Series(0), Plot::Points(points(Outcome::Protected))),
        Layer::new("disturbed", Ink::Series(1), Plot::Crosses(points(Outcome::Disturbed))),
        Layer::new("starved", Ink::Series(2), Plot::Crosses(points(Outcome::Starved))),
    ]);
    let title = format!("isol-{}", result.measured.criterion.percentile);
    Chart {
        about: "The request rate kept. A trial that ended without a score is drawn at 0.".into(),
        across: Scale::linear("scale", Unit::Percent).including([0.0, 100.0]),
        up: Scale::linear(&title, Unit::Share).including([0.0, 1.0]),
        title: title.into(),
        layers,
    }
}

pub(super) fn table(search: &Search) -> Option<Block> {
    let row = |trial: &ScaleTrial| {
        let tone = match trial.outcome {
            Outcome::Protected => Tone::Good,
            Outcome::Disturbed => Tone::Bad,
            Outcome::Starved | Outcome::CouldNotTell => Tone::Warning,
        };
        vec![
            Cell::new(setting(trial)).over(if trial.is_confirmation { "the confirmation" } else { "" }),
            Cell::new(trial.outcome.to_string()).toned(tone),
            Cell::new(size(trial.footprint)),
            Cell::new(&trial.finding),
        ]
    };
    let head = ["Setting", "Outcome", "Footprint", "Finding"];
    (!search.trials.is_empty()).then(|| Table::prose(head, search.trials.iter().map(row)))
}
