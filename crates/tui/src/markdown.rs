//! The manual's Markdown as text for a terminal.

use std::env;
use std::io::{self, IsTerminal};
use std::mem::take;

use isobench_report::wrap;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::crossterm::terminal;
use textwrap::core::display_width;

/// Longer lines of prose are hard to read.
const MOST_WIDTH: usize = 100;
const PIPE_WIDTH: usize = 80;
const GAP: &str = "  ";
/// A table whose prose gets less room than this is easier to read as a list.
const LEAST_PROSE_COLUMN: usize = 20;

#[derive(Clone, Copy)]
pub struct Sheet {
    pub width: usize,
    pub has_bold: bool,
}

impl Sheet {
    pub fn of_stdout() -> Self {
        let size = terminal::size().ok().filter(|(columns, _)| io::stdout().is_terminal() && *columns > 0);
        let is_able = env::var("TERM").is_ok_and(|kind| kind != "dumb");
        Self {
            width: size.map_or(PIPE_WIDTH, |(columns, _)| usize::from(columns).min(MOST_WIDTH)),
            has_bold: size.is_some()
                && is_able
                && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }

    /// Each word is made bold by itself, so that the style survives wrapping.
    fn bold(self, text: &str) -> String {
        match self.has_bold {
            true => text.split(' ').map(|word| format!("\x1b[1m{word}\x1b[0m")).collect::<Vec<_>>().join(" "),
            false => text.to_owned(),
        }
    }

    /// `cite` says how a reader gets to a link's target, if there is a way.
    pub fn render(self, markdown: &str, cite: impl Fn(&str) -> Option<String>) -> String {
        let (mut page, mut text, mut rows) = (String::new(), String::new(), Vec::<Vec<String>>::new());
        let (mut number, mut citation, mut is_strong) = (None, None, false);
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Text(words) if is_strong => text += &self.bold(&words),
                Event::Text(words) => text += &words,
                Event::Code(code) if self.has_bold => text += &self.bold(&code),
                Event::Code(code) => text += &format!("`{code}`"),
                Event::SoftBreak | Event::HardBreak => text.push(' '),
                Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => is_strong ^= true,
                Event::Start(Tag::Link { dest_url, .. }) => citation = cite(&dest_url),
                Event::End(TagEnd::Link) => text.extend(citation.take().map(|way| format!(" ({way})"))),
                Event::Start(Tag::List(first)) => number = first,
                Event::Start(Tag::TableHead | Tag::TableRow) => rows.push(Vec::new()),
                Event::End(TagEnd::TableCell) => {
                    rows.last_mut().into_iter().for_each(|row| row.push(take(&mut text)))
                }
                Event::End(TagEnd::Table) => page += &(self.table(&take(&mut rows)) + "\n"),
                Event::End(TagEnd::Heading(level)) => {
                    let rule = if level as usize == 1 { "=" } else { "-" }.repeat(display_width(&text));
                    page += &format!("{}\n{rule}\n\n", self.bold(&take(&mut text)));
                }
                Event::End(TagEnd::Paragraph) => page += &(self.hanging("", &take(&mut text)) + "\n"),
                Event::End(TagEnd::CodeBlock) => page += &(textwrap::indent(&take(&mut text), "    ") + "\n"),
                Event::End(TagEnd::Item) => {
                    let bullet = number.map_or("- ".to_owned(), |number| format!("{number}. "));
                    page += &self.hanging(&bullet, &take(&mut text));
                    number = number.map(|number| number + 1);
                }
                Event::End(TagEnd::List(_)) => page.push('\n'),
                _ => {}
            }
        }
        page
    }

    fn hanging(self, start: &str, text: &str) -> String {
        let lines = wrap(text, self.width.saturating_sub(start.len())).into_iter().enumerate();
        lines
            .map(|(index, line)| format!("{:1$}{line}\n", if index == 0 { start } else { "" }, start.len()))
            .collect()
    }

    fn table(self, rows: &[Vec<String>]) -> String {
        let Some(widths) = self.column_widths(rows) else { return self.table_as_list(rows) };
        let rule: Vec<String> = widths.iter().map(|width| "-".repeat(*width)).collect();
        let mut text = String::new();
        for row in rows[..1].iter().chain([&rule]).chain(&rows[1..]) {
            let cells: Vec<Vec<String>> =
                row.iter().zip(&widths).map(|(cell, width)| wrap(cell, *width)).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let parts = cells.iter().zip(&widths).map(|(cell, width)| {
                    let part = cell.get(line).map_or("", String::as_str);
                    format!("{part}{}", " ".repeat(width.saturating_sub(display_width(part))))
                });
                text += parts.collect::<Vec<_>>().join(GAP).trim_end();
                text.push('\n');
            }
        }
        text
    }

    /// Narrows the widest column until all fit, but breaks no word.
    fn column_widths(self, rows: &[Vec<String>]) -> Option<Vec<usize>> {
        let widest = |measure: &dyn Fn(&str) -> usize| -> Vec<usize> {
            let widest_cell = |column: usize| rows.iter().map(|row| measure(&row[column])).max().unwrap_or(0);
            (0..rows[0].len()).map(widest_cell).collect()
        };
        let least = widest(&|cell| {
            let longest_word = cell.split(' ').map(display_width).max().unwrap_or(0);
            longest_word.max((display_width(cell) / 3).min(LEAST_PROSE_COLUMN))
        });
        let mut widths = widest(&display_width);
        while widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1) > self.width {
            let column = (0..widths.len())
                .filter(|column| widths[*column] > least[*column])
                .max_by_key(|column| widths[*column])?;
            widths[column] -= 1;
        }
        Some(widths)
    }

    fn table_as_list(self, rows: &[Vec<String>]) -> String {
        let entry = |row: &Vec<String>| {
            let cells = rows[0].iter().zip(row).skip(1).filter(|(_, cell)| !cell.is_empty());
            let cells = cells.map(|(head, cell)| self.hanging("    ", &format!("{head}: {cell}")));
            self.hanging("", &row[0]) + &cells.collect::<String>()
        };
        rows[1..].iter().map(entry).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(width: usize, markdown: &str) -> String {
        Sheet { width, has_bold: false }.render(markdown, |target| Some(format!("doc {target}")))
    }

    #[test]
    fn prose_is_wrapped_and_commands_are_not() {
        let markdown = "# A\n\nSee **the**\n[guide](g) now.\n\n    one long command line\n\n1. one two three four five\n2. `six`\n";
        assert_eq!(
            rendered(16, markdown),
            "A\n=\n\nSee the guide\n(doc g) now.\n\n    one long command line\n\n1. one two three\n   four five\n2. `six`\n\n"
        );
    }

    #[test]
    fn a_table_narrows_and_then_becomes_a_list() {
        let markdown = "| Key | Meaning |\n|---|---|\n| a | one two three |\n";
        assert_eq!(rendered(13, markdown), "Key  Meaning\n---  --------\na    one two\n     three\n\n");
        assert_eq!(rendered(11, markdown), "a\n    Meaning:\n    one two\n    three\n\n");
    }
}
