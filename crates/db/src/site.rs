//! The site's front page: a table of the drives, which needs its script only to sort and search.

use askama::Template;
use isobench_report::printable;
use isobench_results::annex::Provenance;
use isobench_results::records::Fate;
use isobench_results::units::Bytes;

use crate::index::{Entry, Index, Listing};
use crate::publish::{HWDB_FILE, INDEX_FILE};

#[derive(Template)]
#[template(path = "index.html")]
struct FrontPage<'a> {
    rows: Vec<Row<'a>>,
    unprotected: usize,
    left_out: Vec<&'a Listing>,
    hwdb_file: &'a str,
    index_file: &'a str,
}

struct Row<'a> {
    entry: &'a Entry,
    model: String,
    firmware: String,
    /// Size, scale, aMOF, read and write bandwidth.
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
    fn new(value: f64, text: String) -> Self {
        Self { sort_by: format!("{value:.4}"), text, detail: String::new() }
    }
}

impl<'a> Row<'a> {
    fn of(entry: &'a Entry) -> Self {
        let offer = entry.recommendation().map(|(_, offer)| offer);
        let bytes = |amount: Bytes, unit| Figure::new(amount.as_f64(), format!("{amount}{unit}"));
        let [scale, amof, read, write] = offer.map_or_else(Default::default, |offer| {
            let (scale, amof) = (offer.scale_factor, offer.adjusted_mem_offload_factor);
            [
                Figure {
                    detail: offer.interval().unwrap_or_default(),
                    ..Figure::new(scale, format!("{:.1}%", 100.0 * scale))
                },
                Figure::new(amof, format!("{amof:.2}")),
                bytes(Bytes(offer.model.rbps), "/s"),
                bytes(Bytes(offer.model.wbps), "/s"),
            ]
        });
        Self {
            entry,
            model: printable(&entry.model),
            firmware: printable(&entry.firmware),
            figures: [bytes(entry.drive.size, ""), scale, amof, read, write],
            verdict: offer
                .and_then(|offer| offer.verdict.as_ref())
                .map(ToString::to_string)
                .unwrap_or_default(),
            stand_in: (entry.provenance != Provenance::Hardware).then(|| entry.provenance.name()),
        }
    }
}

pub fn front_page(index: &Index) -> askama::Result<String> {
    let page = FrontPage {
        rows: index.drives.iter().map(Row::of).collect(),
        unprotected: index.drives.iter().filter(|entry| !entry.protects).count(),
        left_out: index.sources.iter().filter(|source| source.fate != Fate::Kept).collect(),
        hwdb_file: HWDB_FILE,
        index_file: INDEX_FILE,
    };
    Ok(page.render()? + "\n")
}
