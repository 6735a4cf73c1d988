//! One row for each quantity: its value now, and its recent course.

use isobench_model::sample::STALL_PENALTY;
use isobench_model::units::Bytes;
use isobench_report::Unit;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::status::{ShownSecond, Status};

pub const HEIGHT: u16 = 6;
const BARS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub fn draw(status: &Status, area: Rect, buffer: &mut Buffer) {
    let now = status.readings.back().copied().unwrap_or_default();
    let target = status.latency_target.0;
    let memory = |held: Bytes, swapped: Bytes| {
        format!("{}, swap {}", Unit::Bytes.show(held.as_f64()), Unit::Bytes.show(swapped.as_f64()))
    };
    let latency = match (now.rps, now.latency) {
        (None, _) => "no service".to_owned(),
        (_, None) => "stalled".to_owned(),
        (_, Some(p95)) if target == 0.0 => Unit::Seconds.show(p95.0),
        (_, Some(p95)) => format!("{}, target {}", Unit::Seconds.show(p95.0), Unit::Seconds.show(target)),
    };
    let service = if now.rps.is_some() {
        memory(now.service_memory, now.service_swap)
    } else {
        "no service".to_owned()
    };
    let hog = if now.has_hog { memory(now.hog_memory, now.hog_swap) } else { "no hog".to_owned() };
    let vrate = now.vrate.map_or_else(|| "iocost is off".to_owned(), |vrate| Unit::Percent.show(vrate));
    type Height<'a> = &'a dyn Fn(&ShownSecond) -> Option<f64>;
    let meters: [(&str, String, Height<'_>); HEIGHT as usize] = [
        ("p95 latency", latency, &|then| {
            then.rps.map(|_| then.latency.map_or(STALL_PENALTY * target, |p95| p95.0))
        }),
        ("service memory", service, &|then| then.rps.map(|_| then.service_memory.as_f64())),
        ("hog memory", hog, &|then| then.has_hog.then(|| (then.hog_memory + then.hog_swap).as_f64())),
        ("disk reads", Unit::BytesPerSecond.show(now.read_bps), &|then| Some(then.read_bps)),
        ("disk writes", Unit::BytesPerSecond.show(now.write_bps), &|then| Some(then.write_bps)),
        ("vrate", vrate, &|then| then.vrate),
    ];
    for ((name, value, height), row) in meters.into_iter().zip(area.rows()) {
        let words = Span::raw(format!("{name:15}{value:25}"));
        let room = usize::from(area.width).saturating_sub(words.width());
        let heights: Vec<f64> =
            status.readings.iter().rev().take(room).rev().map(|then| height(then).unwrap_or(0.0)).collect();
        Line::from(vec![words, format!("{:>room$}", bars(&heights)).cyan()]).render(row, buffer);
    }
}

/// The bars are scaled to the highest.
fn bars(heights: &[f64]) -> String {
    let (highest, steps) = (heights.iter().copied().fold(0.0, f64::max), BARS.len() - 1);
    heights
        .iter()
        .map(|height| BARS[((steps as f64 * height / highest).ceil() as usize).min(steps)])
        .collect()
}
