//! The site: a table of the drives, which needs its script only to sort and search, and their reports.

use askama::Template;
use isobench_document::{Block, Tone, Unit};
use isobench_model::annex::Provenance;
use isobench_model::records::Fate;
use isobench_report::printable;
use isobench_store::FileError;

use crate::catalog::Merged;
use crate::index::{DriveEntry, Index, Listing};
use crate::layout::{HWDB_FILE, INDEX_FILE};

#[derive(Template)]
#[template(path = "index.html")]
struct FrontPage<'a> {
    rows: Vec<Row<'a>>,
    unprotected: usize,
    left_out: Vec<&'a Listing>,
    report_style: &'a str,
    hwdb_file: &'a str,
    index_file: &'a str,
}

struct Row<'a> {
    entry: &'a DriveEntry,
    model: String,
    firmware: String,
    /// Size, vrate, aMOF, read and write bandwidth.
    figures: [Figure; 5],
    verdict: String,
    stand_in: Option<&'static str>,
}

/// Empty where a drive has none.
#[derive(Default)]
struct Figure {
    sort_by: String,
    text: String,
    detail: String,
}

impl Figure {
    fn new(value: f64, unit: Unit) -> Self {
        Self { sort_by: format!("{value:.4}"), text: unit.show(value), detail: String::new() }
    }
}

impl<'a> Row<'a> {
    fn of(entry: &'a DriveEntry) -> Self {
        let offer = entry.recommendation().map(|(_, offer)| offer);
        let [vrate, amof, read, write] = offer.map_or_else(Default::default, |offer| {
            [
                Figure {
                    detail: offer.interval().unwrap_or_default(),
                    ..Figure::new(offer.scale_factor, Unit::Share)
                },
                Figure::new(offer.adjusted_mem_offload_factor, Unit::Plain),
                Figure::new(offer.model.rbps as f64, Unit::BytesPerSecond),
                Figure::new(offer.model.wbps as f64, Unit::BytesPerSecond),
            ]
        });
        Self {
            entry,
            model: printable(&entry.model),
            firmware: printable(&entry.firmware),
            figures: [Figure::new(entry.drive.size.as_f64(), Unit::Bytes), vrate, amof, read, write],
            verdict: offer
                .and_then(|offer| offer.verdict.as_ref())
                .map(ToString::to_string)
                .unwrap_or_default(),
            stand_in: (entry.provenance != Provenance::Hardware).then(|| entry.provenance.name()),
        }
    }
}

pub fn front_page(index: &Index) -> String {
    let page = FrontPage {
        rows: index.drives.iter().map(Row::of).collect(),
        unprotected: index.drives.iter().filter(|entry| !entry.protects).count(),
        left_out: index.sources.iter().filter(|source| source.fate != Fate::Kept).collect(),
        report_style: include_str!("../../document/templates/page.css"),
        hwdb_file: HWDB_FILE,
        index_file: INDEX_FILE,
    };
    format!("{page}\n")
}

pub fn report(Merged { entry, jobs, cautions, .. }: &Merged) -> Result<String, FileError> {
    let result_file = entry.result_file();
    let mut document = isobench_report::document(jobs, result_file.rsplit('/').next());
    if let Some(opening) = document.sections.first_mut() {
        opening.blocks.extend(
            cautions.iter().map(|text| Block::Note(Tone::Warning, format!("Warning: {text}.").into())),
        );
    }
    Ok(document.html())
}
