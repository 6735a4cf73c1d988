//! The solutions side by side, and their parameters.

use isobench_analysis::trust::Judged;
use isobench_document::{Block, Cell, Table, Tone, Unit};
use isobench_model::percentile::Percentile::P99;
use isobench_model::percentile::Statistic::Mean;
use isobench_model::tune::{Remark, Solution, Target, TuneResult};

use super::sentence;
use crate::view::tune;

/// The columns of the verdict and the interval. They come early, to be in view on a phone.
const SURENESS: [usize; 2] = [3, 1];

pub fn scales((low, high): (f64, f64)) -> String {
    let [low, high] = [low, high].map(|scale| Unit::Share.show(scale));
    if low == high { high } else { format!("{}–{high}", low.trim_end_matches('%')) }
}

/// The recommended solution comes first, and the numbers are those in the charts.
pub fn numbered(result: &TuneResult) -> Vec<(usize, &String, &Solution)> {
    let mut solutions = tune::in_order(result);
    solutions
        .sort_by_key(|(name, solution)| (*name != result.default_solution(), !solution.target.protects()));
    (1..).zip(solutions).map(|(number, (name, solution))| (number, name, solution)).collect()
}

/// The mark that follows an unsafe solution's name wherever that stands.
pub fn mark(result: &TuneResult, solution: &Solution) -> &'static str {
    if result.defect(solution).is_some() { " (unsafe)" } else { "" }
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
            "Verdict",
            "Scale",
            "90% interval",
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
            "Each is the disk's model, scaled down. The figures are {source}. Solver: {solver}."
        )));
        let mut rows: Vec<_> =
            solutions.iter().map(|(number, name, solution)| row(result, *number, name, solution)).collect();
        // Only the robust solver fills these columns in.
        let is_blank = |cell: &Cell| &*cell.text == "-" && cell.detail.is_empty();
        for column in SURENESS {
            if rows.iter().all(|row| is_blank(&row[column])) {
                head.remove(column);
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        blocks.push(Table::figures(head, rows));
    }
    let defects = solutions
        .iter()
        .filter_map(|(_, name, solution)| Some(format!("Unsafe: {name} {}.", result.defect(solution)?)));
    blocks.extend(defects.map(|text| Block::Note(Tone::Bad, text.into())));
    let unsolved: Vec<_> = result.solved.unsolved.iter().collect();
    for group in unsolved.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<&str> = group.iter().map(|(name, _)| name.as_str()).collect();
        blocks.push(Block::Note(
            Tone::Plain,
            format!("No solution for {}. {}", names.join(", "), sentence(&group[0].1.to_string())).into(),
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
        let named = Cell::new(format!("{number}. {name}{}", mark(result, solution)))
            .over(tune::describe(&solution.target));
        let values = [solution.model.to_string(), solution.deployed().qos.to_string()].map(Cell::new);
        match result.defect(solution) {
            Some(defect) => {
                let marked = values.map(|cell| cell.over(format!("Do not use: it {defect}.")));
                [named].into_iter().chain(marked).map(|cell| cell.toned(Tone::Bad)).collect()
            }
            None => [named].into_iter().chain(values).collect(),
        }
    };
    let table =
        Table::prose(["Solution", "io.cost.model", "io.cost.qos"], numbered(result).into_iter().map(row));
    if result.solved.solutions.is_empty() { Vec::new() } else { vec![table] }
}

fn row(result: &TuneResult, number: usize, name: &str, solution: &Solution) -> Vec<Cell> {
    let verdict = Cell::new(solution.verdict.as_ref().map_or("-".to_owned(), ToString::to_string));
    let (flag, tone, verdict) = match result.defect(solution) {
        Some(_) => ("", Tone::Bad, Cell::new("unsafe").toned(Tone::Bad)),
        None if tune::is_recommended(result, name) => (" (recommended)", Tone::Good, verdict),
        None => ("", Tone::Plain, verdict),
    };
    let tested = result.verification_of(solution).map(|latest| match latest.is_decisive() {
        true if latest.passed() => "verified",
        true => "failed verification",
        false => "its test could not tell",
    });
    let rates = |bps: u64, iops: u64| {
        Cell::new(Unit::BytesPerSecond.show(bps as f64))
            .over(format!("{} IOPS", Unit::Count.show(iops as f64)))
    };
    let read = |unit: Unit, value: Option<f64>| {
        Cell::new(value.filter(|value| *value > 0.0).map_or("-".to_owned(), |value| unit.show(value)))
    };
    vec![
        Cell::new(format!("{number}. {name}{flag}")).over(aim(solution)).toned(tone),
        verdict.over(tested.unwrap_or_default()),
        Cell::new(Unit::Share.show(solution.scale_factor)).over(
            solution.read_scale.map(|reads| format!("reads {}", Unit::Share.show(reads))).unwrap_or_default(),
        ),
        Cell::new(solution.scale_interval.map_or("-".to_owned(), scales)),
        rates(solution.model.rbps, solution.model.rrandiops),
        rates(solution.model.wbps, solution.model.wrandiops),
        read(Unit::Plain, solution.mem_offload_factor),
        read(Unit::Plain, solution.adjusted_mem_offload_factor),
        read(Unit::Share, solution.isol),
        read(Unit::Seconds, solution.rlat.get(P99, Mean)),
    ]
}
