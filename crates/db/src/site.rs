//! The site: a table of the drives, which needs its script only to sort and search, and their reports.

use askama::Template;
use isobench_document::{Block, Tone, Unit};
use isobench_model::extension::Provenance;
use isobench_model::records::Fate;
use isobench_report::printable;

use crate::catalog::Merged;
use crate::index::{DriveEntry, Index, Listing};
use crate::layout::{HWDB_FILE, INDEX_FILE, SITE_FILE};

#[derive(Template)]
#[template(path = "index.html")]
struct FrontPage<'a> {
    rows: Vec<Row<'a>>,
    unprotected: usize,
    without_entry: &'a [(String, String)],
    left_out: Vec<&'a Listing>,
    report_style: &'a str,
    hwdb_file: &'a str,
    index_file: &'a str,
}

struct Row<'a> {
    entry: &'a DriveEntry,
    model: String,
    firmware: String,
    /// The footprint, the request rate, the cost, the scale and the size.
    figures: [Figure; 5],
    verdict: String,
    gains_little: bool,
    stand_in: Option<&'static str>,
}

/// A figure is empty where a drive lacks it.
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
        let scale = offer.map_or_else(Figure::default, |offer| Figure {
            detail: [
                offer.interval(),
                offer.read_scale.map(|reads| format!("reads {}", Unit::Share.show(reads))),
            ]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; "),
            ..Figure::new(offer.scale_factor.unwrap_or(f64::NAN), Unit::Share)
        });
        let [footprint, rate, cost] = entry.worth.as_ref().map_or_else(Default::default, |worth| {
            let [footprint, rate, cost] = worth.rows();
            let figure = |value: f64, text, detail| Figure { sort_by: format!("{value:.4}"), text, detail };
            let bound = worth.cost_bound.map(|bound| format!("at most {}", Unit::Share.show(bound)));
            [
                figure(
                    worth.on.footprint.unwrap_or_default().as_f64(),
                    footprint.on,
                    format!("off: {}", footprint.off),
                ),
                figure(worth.on.isol.unwrap_or(0.0), rate.on, format!("off: {}", rate.off)),
                figure(worth.cost, cost.on, bound.unwrap_or_default()),
            ]
        });
        Self {
            entry,
            model: printable(&entry.model),
            firmware: printable(&entry.firmware),
            figures: [footprint, rate, cost, scale, Figure::new(entry.drive.size.as_f64(), Unit::Bytes)],
            verdict: offer
                .and_then(|offer| offer.verdict.as_ref())
                .map(ToString::to_string)
                .unwrap_or_default(),
            gains_little: entry.worth.as_ref().is_some_and(|worth| worth.small_gain().is_some()),
            stand_in: (entry.provenance != Provenance::Hardware).then(|| entry.provenance.name()),
        }
    }
}

/// `without_entry` names the drives that the hwdb file lacks, and why.
pub fn front_page(index: &Index, without_entry: &[(String, String)]) -> String {
    let page = FrontPage {
        rows: index.drives.iter().map(Row::of).collect(),
        unprotected: index.drives.iter().filter(|entry| entry.lack().is_some()).count(),
        without_entry,
        left_out: index.sources.iter().filter(|source| source.fate != Fate::Kept).collect(),
        report_style: include_str!("../../document/templates/page.css"),
        hwdb_file: HWDB_FILE,
        index_file: INDEX_FILE,
    };
    format!("{page}\n")
}

pub fn report(Merged { entry, jobs, cautions, .. }: &Merged) -> String {
    let result_file = entry.result_file();
    let mut document = isobench_report::document(jobs, result_file.rsplit('/').next());
    if let Some(opening) = document.sections.first_mut() {
        let notes =
            cautions.iter().map(|text| Block::Note(Tone::Warning, format!("Warning: {text}.").into()));
        opening.blocks.splice(1..1, notes);
    }
    let name = result_file.rsplit('/').next().unwrap_or_default();
    document.links = vec![
        ("All drives".into(), format!("../{SITE_FILE}").into()),
        ("Download the result that the commands use".into(), name.into()),
    ];
    document.html()
}
