//! Several micro results on one page.

use isobench_document::{Block, Document, Section};
use isobench_report::Compared;

use super::charts::{self, Side};
use super::wording::banner;
use crate::result::{Bench, MicroResult};

/// `results` has one result for each side of `compared`.
pub fn comparison(compared: Compared<'_>, results: &[MicroResult]) -> Document {
    let sides: Vec<Side<'_>> =
        results.iter().enumerate().map(|(side, result)| (compared.name(side), result)).collect();
    let charts =
        [("Curves", charts::curves(&sides, &Bench::ALL)), ("Tails", charts::tails(&sides, &Bench::ALL))];
    let drawn = charts.into_iter().filter(|(_, figures)| !figures.is_empty());
    let sections = drawn.map(|(title, figures)| Section::new(title, vec![Block::Figures(figures)]));
    Document { banner: banner(results), ..compared.around(sections.collect()) }
}
