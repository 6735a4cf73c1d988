//! A bar for each second, the newest on the right, with a mark where a key was pressed.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::widgets::Widget;

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LABEL_WIDTH: u16 = 6;

pub struct Bars {
    pub title: String,
    /// Each second's height from 0 to 1, and its key, with the oldest first.
    pub seconds: Vec<(f64, Option<char>)>,
    /// A key that has just been pressed.
    pub coming: Option<char>,
    /// Heights on the upright axis, with their texts.
    pub labels: Vec<(f64, String)>,
    /// The height of a line across the chart.
    pub target: Option<f64>,
    pub colour: Color,
}

impl Widget for Bars {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        if area.height < 3 || area.width <= LABEL_WIDTH + 2 {
            return;
        }
        buffer.set_stringn(area.x, area.y, &self.title, area.width.into(), Style::new().bold());
        let (rows, axis, left) = (area.height - 2, area.bottom() - 1, area.x + LABEL_WIDTH);
        let row_of = |height: f64| axis - ((height * f64::from(rows)).ceil() as u16).clamp(1, rows);
        for (height, text) in &self.labels {
            buffer.set_stringn(
                area.x,
                row_of(*height),
                format!("{text:>5}"),
                LABEL_WIDTH.into(),
                Style::new(),
            );
        }
        let coming = [(0.0, self.coming)];
        let mut seconds = self.seconds.iter().chain(&coming).rev();
        for x in (left..area.right()).rev() {
            let (height, mark) = seconds.next().copied().unwrap_or_default();
            // Rounding up makes any height above 0 show.
            let eighths = (height.clamp(0.0, 1.0) * f64::from(8 * rows)).ceil() as u16;
            for row in 0..rows {
                let (filled, y) = (eighths.saturating_sub(8 * row).min(8), axis - 1 - row);
                let (symbol, colour) = match filled {
                    0 if mark.is_some() => ('┊', Color::Reset),
                    0 if self.target.map(row_of) == Some(y) => ('─', Color::Reset),
                    _ => (EIGHTHS[usize::from(filled)], self.colour),
                };
                buffer[(x, y)].set_char(symbol).set_fg(colour);
            }
            let style = if mark.is_some() { Style::new().bold().reversed() } else { Style::new() };
            buffer[(x, axis)].set_char(mark.unwrap_or('·')).set_style(style);
        }
    }
}
