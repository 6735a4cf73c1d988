//! A comparison of controls for a terminal.

use isobench_analysis::control_comparison::Tally;
use isobench_document::Unit;
use isobench_model::control_comparison::{Configuration, Stage};

use super::view::ControlComparisonView;
use crate::text::{Page, put};

fn paragraph(page: &mut Page, text: &str) {
    page.prose(text);
    page.gap();
}

/// A row's last cell takes no part in the widths, so it may be a sentence.
fn columns(page: &mut Page, rows: &[Vec<String>]) {
    let width = |column: usize| {
        rows.iter()
            .filter(|row| row.len() > column + 1)
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    for row in rows {
        let cells: Vec<String> =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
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

    /// The summary, and then every window.
    pub fn full(&self) -> String {
        let mut page = Page::default();
        self.put_summary(&mut page);
        page.subheading("Windows");
        let mut rows = vec![
            ["stage", "control", "p50", "p99", "rate", "neighbour", "setting"].map(String::from).to_vec(),
        ];
        for window in &self.comparison.windows {
            let tally = Tally::of(&[window]);
            let service_cell = |text: String| {
                if window.spec.configuration == Configuration::NeighbourAlone { "-".to_owned() } else { text }
            };
            let latency_cell = |percent| match window.spec.stage {
                Stage::Peak => "-".to_owned(),
                _ => service_cell(Unit::Seconds.show(tally.latency(percent))),
            };
            rows.push(vec![
                match window.spec.stage {
                    Stage::Baseline => "baseline".to_owned(),
                    Stage::Tuning(_) => "tuning".to_owned(),
                    Stage::Round(round) => format!("round {}", u64::from(round) + 1),
                    Stage::Burst => "burst".to_owned(),
                    Stage::Peak => "peak".to_owned(),
                },
                window.spec.configuration.to_string(),
                latency_cell(50.0),
                latency_cell(99.0),
                service_cell(Unit::Count.show(tally.rate())),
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
            page.prose(self.deployment_lead());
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
                Ok(figures) => (self.cells(row.configuration, figures).into_iter())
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
