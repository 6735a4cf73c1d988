//! The page that all text goes through, and the number formats that the tables share.

pub use isobench_document::printable;
use isobench_model::dist::Dist;
use isobench_model::percentile::Statistic::{At, Mean};
use isobench_model::percentile::{PERCENTILES, Percentile, Statistic};

pub(crate) const PROSE_WIDTH: usize = 80;

/// Adds one formatted line to a [`Page`].
#[macro_export]
macro_rules! put {
    ($page:expr, $($format:tt)*) => { $page.line(&format!($($format)*)) };
}
pub use isobench_model::units::percent;

pub use crate::put;

/// Lines of at most `width` characters, but for a word that is longer.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options =
        textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(Into::into).collect()
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: &str) {
        self.0.push_str(&printable(text.trim_end_matches(' ')));
        self.0.push('\n');
    }

    pub(crate) fn prose(&mut self, text: &str) {
        wrap(text, PROSE_WIDTH).iter().for_each(|line| self.line(line));
    }

    /// Ends a paragraph, if one is open.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// A heading with more room above it.
    pub fn chapter(&mut self, title: &str) {
        self.gap();
        self.0.push('\n');
        self.heading(title);
    }

    pub fn heading(&mut self, title: &str) {
        self.underlined(title, "=");
    }

    pub fn subheading(&mut self, title: &str) {
        self.underlined(title, "-");
    }

    fn underlined(&mut self, title: &str, rule: &str) {
        self.gap();
        self.line(title);
        self.line(&rule.repeat(title.chars().count()));
        self.gap();
    }

    pub fn finish(mut self) -> String {
        if self.0.ends_with("\n\n") {
            self.0.pop();
        }
        self.0
    }
}

/// Labels percentiles `min`, `p01` and so on to `max`. Any other statistic is its own label.
pub fn percentile_label(key: impl Into<Statistic>) -> String {
    match key.into() {
        At(Percentile::P00) => "min".to_owned(),
        At(Percentile::P100) => "max".to_owned(),
        At(percentile) => format!("p{percentile}"),
        other => other.to_string(),
    }
}

fn dist_cells(cell: impl Fn(Statistic) -> String) -> String {
    PERCENTILES
        .map(At)
        .into_iter()
        .chain([Mean, Statistic::Stdev])
        .map(|key| format!(" {:>5}", cell(key)))
        .collect()
}

/// The column labels for [`dist_row`].
pub fn dist_head() -> String {
    dist_cells(percentile_label)
}

pub fn dist_row(dist: &Dist, show: fn(f64) -> String) -> String {
    dist_cells(|key| dist.get(key).map_or_else(|| "-".to_owned(), show))
}
