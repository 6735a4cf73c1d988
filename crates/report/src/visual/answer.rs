//! The opening of a tuning report: what to use, how sure that is, what it costs and how to apply it.

use isobench_analysis::trust;
use isobench_document::{Block, Text, Tile, Tone, Unit};
use isobench_model::annex::Provenance;
use isobench_model::series::SeriesName;
use isobench_model::tune::{Certainty, Solution, TuneResult};

use super::{Part, counted, sentence};
use crate::recommendation::{remarks_on_recommended, why_none};
use crate::view::tune;

pub(super) fn blocks(part: &Part<'_>, result: &TuneResult, file_name: Option<&str>) -> Vec<Block> {
    let isobench = format!("isobench -r {}", file_name.map_or_else(|| "FILE".to_owned(), file_argument));
    let solve =
        |purpose: &str| Block::Commands(purpose.into(), vec![format!("{isobench} solve iocost-tune").into()]);
    let Some(solution) = result.recommended() else {
        let mut blocks = without_solution(result);
        blocks.extend(
            (result.solved.solver.is_none() && result.measured.points() > 0)
                .then(|| solve("Solve it again, with intervals and the reasons:")),
        );
        return blocks;
    };

    let is_sure = result.verification_of(solution).is_some()
        || matches!(solution.verdict, Some(Certainty::Solid | Certainty::Rough));
    let name = result.default_solution();
    let lead = match solution.scale_factor {
        0.9995.. => {
            format!("Use the {name} solution. It protects the service with the disk at full speed.")
        }
        scale => format!(
            "Use the {name} solution. It protects the service by holding the disk to {} of its peak speed.",
            Unit::Share.show(scale)
        ),
    };
    let mut blocks = vec![
        Block::Lead(if is_sure { Tone::Good } else { Tone::Warning }, lead.into()),
        Block::Tiles(vec![
            Tile::new("Recommended vrate", Unit::Share.show(solution.scale_factor), interval(solution)),
            certainty(result, solution),
            cost(result, solution),
            protection(result, solution),
        ]),
    ];
    blocks.extend(
        remarks_on_recommended(result).map(|remark| Block::Note(Tone::Warning, sentence(remark).into())),
    );

    let by_hand = by_hand(solution, part.job.system().map_or("", |system| &system.scr_dev));
    if part.job.origin().is_none_or(|origin| origin.provenance == Provenance::Hardware) {
        let apply = vec![format!("sudo {isobench} apply --persist").into()];
        blocks.push(Block::Commands("Put it in force, now and at each boot:".into(), apply));
        blocks.push(Block::Commands(
            "Or by hand, until the next boot. Check the disk's name with lsblk first:".into(),
            by_hand,
        ));
    } else {
        blocks.push(Block::Commands(
            "On the machine that was measured, and on no other, these would put it in force:".into(),
            by_hand,
        ));
    }
    blocks.extend(solution.scale_interval.is_none().then(|| solve("Solve it again, to get an interval:")));
    blocks
}

fn without_solution(result: &TuneResult) -> Vec<Block> {
    let lead = "No solution is recommended: none was shown to protect the service on this drive.";
    let lead = Block::Lead(Tone::Bad, lead.into());
    if result.measured.points() == 0 && result.measured.search.is_none() {
        let why = "The sweep has no probe at a fixed vrate. It skips those that would leave the disk too little IO to work with.";
        return vec![lead, Block::paragraph(why)];
    }
    let samples = |name| result.measured.samples_of(name);
    let best = |name| {
        samples(name)
            .iter()
            .map(|point| point.y)
            .reduce(f64::max)
            .map_or("none".to_owned(), |best| Unit::Plain.show(best))
    };
    let criterion = format!(
        "kept isol-{} at {} or more",
        result.measured.criterion.percentile,
        Unit::Share.show_round(result.measured.criterion.threshold)
    );
    let name = result.default_solution();
    let reason = match result.solved.solutions.contains_key(name) || result.solved.unsolved.contains_key(name)
    {
        true => format!("The {name} solution: {}.", why_none(result)),
        false => format!("The file holds no {name} solution."),
    };
    if result.measured.search.is_some() {
        return vec![lead, Block::paragraph(reason)];
    }
    let mut blocks = vec![
        lead,
        Block::paragraph(reason),
        Block::Tiles(vec![
            Tile::new(
                "Probes that passed",
                format!("{} of {}", samples(SeriesName::Amof).len(), result.measured.points()),
                criterion,
            ),
            Tile::new("Highest MOF", best(SeriesName::Mof), "of any probe"),
            Tile::new("Highest aMOF", best(SeriesName::Amof), "of any probe"),
        ]),
    ];
    let is_sound =
        |solution: &Solution| solution.target.protects() && trust::defect(result, solution).is_none();
    let others: Vec<&str> = tune::in_order(result)
        .into_iter()
        .filter(|(_, solution)| is_sound(solution))
        .map(|(name, _)| name.as_str())
        .collect();
    if !others.is_empty() {
        let text = format!(
            "These meet the threshold on the fitted curves: {}. Test one with isobench verify before you rely on it.",
            others.join(", ")
        );
        blocks.push(Block::Note(Tone::Warning, text.into()));
    }
    blocks
}

fn interval(solution: &Solution) -> String {
    match solution.scale_interval {
        Some(interval) => format!("90% interval: {}", super::solutions::scales(interval)),
        None => "its solver gives no interval".to_owned(),
    }
}

fn certainty(result: &TuneResult, solution: &Solution) -> Tile {
    let verdict = solution.verdict.as_ref().map_or_else(|| "unknown".to_owned(), ToString::to_string);
    let wanted = solution.measure_next.map(|next| format!("measure at {}", super::solutions::scales(next)));
    let tested = match result.verification_of(solution) {
        Some(latest) => format!("verified on kernel {}", latest.kernel),
        None => "not verified on a kernel".to_owned(),
    };
    let details: Vec<String> = [
        Some(counted(
            result.measured.points(),
            if result.measured.search.is_some() { "trial" } else { "probe" },
        )),
        wanted,
        Some(tested),
    ]
    .into_iter()
    .flatten()
    .collect();
    Tile::new("How sure", sentence(&verdict).trim_end_matches('.'), details.join("; "))
}

fn cost(result: &TuneResult, solution: &Solution) -> Tile {
    let rates = |peak: u64, allowed: u64| {
        let [peak, allowed] =
            [peak, allowed].map(|rate| Unit::BytesPerSecond.show(rate as f64).replace(' ', "\u{a0}"));
        format!("{allowed} of {peak}")
    };
    let (base, model) = (result.measured.base.model, solution.model);
    let detail =
        format!("reads get {}, writes {}", rates(base.rbps, model.rbps), rates(base.wbps, model.wbps));
    Tile::new("Cost in bandwidth", Unit::Share.show((1.0 - solution.scale_factor).max(0.0)), detail)
}

fn protection(result: &TuneResult, solution: &Solution) -> Tile {
    let label = format!("Request rate kept (isol-{})", result.measured.criterion.percentile);
    let measured = result.verification_of(solution).map(|latest| latest.isolation.isol);
    match measured.and_then(|isol| Some((isol.off, isol.on?))) {
        Some((Some(off), on)) => Tile::new(
            label,
            Unit::Share.show(on),
            format!("against {} with iocost off", Unit::Share.show(off)),
        ),
        Some((None, on)) => Tile::new(label, Unit::Share.show(on), "measured with it in force"),
        None if result.measured.search.is_some() => {
            Tile::new(label, Unit::Share.show(solution.isol.unwrap_or(0.0)), "in the nearest trial")
        }
        None => Tile::new(label, Unit::Share.show(solution.isol.unwrap_or(0.0)), "on the fitted curve"),
    }
}

/// Device numbers change from boot to boot, so the lines look the number up.
fn by_hand(solution: &Solution, disk: &str) -> Vec<Text> {
    let disk = if !disk.is_empty() && disk.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        disk
    } else {
        "DISK"
    };
    vec![
        format!("dev=$(cat /sys/block/{disk}/dev)").into(),
        format!(
            "echo \"$dev ctrl=user model=linear {}\" | sudo tee /sys/fs/cgroup/io.cost.model",
            solution.model
        )
        .into(),
        format!("echo \"$dev enable=1 ctrl=user {}\" | sudo tee /sys/fs/cgroup/io.cost.qos", solution.qos)
            .into(),
    ]
}

/// One word to a shell, and no flag to isobench.
fn file_argument(name: &str) -> String {
    let name = if name.starts_with('-') { format!("./{name}") } else { name.to_owned() };
    match name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c)) {
        true => name,
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_a_file_name_back_as_it_was() {
        for (name, read) in
            [("a.json", "a.json"), ("it's $(exit) \"x\"*", "it's $(exit) \"x\"*"), ("-r", "./-r")]
        {
            let shell =
                Command::new("sh").arg("-c").arg(format!("printf %s {}", file_argument(name))).output();
            assert_eq!(shell.unwrap().stdout, read.as_bytes());
        }
    }
}
