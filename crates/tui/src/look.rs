//! Fits a frame to what the terminal can show.

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::crossterm::cursor::{Hide, Show};
use ratatui::crossterm::queue;
use ratatui::crossterm::terminal::{DisableLineWrap, EnableLineWrap};
use ratatui::style::{Color, Modifier};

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

    pub fn adapt(self, frame: &mut Buffer) {
        for cell in &mut frame.content {
            if !self.has_unicode {
                cell.set_char(cell.symbol().chars().next().map_or(' ', ascii));
            }
            cell.fg = if self.has_colour { cell.fg } else { Color::Reset };
        }
    }

    /// The whole frame as escape sequences, which mends a resize or a stray key.
    pub fn paint(self, buffer: &Buffer) -> String {
        let (mut frame, mut blank) = (buffer.clone(), Buffer::empty(buffer.area));
        self.adapt(&mut frame);
        // The hidden style differs from every cell's, so that all cells are sent.
        blank.set_style(buffer.area, Modifier::HIDDEN);
        let mut out = Vec::new();
        // Wrapping is off meanwhile, so that a frame for a size just gone cannot scroll.
        let _ = queue!(out, Hide, DisableLineWrap);
        let _ = CrosstermBackend::new(&mut out).draw(blank.diff(&frame).into_iter());
        let _ = queue!(out, EnableLineWrap, Show);
        String::from_utf8_lossy(&out).into_owned()
    }
}

fn ascii(symbol: char) -> char {
    match symbol {
        _ if symbol.is_ascii() => symbol,
        '─' => '-',
        '│' => '|',
        '┊' => ':',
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
                set.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
            });
            (has_colour, has_unicode)
        };
        assert_eq!(look("xterm", &[("LANG", "de_DE.utf8"), ("NO_COLOR", "")]), (true, true));
        assert_eq!(look("xterm", &[("LANG", "C.UTF-8"), ("LC_ALL", "C"), ("NO_COLOR", "1")]), (false, false));
        assert_eq!(look("linux", &[("LANG", "C.UTF-8")]), (true, false));
    }
}
