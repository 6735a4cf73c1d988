//! The opening of a tuning report: what to use, what that buys and costs, and what to do next.

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{Rules, solve};
use isobench_document::{Block, Cell, Table, Text, Tile, Tone, Unit};
use isobench_model::series::SeriesName;
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::verification::Verification;

use super::{Part, counted, sentence, solutions, verification};
use crate::recommendation::remarks_on_recommended;
use crate::view::answer::{self, Answer, NextStep, Recommendation};
use crate::view::command::Invocation;
use crate::view::worth::Worth;

/// `contrast` draws iocost off against on.
pub(super) fn blocks(
    part: &Part<'_>,
    result: &TuneResult,
    file_name: Option<&str>,
    contrast: Option<Block>,
) -> Vec<Block> {
    let (answer, is_stand_in) = (Answer::of(part.job, result), part.job.provenance().is_stand_in());
    let step = |step: &NextStep, when: &str| match step.describe(&Invocation::of(part.job, file_name)) {
        (purpose, Some(command)) => {
            Block::Commands(format!("{when}, {purpose}:").into(), vec![command.to_string().into()])
        }
        (advice, None) => Block::Note(Tone::Plain, format!("{when}, {advice}.").into()),
    };
    let next = (answer.next != NextStep::Apply || !is_stand_in).then(|| step(&answer.next, "Next"));
    let Recommendation::Solution { solution, worth, doubt } = &answer.finding else {
        let lead = Block::Lead(Tone::Bad, answer.headline().into());
        let blocks = [Some(lead), what_was_tried(result), contrast, next, others(result)];
        return blocks.into_iter().flatten().collect();
    };

    let lead =
        Block::Lead(if doubt.is_none() { Tone::Good } else { Tone::Warning }, answer.headline().into());
    let tiles = Block::Tiles(worth_tiles(worth).into_iter().chain([certainty(result, solution)]).collect());
    let warning = |note| Block::Note(Tone::Warning, sentence(note).into());
    let preview = (answer.next == NextStep::SolveAgain).then(|| solved_again(result)).flatten();
    let is_untested =
        answer.next == NextStep::Apply && !is_stand_in && result.verification_of(solution).is_none();
    let test = is_untested.then(|| step(&NextStep::Verify, "First"));
    let mut blocks: Vec<Block> =
        [Some(lead), Some(tiles), contrast, preview.or(worth.small_gain().map(warning)), test, next]
            .into_iter()
            .flatten()
            .collect();
    blocks.extend(remarks_on_recommended(result).map(warning));
    let purpose = match is_stand_in {
        true => "On the machine that was measured, and on no other, these would put it in force:",
        false => "Or by hand, until the next boot. Check the disk's name with lsblk first:",
    };
    let lines = by_hand(solution, part.job.system().map_or("", |system| &system.scr_dev));
    blocks.extend((doubt.is_none() || is_stand_in).then(|| Block::Commands(purpose.into(), lines)));
    blocks
}

fn worth_tiles(worth: &Worth) -> [Tile; 3] {
    let [footprint, rate, cost] = worth.rows();
    let aside = if worth.footprints_differ { ", at its own footprint" } else { "" };
    let [footprint, rate] = [(footprint, ""), (rate, aside)].map(|(row, aside)| match worth.off {
        Some(_) => Tile::new(row.label, row.on, format!("against {} with iocost off{aside}", row.off)),
        None => Tile::new(row.label, row.on, "not measured with iocost off"),
    });
    [footprint, rate, Tile::new(cost.label, cost.on, worth.cost_note())]
}

/// resctl-bench chooses a cautious scale, often at half of what protects as well.
fn solved_again(result: &TuneResult) -> Option<Block> {
    let solved = solve(&result.measured, &result.verifications, &Rules::default()).ok()?;
    let again = TuneResult { solved, ..result.clone() };
    let text = match again.recommended() {
        Some(solution) => format!(
            "That is resctl-bench's choice. From the same measurements, isobench recommends {} at {}.",
            again.default_solution(),
            Unit::Share.show(solution.scale_factor)
        ),
        None => "That is resctl-bench's choice. From the same measurements, isobench recommends nothing."
            .to_owned(),
    };
    Some(Block::Note(Tone::Warning, text.into()))
}

/// The verifications, or else the probes of a sweep. A search's trials have a section of their own.
fn what_was_tried(result: &TuneResult) -> Option<Block> {
    let row = |tried: &Verification| {
        let (outcome, score) = (answer::outcome(tried), answer::score(result, tried));
        vec![
            Cell::new(format!("{} at {}", tried.solution, Unit::Share.show(tried.scale_factor))),
            Cell::new(outcome).toned(verification::tone(tried)),
            Cell::new(sentence(&score)),
        ]
    };
    if result.own_verifications().next().is_some() {
        return Some(Table::prose(
            ["Verified", "Outcome", "What it scored"],
            result.own_verifications().map(row),
        ));
    }
    let samples = |name| result.measured.samples_of(name);
    let best = |name| {
        let best = samples(name).iter().map(|point| point.y).reduce(f64::max);
        best.map_or("none".to_owned(), |best| Unit::Plain.show(best))
    };
    let passed = format!("{} of {}", samples(SeriesName::Amof).len(), result.measured.points());
    (result.measured.search.is_none() && result.measured.points() > 0).then(|| {
        Block::Tiles(vec![
            Tile::new("Probes that passed", passed, format!("kept {} or more", result.measured.criterion)),
            Tile::new("Highest MOF", best(SeriesName::Mof), "of any probe"),
            Tile::new("Highest aMOF", best(SeriesName::Amof), "of any probe"),
        ])
    })
}

fn others(result: &TuneResult) -> Option<Block> {
    let sound = result.solved.solutions.keys().filter(|name| result.sound(name).is_some());
    let names: Vec<&str> = sound.map(String::as_str).collect();
    let text = format!("Nothing is known against these, though none is recommended: {}.", names.join(", "));
    (!names.is_empty()).then(|| Block::Note(Tone::Plain, text.into()))
}

fn certainty(result: &TuneResult, solution: &Solution) -> Tile {
    let points =
        counted(result.measured.points(), if result.measured.search.is_some() { "trial" } else { "probe" });
    let interval =
        solution.scale_interval.map(|interval| format!("90% interval {}", solutions::scales(interval)));
    let verdict = solution.verdict.as_ref().map(ToString::to_string);
    let (value, details) = match result.verification_of(solution).filter(|latest| latest.passed()) {
        Some(latest) => {
            ("verified".to_owned(), [Some(format!("on kernel {}", latest.kernel)), interval, verdict])
        }
        None => {
            let untested = Some("not verified on a kernel".to_owned());
            (verdict.unwrap_or_else(|| "unknown".to_owned()), [interval, Some(points), untested])
        }
    };
    let details: Vec<String> = details.into_iter().flatten().collect();
    Tile::new("How sure", sentence(&value).trim_end_matches('.'), details.join("; "))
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
        format!(
            "echo \"$dev enable=1 ctrl=user {}\" | sudo tee /sys/fs/cgroup/io.cost.qos",
            solution.deployed().qos
        )
        .into(),
    ]
}
