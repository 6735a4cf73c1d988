//! One micro result as a document: the main costs first, then each part of the machine.

use isobench_document::{Block, Cell, Document, Section, Table, Tile, Tone};
use isobench_report::{FOOTER, sentence};

use super::charts;
use super::wording::{banner, facts, headlines, interval, remarks, spread, value};
use crate::result::{Bench, Entry, EntryState, MicroResult};

const HOW_TO_READ: &str = "Each figure is the median of its rounds. Its interval, shaded in the charts, holds the true \
                           median of such rounds at least nine times in ten. A cache's interval is the two sizes \
                           between which its edge lies. Percentiles are of all rounds' operations together.";

fn part_of(bench: Bench) -> &'static str {
    match bench {
        Bench::MemoryLatency | Bench::MemoryBandwidth | Bench::PageFault => "Memory",
        _ if bench.uses_network() => "Network",
        _ if bench.uses_files() => "Files",
        _ => "CPU",
    }
}

pub fn document(result: &MicroResult) -> Document {
    let parts = Bench::ALL.chunk_by(|one, next| part_of(*one) == part_of(*next));
    let mut sections = vec![Section::new("At a glance", glance(result))];
    sections.extend(parts.map(|benches| Section::new(part_of(benches[0]), part(result, benches))));
    sections.retain(|section| !section.blocks.is_empty());
    sections.push(Section::new("System", vec![Block::facts(facts(result))]));
    let measured = format!("Measured by isobench {}, {}", result.version, result.started.format("%Y-%m-%d"));
    Document {
        title: result.conditions.cpu.as_deref().unwrap_or("Unnamed CPU").into(),
        byline: vec![
            "Microbenchmarks".into(),
            format!("Kernel {}", result.conditions.kernel).into(),
            measured.into(),
        ],
        banner: banner([result]),
        links: Vec::new(),
        sections,
        footer: FOOTER.into(),
    }
}

fn glance(result: &MicroResult) -> Vec<Block> {
    let tiles: Vec<Tile> =
        headlines(result).map(|(label, figure)| Tile::new(label, value(figure), spread(figure))).collect();
    let tiles = (!tiles.is_empty()).then_some(Block::Tiles(tiles));
    let warnings =
        result.warnings.iter().map(|warning| Block::Note(Tone::Warning, sentence(&warning.text).into()));
    tiles.into_iter().chain([Block::paragraph(HOW_TO_READ)]).chain(warnings).collect()
}

/// The curves, then what each benchmark is, its figures, and their tails.
fn part(result: &MicroResult, benches: &[Bench]) -> Vec<Block> {
    let entries: Vec<&Entry> = result.results.iter().filter(|entry| benches.contains(&entry.bench)).collect();
    if entries.is_empty() {
        return Vec::new();
    }
    let sides = [("measured".to_owned(), result)];
    let drawn = |figures: Vec<_>| (!figures.is_empty()).then_some(Block::Figures(figures));
    let measured = benches.iter().filter(|bench| entries.iter().any(|entry| entry.bench == **bench));
    let blocks = [
        Some(Block::facts(measured.map(|bench| (bench.name(), bench.about())))),
        drawn(charts::curves(&sides, benches)),
        Some(Table::prose(
            ["Figure", "Median", "Interval", "Samples", "Remarks"],
            entries.iter().copied().map(row),
        )),
        drawn(charts::tails(&sides, benches)),
    ];
    blocks.into_iter().flatten().collect()
}

fn row(entry: &Entry) -> Vec<Cell> {
    let name = Cell::new(format!("{} {}", entry.bench, entry.metric));
    match &entry.outcome {
        EntryState::Skipped { skipped } => {
            vec![
                name,
                Cell::new("skipped").toned(Tone::Warning),
                Cell::default(),
                Cell::default(),
                Cell::new(skipped),
            ]
        }
        EntryState::Measured(figure) => vec![
            name,
            Cell::new(value(figure)),
            Cell::new(interval(figure.unit, figure.estimate)),
            Cell::new(figure.estimate.samples.to_string()),
            Cell::new(remarks(entry.bench, figure).join(", ")),
        ],
    }
}
