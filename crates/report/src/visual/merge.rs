//! What went into a merged result.

use isobench_document::{Block, Cell, Section, Table, Tone};
use isobench_model::records::{Fate, MergeRecord, SourceFate};

use super::{Part, counted};

pub(super) fn sources(part: &Part<'_>, record: &MergeRecord) -> Section {
    let verdicts = record.all_verdicts();
    let kept = verdicts.iter().filter(|verdict| verdict.fate == Fate::Kept).count();
    let row = |SourceFate { file, id, fate, reason, .. }: &SourceFate| {
        let tone = if *fate == Fate::Rejected { Tone::Bad } else { Tone::Plain };
        vec![
            Cell::new(file).over(id.as_deref().unwrap_or_default()),
            Cell::new(fate.name()).toned(tone),
            Cell::new(reason),
        ]
    };
    let lead = format!("This result pools {kept} of {}.", counted(verdicts.len(), "run"));
    let table = Table::prose(["Source", "Fate", "Why"], verdicts.iter().map(row));
    part.section("Merged runs", vec![Block::Lead(Tone::Plain, lead.into()), table])
}
