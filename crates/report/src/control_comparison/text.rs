//! A contest for a terminal.

use isobench_analysis::control_comparison::Tally;
use isobench_document::Unit;
use isobench_model::control_comparison::{Configuration, Stage};

use super::view::ControlComparisonView;
use crate::text::{Page, put, wrap};

const WIDTH: usize = 80;

fn paragraph(page: &mut Page, text: &str) {
    wrap(text, WIDTH).iter().for_each(|line| page.line(line));
    page.gap();
}

/// A row's last cell takes no part in the widths, so it may be a sentence.
fn columns(page: &mut Page, rows: &[Vec<String>]) {
    let width = |place: usize| {
        rows.iter()
            .filter(|row| row.len() > place + 1)
            .map(|row| row[place].chars().count())
            .max()
            .unwrap_or(0)
    };
    for row in rows {
        let cells: Vec<String> =
            row.iter().enumerate().map(|(place, cell)| format!("{cell:0$}", width(place))).collect();
        page.line(&cells.join("  "));
    }
    page.gap();
}

impl ControlComparisonView<'_> {
    pub fn summary(&self) -> String {
        let mut page = Page::default();
        self.put_summary(&mut page);
        page.finish()
    }

    /// With every bout.
    pub fn full(&self) -> String {
        let mut page = Page::default();
        self.put_summary(&mut page);
        page.subheading("Bouts");
        let mut rows = vec![
            ["stage", "control", "p50", "p99", "rate", "neighbour", "setting"].map(String::from).to_vec(),
        ];
        for window in &self.comparison.windows {
            let tally = Tally::of(&[window]);
            let of_service = |text: String| {
                if window.spec.configuration == Configuration::NeighbourAlone { "-".to_owned() } else { text }
            };
            rows.push(vec![
                match window.spec.stage {
                    Stage::Baseline => "scouting".to_owned(),
                    Stage::Tuning(_) => "tuning".to_owned(),
                    Stage::Round(round) => format!("round {}", u64::from(round) + 1),
                    Stage::Burst => "burst".to_owned(),
                },
                window.spec.configuration.to_string(),
                of_service(Unit::Seconds.show(tally.latency(50.0))),
                of_service(Unit::Seconds.show(tally.latency(99.0))),
                of_service(Unit::Count.show(tally.rate())),
                self.throughput(tally.throughput(&self.comparison.options.pair)),
                self.setting(window.spec.control),
            ]);
        }
        columns(&mut page, &rows);
        page.finish()
    }

    fn put_summary(&self, page: &mut Page) {
        page.line(&self.title());
        self.facts().iter().for_each(|(name, value)| put!(page, "{name}: {value}"));
        page.gap();
        if self.table.get(Configuration::Alone).is_some() {
            self.put_tables(page);
        }
        self.warnings().iter().for_each(|warning| paragraph(page, &format!("Warning: {warning}")));
        paragraph(page, &format!("Verdict: {}", self.conclusion().join(" ")));
        if let Some((command, lines)) = self.deployment() {
            wrap(self.deployment_lead(), WIDTH).iter().for_each(|line| page.line(line));
            put!(page, "  {}", command.for_terminal());
            lines
                .first()
                .into_iter()
                .for_each(|_| page.line("Beside the weights and the memory protection, it sets:"));
            lines.iter().for_each(|(name, value)| put!(page, "  {:14} {value}", format!("{name}:")));
        }
    }

    fn put_tables(&self, page: &mut Page) {
        let mut rows = vec![self.head().map(String::from).to_vec()];
        for row in &self.table.rows {
            let cells = match &row.figures {
                Ok(own) => (self.cells(row.configuration, own).into_iter())
                    .map(|(value, range)| if range.is_empty() { value } else { format!("{value} ({range})") })
                    .collect(),
                Err(reason) => vec![format!("skipped: {reason}")],
            };
            rows.push([vec![row.configuration.to_string()], cells].concat());
        }
        columns(page, &rows);
        paragraph(page, &self.legend());
        let details = [Self::DETAIL_HEAD.map(String::from)].into_iter().chain(self.details());
        columns(page, &details.map(Vec::from).collect::<Vec<_>>());
        paragraph(page, Self::DETAIL_LEGEND);
    }
}
