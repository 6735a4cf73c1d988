//! The solutions side by side, and their parameters.

use std::ops::Range;

use isobench_analysis::trust;
use isobench_document::{Block, Cell, Table, Tone, Unit};
use isobench_model::percentile::Percentile::P99;
use isobench_model::percentile::Statistic::Mean;
use isobench_model::tune::{Remark, Solution, Target, TuneResult};

use super::sentence;
use crate::view::tune;

/// The columns of the interval and the verdict.
const SURENESS: Range<usize> = 2..4;

pub fn scales((low, high): (f64, f64)) -> String {
    let [low, high] = [low, high].map(|scale| Unit::Share.show(scale));
    if low == high { high } else { format!("{}–{high}", low.trim_end_matches('%')) }
}

/// The recommended one leads, and the numbers are those in the charts.
pub fn numbered(result: &TuneResult) -> Vec<(usize, &String, &Solution)> {
    let mut solutions = tune::in_order(result);
    solutions
        .sort_by_key(|(name, solution)| (*name != result.default_solution(), !solution.target.protects()));
    (1..).zip(solutions).map(|(number, (name, solution))| (number, name, solution)).collect()
}

pub fn is_recommended(result: &TuneResult, name: &str) -> bool {
    name == result.default_solution() && result.recommended().is_some()
}

fn aim(solution: &Solution) -> String {
    let lowest = Unit::Share.show(solution.scale_factor * solution.qos.min / 100.0);
    match solution.target {
        Target::VrateRange(..) => format!("fixed; may fall to {lowest}"),
        Target::MOFMax => "highest MOF".to_owned(),
        Target::AMOFMax => "highest aMOF".to_owned(),
        Target::AMOFMaxVrate => "fastest that still isolates".to_owned(),
        Target::AMOFDeltaMin => "the cautious choice".to_owned(),
        Target::IsolatedBandwidth => "fastest that protects in full".to_owned(),
        Target::LatRange(..) => format!("caps latency; may fall to {lowest}"),
    }
}

pub(super) fn blocks(result: &TuneResult) -> Vec<Block> {
    let (solutions, mut blocks) = (numbered(result), Vec::new());
    if !solutions.is_empty() {
        let isol = format!("isol-{}", result.measured.criterion.percentile);
        let mut head = vec![
            "Solution",
            "vrate",
            "90% interval",
            "Verdict",
            "Reads",
            "Writes",
            "MOF",
            "aMOF",
            &isol,
            "p99 read latency",
        ];
        let solver = tune::solver_name(result);
        let source = if result.measured.search.is_some() {
            "those of the nearest trial"
        } else {
            "read off the curves there"
        };
        blocks.push(Block::paragraph(format!(
            "Each is the disk's model, scaled to one vrate. The figures are {source}. Solver: {solver}."
        )));
        let mut rows: Vec<_> =
            solutions.iter().map(|(number, name, solution)| row(result, *number, name, solution)).collect();
        // Only the robust solver fills these in.
        let is_blank =
            |row: &Vec<Cell>| row[SURENESS].iter().all(|cell| &*cell.text == "-" && cell.detail.is_empty());
        if rows.iter().all(is_blank) {
            head.drain(SURENESS);
            rows.iter_mut().for_each(|row| drop(row.drain(SURENESS)));
        }
        blocks.push(Table::figures(head, rows));
    }
    let defects = solutions.iter().filter_map(|(_, name, solution)| {
        Some(format!("Unsafe: {name} {}.", trust::defect(result, solution)?))
    });
    blocks.extend(defects.map(|text| Block::Note(Tone::Bad, text.into())));
    let unsolved: Vec<_> = result.solved.unsolved.iter().collect();
    for group in unsolved.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<&str> = group.iter().map(|(name, _)| name.as_str()).collect();
        blocks.push(Block::Note(
            Tone::Plain,
            format!("No solution for {}. {}", names.join(", "), sentence(group[0].1)).into(),
        ));
    }
    let is_in_answer = |remark: &&Remark| {
        result.recommended().is_some() && remark.solution.as_deref() == Some(result.default_solution())
    };
    blocks.extend(
        result
            .solved
            .remarks
            .iter()
            .filter(|remark| !is_in_answer(remark))
            .map(|remark| Block::Note(Tone::Plain, remark.to_string().into())),
    );
    blocks
}

pub(super) fn parameters(result: &TuneResult) -> Vec<Block> {
    let row = |(number, name, solution): (usize, &String, &Solution)| {
        let named = Cell::new(format!("{number}. {name}")).over(tune::describe(&solution.target));
        vec![named, Cell::new(solution.model.to_string()), Cell::new(solution.qos.to_string())]
    };
    let table =
        Table::prose(["Solution", "io.cost.model", "io.cost.qos"], numbered(result).into_iter().map(row));
    if result.solved.solutions.is_empty() { Vec::new() } else { vec![table] }
}

fn row(result: &TuneResult, number: usize, name: &str, solution: &Solution) -> Vec<Cell> {
    let (flag, tone) = match trust::defect(result, solution) {
        Some(_) => (" (unsafe)", Tone::Bad),
        None if is_recommended(result, name) => (" (recommended)", Tone::Good),
        None => ("", Tone::Plain),
    };
    // A rule that fixes its own scale has nothing to be sure of.
    let is_found = !matches!(solution.target, Target::VrateRange(..));
    let interval = solution.scale_interval.filter(|_| is_found).map(scales);
    let verdict = solution.verdict.as_ref().filter(|_| is_found).map_or("-".to_owned(), ToString::to_string);
    let tested = result
        .verification_of(solution)
        .map(|latest| if latest.passed() { "verified" } else { "failed verification" });
    let rates = |bps: u64, iops: u64| {
        Cell::new(Unit::BytesPerSecond.show(bps as f64))
            .over(format!("{} IOPS", Unit::Count.show(iops as f64)))
    };
    let read = |unit: Unit, value: Option<f64>| {
        Cell::new(value.filter(|value| *value > 0.0).map_or("-".to_owned(), |value| unit.show(value)))
    };
    vec![
        Cell::new(format!("{number}. {name}{flag}")).over(aim(solution)).toned(tone),
        Cell::new(Unit::Share.show(solution.scale_factor)),
        Cell::new(interval.unwrap_or_else(|| "-".to_owned())),
        Cell::new(verdict).over(tested.unwrap_or_default()),
        rates(solution.model.rbps, solution.model.rrandiops),
        rates(solution.model.wbps, solution.model.wrandiops),
        read(Unit::Plain, solution.mem_offload_factor),
        read(Unit::Plain, solution.adjusted_mem_offload_factor),
        read(Unit::Share, solution.isol),
        read(Unit::Seconds, solution.rlat.get(P99, Mean)),
    ]
}
