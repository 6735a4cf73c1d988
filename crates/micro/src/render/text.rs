//! The main costs, the conditions, the warnings and a table of the figures.

use isobench_report::text::{Page, put, wrap};

use super::wording::{banner, facts, headlines, interval, remarks, show, spread, value};
use crate::result::{Bench, Curve, Entry, EntryState, Figure, MicroResult, Unit};

const WIDTH: usize = 110;
const LABEL_WIDTH: usize = 13;

/// The text of every entry, without the curves.
pub fn summary(result: &MicroResult) -> String {
    write(result, &[])
}

/// The summary, with a table for each curve.
pub fn full(result: &MicroResult) -> String {
    write(result, &result.curves)
}

fn write(result: &MicroResult, curves: &[Curve]) -> String {
    let mut page = Page::default();
    write_glance(&mut page, result);
    let warnings = result.warnings.iter().map(|warning| ("Warning", warning.text.clone()));
    for (label, text) in facts(result).into_iter().chain(warnings) {
        hang(&mut page, &format!("{:<LABEL_WIDTH$}", format!("{label}:")), &text);
    }
    page.gap();
    page.line(&columns("", "median", "interval", "samples"));
    for bench in Bench::ALL {
        let mut entries = result.results.iter().filter(|entry| entry.bench == bench).peekable();
        if entries.peek().is_some() {
            put!(page, "{bench}: {}", bench.about());
        }
        entries.for_each(|entry| write_entry(&mut page, entry));
        curves.iter().filter(|curve| curve.bench == bench).for_each(|curve| write_curve(&mut page, curve));
    }
    page.finish()
}

fn write_glance(page: &mut Page, result: &MicroResult) {
    if headlines(result).next().is_some() {
        page.line("At a glance");
        banner([result]).iter().for_each(|banner| put!(page, "  {banner}"));
    }
    for (label, figure) in headlines(result) {
        put!(page, "  {label:<20} {:>9}   {}", value(figure), spread(figure));
    }
    if result.results.iter().filter_map(Entry::figure).any(Figure::has_wide_interval) {
        page.gap();
        page.line("A figure with a wide interval may not repeat. A larger --rounds narrows it.");
    }
    page.gap();
}

/// Wraps `text` in the room that `start` leaves.
fn hang(page: &mut Page, start: &str, text: &str) {
    let indent = start.chars().count();
    for (number, line) in wrap(text, WIDTH.saturating_sub(indent)).iter().enumerate() {
        put!(page, "{:indent$}{line}", if number == 0 { start } else { "" });
    }
}

fn columns(name: &str, median: &str, interval: &str, samples: &str) -> String {
    format!("  {name:<29} {median:>9}  {interval:<21} {samples:>7}  ")
}

fn row(name: &str, figure: &Figure) -> String {
    columns(
        name,
        &value(figure),
        &interval(figure.unit, figure.estimate),
        &figure.estimate.samples.to_string(),
    )
}

fn write_entry(page: &mut Page, entry: &Entry) {
    match &entry.outcome {
        EntryState::Skipped { skipped } => hang(page, &format!("  {:<29} skipped: ", entry.metric), skipped),
        EntryState::Measured(figure) => {
            let (row, remarks) = (row(&entry.metric, figure), remarks(entry.bench, figure));
            let (indent, mut line) = (row.chars().count(), row);
            // A remark is never split.
            for remark in remarks {
                let length = line.chars().count();
                if length > indent && length + remark.chars().count() + 2 > WIDTH {
                    page.line(&std::mem::replace(&mut line, " ".repeat(indent)));
                } else if length > indent {
                    line.push_str(", ");
                }
                line.push_str(&remark);
            }
            page.line(&line);
        }
    }
}

fn write_curve(page: &mut Page, curve: &Curve) {
    put!(page, "  {}, by {}", curve.metric, curve.by.label());
    for point in &curve.points {
        page.line(&row(
            &format!("{:>12}", show(Unit::Bytes, point.size.as_f64())),
            &point.figure(curve.unit),
        ));
    }
}
