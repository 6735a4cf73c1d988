//! Several micro results on one page.

use isobench_document::{Block, Document, Section};
use isobench_model::micro::{Bench, MicroResult};

use super::charts::{self, Side};
use super::wording::banner;
use crate::comparison::Compared;

impl Compared<'_> {
    /// `results` has one for each side.
    pub fn micro_document(&self, results: &[MicroResult]) -> Document {
        let sides: Vec<Side<'_>> =
            results.iter().enumerate().map(|(side, result)| (self.name(side), result)).collect();
        let charts =
            [("Curves", charts::curves(&sides, &Bench::ALL)), ("Tails", charts::tails(&sides, &Bench::ALL))];
        let drawn = charts.into_iter().filter(|(_, figures)| !figures.is_empty());
        let sections = drawn.map(|(title, figures)| Section::new(title, vec![Block::Figures(figures)]));
        Document { banner: banner(results), ..self.around(sections.collect()) }
    }
}
