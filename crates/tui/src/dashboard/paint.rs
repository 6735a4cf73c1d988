//! Turns a frame into escape sequences. Each one is painted whole, which mends a resize or a stray key.

use std::fmt::Write;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use ratatui::text::Span;

/// What the terminal can show, and its user wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Look {
    pub has_colour: bool,
    pub has_unicode: bool,
}

impl Look {
    pub fn of(terminal: &str, variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name| variable(name).filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        // The kernel's console has no braille, whatever the locale.
        let has_unicode = locale.to_lowercase().replace('-', "").contains("utf8") && terminal != "linux";
        Self { has_colour: set("NO_COLOR").is_none(), has_unicode }
    }

    pub fn paint(self, buffer: &Buffer) -> String {
        // Wrapping is off meanwhile, so that a frame for a size just gone cannot scroll.
        let mut out = "\x1b[?25l\x1b[?7l".to_owned();
        for (row, cells) in (1..).zip(buffer.content.chunks(buffer.area.width.max(1).into())) {
            let (mut style, mut covered) = (String::new(), 0);
            let _ = write!(out, "\x1b[{row};1H\x1b[0m");
            for cell in cells {
                if covered > 0 {
                    covered -= 1;
                    continue;
                }
                if self.style(cell) != style {
                    style = self.style(cell);
                    let _ = write!(out, "\x1b[0{style}m");
                }
                if self.has_unicode {
                    out.push_str(cell.symbol());
                    covered = Span::raw(cell.symbol()).width().saturating_sub(1);
                } else {
                    out.extend(cell.symbol().chars().next().map(ascii));
                }
            }
        }
        out + "\x1b[0m\x1b[?7h\x1b[?25h"
    }

    /// The terminal's own palette suits its background.
    fn style(self, cell: &Cell) -> String {
        let colour = match cell.fg {
            _ if !self.has_colour => "",
            Color::Yellow => ";33",
            Color::Cyan => ";36",
            _ => "",
        };
        format!("{}{colour}", if cell.modifier.contains(Modifier::BOLD) { ";1" } else { "" })
    }
}

fn ascii(symbol: char) -> char {
    match symbol {
        _ if symbol.is_ascii() => symbol,
        '─' => '-',
        '│' => '|',
        '┌' | '┐' | '└' | '┘' => '+',
        '░' | '·' => '.',
        '▁' | '▂' => '_',
        '▃' | '▄' => '-',
        '▅' | '▆' => '=',
        '▇' | '█' => '#',
        'µ' => 'u',
        _ => '?',
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_decides_the_look() {
        let look = |terminal, set: &[(&str, &str)]| {
            let Look { has_colour, has_unicode } = Look::of(terminal, |name| {
                set.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string())
            });
            (has_colour, has_unicode)
        };
        assert_eq!(look("xterm", &[("LANG", "de_DE.utf8"), ("NO_COLOR", "")]), (true, true));
        assert_eq!(look("xterm", &[("LANG", "C.UTF-8"), ("LC_ALL", "C"), ("NO_COLOR", "1")]), (false, false));
        assert_eq!(look("linux", &[("LANG", "C.UTF-8")]), (true, false));
    }
}
