//! The solutions side by side, and their parameters.

use isobench_document::{Block, Cell, Table, Tone, Unit};
use isobench_results::tune::{RECOMMENDED, Solution, Target, TuneResult};

use super::sentence;
use crate::tune;

pub fn scales((low, high): (f64, f64)) -> String {
    format!("{}–{}", Unit::Share.show(low).trim_end_matches('%'), Unit::Share.show(high))
}

/// The recommended one leads, and the numbers are those in the charts.
pub fn numbered(result: &TuneResult) -> Vec<(usize, &String, &Solution)> {
    let mut solutions = tune::in_order(result);
    solutions.sort_by_key(|(name, solution)| (*name != RECOMMENDED, !solution.target.protects()));
    (1..).zip(solutions).map(|(number, (name, solution))| (number, name, solution)).collect()
}

pub fn is_recommended(result: &TuneResult, name: &str) -> bool {
    name == RECOMMENDED && result.recommended().is_some()
}

fn aim(target: &Target) -> String {
    match target {
        Target::VrateRange((low, high), _) => {
            format!("A fixed range of {low}–{high}%, with no promise of isolation")
        }
        Target::MOFMax => "The lowest vrate with the highest MOF".to_owned(),
        Target::AMOFMax => "The lowest vrate with the highest aMOF".to_owned(),
        Target::AMOFMaxVrate => "The highest vrate that still isolates, if only a smaller service".to_owned(),
        Target::AMOFDeltaMin => "The highest vrate at which the hog costs the service least room".to_owned(),
        Target::IsolatedBandwidth => {
            "The last peak of aMOF: more speed, and nearly the same protection".to_owned()
        }
        Target::LatRange(..) => {
            format!("Holds IO latency down ({}), with no promise of isolation", tune::describe(target))
        }
    }
}

pub(super) fn blocks(result: &TuneResult) -> Vec<Block> {
    let (solutions, mut blocks) = (numbered(result), Vec::new());
    if !solutions.is_empty() {
        let isol = format!("isol-{}", result.isol_pct);
        let head =
            ["Solution", "vrate", "Verdict", "Reads", "Writes", "MOF", "aMOF", &isol, "p99 read latency"];
        let solver = tune::solver_name(result);
        blocks.push(Block::paragraph(format!(
            "Each is the disk's model, scaled to one vrate. The figures are read off the curves there. Solver: {solver}."
        )));
        blocks.push(Table::figures(
            head,
            solutions.iter().map(|(number, name, solution)| row(result, *number, name, solution)),
        ));
    }
    let defects = solutions.iter().filter_map(|(_, name, solution)| {
        Some(format!("Unsafe: {name} {}.", tune::defect(result, solution)?))
    });
    blocks.extend(defects.map(|text| Block::Note(Tone::Bad, text.into())));
    let unsolved: Vec<_> = result.unsolved.iter().collect();
    for group in unsolved.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<&str> = group.iter().map(|(name, _)| name.as_str()).collect();
        blocks.push(Block::Note(
            Tone::Plain,
            format!("No solution for {}. {}", names.join(", "), sentence(group[0].1)).into(),
        ));
    }
    let is_in_answer =
        |remark: &&String| result.recommended().is_some() && remark.starts_with(&format!("{RECOMMENDED}: "));
    blocks.extend(
        result
            .remarks
            .iter()
            .filter(|remark| !is_in_answer(remark))
            .map(|remark| Block::Note(Tone::Plain, remark.into())),
    );

    if !solutions.is_empty() {
        let row = |(number, name, solution): &(usize, &String, &Solution)| {
            [
                format!("{number}. {name}"),
                aim(&solution.target),
                solution.model.to_string(),
                solution.qos.to_string(),
            ]
            .map(Cell::new)
            .into()
        };
        blocks.push(Block::Heading("Aims and parameters".into()));
        blocks.push(Table::prose(
            ["Solution", "Aim", "io.cost.model", "io.cost.qos"],
            solutions.iter().map(row),
        ));
    }
    blocks
}

fn row(result: &TuneResult, number: usize, name: &str, solution: &Solution) -> Vec<Cell> {
    let named = Cell::new(format!("{number}. {name}"));
    let named = match tune::defect(result, solution) {
        Some(_) => named.over("unsafe").toned(Tone::Bad),
        None if is_recommended(result, name) => named.over("recommended").toned(Tone::Good),
        None => named,
    };
    let lowest = solution.scale_factor * solution.qos.min / 100.0;
    let vrate = if solution.qos.min < solution.qos.max {
        scales((lowest, solution.scale_factor))
    } else {
        Unit::Share.show(solution.scale_factor)
    };
    // A rule that fixes its own scale has nothing to be sure of.
    let is_found = !matches!(solution.target, Target::VrateRange(..));
    let interval =
        solution.scale_interval.filter(|_| is_found).map(|interval| format!("90%: {}", scales(interval)));
    let verdict = solution.verdict.as_ref().filter(|_| is_found).map_or("-".to_owned(), ToString::to_string);
    let tested = result
        .verification_of(solution)
        .map(|latest| if latest.passed() { "verified" } else { "failed verification" });
    let rates = |bps: u64, iops: u64| {
        Cell::new(Unit::BytesPerSecond.show(bps as f64))
            .over(format!("{} IOPS", Unit::Count.show(iops as f64)))
    };
    // A solver stores 0 where it has no curve.
    let read =
        |unit: Unit, value: f64| Cell::new(if value > 0.0 { unit.show(value) } else { "-".to_owned() });
    vec![
        named,
        Cell::new(vrate).over(interval.unwrap_or_default()),
        Cell::new(verdict).over(tested.unwrap_or_default()),
        rates(solution.model.rbps, solution.model.rrandiops),
        rates(solution.model.wbps, solution.model.wrandiops),
        read(Unit::Plain, solution.mem_offload_factor),
        read(Unit::Plain, solution.adjusted_mem_offload_factor),
        read(Unit::Share, solution.isol),
        read(Unit::Seconds, solution.rlat.get("99").map_or(0.0, |dist| dist.mean())),
    ]
}
