//! The conditions, the figures and a verdict on each side.

use super::{Compared, change, letter, show};
use crate::text::{Page, printable, put};

const HOW_TO_READ: &str =
    "A change is against A. Its noise is how large it could be by chance; one beyond that is marked.";
/// One long value would push every column aside. Labels have no such limit: their figures must line up.
const MAX_PADDED: usize = 40;

impl Compared<'_> {
    pub fn text(&self) -> String {
        let mut page = Page::default();
        for (side, file) in self.files.iter().enumerate() {
            put!(page, "{}: {file}{}", letter(side), if side == 0 { " (the baseline)" } else { "" });
        }
        page.gap();
        let (same, differing): (Vec<_>, Vec<_>) = self
            .conditions()
            .into_iter()
            .partition(|(_, values)| values.iter().all(|value| *value == values[0]));
        let same: Vec<String> = same.iter().map(|(name, values)| format!("{name} {}", values[0])).collect();
        if !same.is_empty() {
            page.prose(&format!("In common: {}.", same.join("; ")));
        }
        page.gap();
        if !differing.is_empty() {
            let head = [String::new()]
                .into_iter()
                .chain((0..self.files.len()).map(|side| letter(side).to_string()))
                .collect();
            let rows = differing
                .iter()
                .map(|(name, values)| [name].into_iter().chain(values).map(|text| printable(text)).collect());
            write_table(&mut page, &[head].into_iter().chain(rows).collect::<Vec<_>>());
        }

        let mut head = vec![String::new()];
        for side in 0..self.files.len() {
            head.push(letter(side).to_string());
            head.extend(["change", "noise"].into_iter().filter(|_| side > 0).map(str::to_owned));
        }
        let mut table = vec![head];
        for row in &self.comparison.rows {
            let (quantity, mut cells) = (row.metric.quantity, vec![printable(&row.metric.label)]);
            for (side, entry) in row.entries.iter().enumerate() {
                cells.push(entry.map_or("-".to_owned(), |entry| show(quantity, entry.estimate.value)));
                let noise = entry.and_then(|entry| entry.noise).map(|noise| format!("{:.0}%", 100.0 * noise));
                cells.extend(
                    [entry.map(change), noise]
                        .into_iter()
                        .filter(|_| side > 0)
                        .map(Option::unwrap_or_default),
                );
            }
            table.push(cells);
        }
        write_table(&mut page, &table);
        page.prose(HOW_TO_READ);
        page.gap();
        self.caveats().iter().for_each(|caveat| put!(page, "Note on {caveat}"));
        page.gap();
        (1..self.files.len()).for_each(|side| page.line(&self.verdict(side).1));
        self.winner().iter().for_each(|winner| page.line(winner));
        page.finish()
    }
}

fn write_table(page: &mut Page, rows: &[Vec<String>]) {
    let width = |column: usize| {
        let widest = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        if column == 0 { widest } else { widest.min(MAX_PADDED) }
    };
    for row in rows {
        page.line(
            &row.iter()
                .enumerate()
                .map(|(column, cell)| format!("{cell:0$}  ", width(column)))
                .collect::<String>(),
        );
    }
    page.gap();
}
