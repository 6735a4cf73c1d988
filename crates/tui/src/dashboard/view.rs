//! Where everything goes on the screen.

use isobench_report::{printable, wrap};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{charts, meters};
use crate::look::Look;
use crate::status::{Status, clock};

/// With less room than this, the charts are left out.
const MIN_CHART_HEIGHT: u16 = 7;
const MIN_CHART_WIDTH: u16 = 36;
const MAX_CHART_HEIGHT: u16 = 24;
const MIN_LOG_LINES: u16 = 2;

/// Hands out rows from the top, for as long as there are any.
struct Rows(Rect);

impl Rows {
    fn take(&mut self, height: u16) -> Rect {
        let taken = Rect { height: height.min(self.0.height), ..self.0 };
        (self.0.y, self.0.height) = (taken.bottom(), self.0.height - taken.height);
        taken
    }
}

pub fn draw(status: &Status, look: Look, buffer: &mut Buffer) {
    let (mut rows, width) = (Rows(buffer.area), buffer.area.width);
    Line::from(printable(&status.title)).bold().render(rows.take(1), buffer);
    time_left(status, width.into()).render(rows.take(1), buffer);
    let phase =
        if status.job.is_empty() { status.step.clone() } else { format!("{}: {}", status.job, status.step) };
    Line::from(printable(&phase)).render(rows.take(1), buffer);
    for line in wrap(&status.guide, width.into()).into_iter().filter(|line| !line.is_empty()) {
        Line::from(line).bold().render(rows.take(1), buffer);
    }

    let spare = rows.0.height.saturating_sub(meters::HEIGHT + MIN_LOG_LINES);
    if spare >= MIN_CHART_HEIGHT && width >= MIN_CHART_WIDTH {
        let area = rows.take(spare.min(MAX_CHART_HEIGHT));
        let beside = charts::overview(status, look).filter(|_| width >= 2 * MIN_CHART_WIDTH);
        let left = Rect { width: if beside.is_some() { width / 2 } else { width }, ..area };
        charts::latest(status, look, left.width).render(left, buffer);
        beside.into_iter().for_each(|chart| {
            chart.render(Rect { x: left.width, width: width - left.width, ..area }, buffer)
        });
    }
    meters::draw(status, rows.take(meters::HEIGHT), buffer);
    for line in status.lines.iter().skip(status.lines.len().saturating_sub(rows.0.height.into())) {
        let text = Line::from(printable(line));
        if line.contains("] warning: ") { text.yellow() } else { text }.render(rows.take(1), buffer);
    }
}

fn time_left(status: &Status, width: usize) -> Line<'static> {
    let (elapsed, left) = (status.elapsed(), status.left());
    let words = format!("{} gone, about {} left; Ctrl-C stops  ", clock(elapsed), clock(left));
    let length = width.saturating_sub(words.len());
    let done = (length as f64 * elapsed.div_duration_f64(elapsed.saturating_add(left))) as usize;
    Line::from(vec![Span::raw(words), "█".repeat(done).cyan(), Span::raw("░".repeat(length - done))])
}

#[cfg(test)]
mod tests {
    use isobench_model::event::{Event, InPhase, ProbeFigures, Step};
    use isobench_model::sample::Group;
    use isobench_model::sample::{HogSample, Sample, ServiceSample};
    use isobench_model::spec::{JobSpec, Kind};
    use isobench_model::units::{Bytes, Micros, Seconds};

    use super::*;

    fn mid_sweep() -> Status {
        let mut status = Status::new();
        status.see(Event::JobStarted { spec: &JobSpec::new(Kind::IocostQos), number: 2, count: 3 });
        status.see(Event::Step(InPhase { phase: None, what: Step::Measuring("probe 4 \x1b[2J 磁盘") }));
        status.see(Event::TimeLeft(Seconds(600.9)));
        status.see(Event::Target { rps: Some(600.0), latency: Seconds(0.075) });
        for (vrate, amof) in [(None, None), (Some(100.0), None), (Some(50.0), Some(1.4))] {
            status.see(Event::Probe(ProbeFigures { vrate, mof: 1.5, amof }));
        }
        for completions in [600, 0, 480] {
            let service =
                ServiceSample { completions, latency: vec![Micros(31_000); 14], ..ServiceSample::default() };
            let mut sample = Sample {
                elapsed: Seconds(1.0),
                vrate: Some(62.5),
                service: Some(service),
                hog: Some(HogSample::default()),
                ..Sample::default()
            };
            sample.groups[Group::WORKLOAD].memory = Bytes::mib(96);
            status.see(Event::Sample(&sample));
        }
        status
    }

    fn drawn(status: &Status, look: Look, width: u16, height: u16) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        draw(status, look, &mut buffer);
        buffer
    }

    #[test]
    fn a_small_screen_holds_every_figure() {
        let look = Look { has_colour: false, has_unicode: false };
        let buffer = drawn(&mid_sweep(), look, 80, 24);
        let text: String = buffer.content.iter().map(|cell| cell.symbol()).collect();
        for shown in [
            "job 2/3",
            r"probe 4 \u{1b}[2J",
            " left",
            "480 of 600",
            "31.0 ms",
            "96.0 MiB",
            "disk writes",
            "62.5%",
            "aMOF",
        ] {
            assert!(text.contains(shown), "{shown} is not in {text}");
        }
        let painted = look.paint(&buffer);
        assert!(painted.is_ascii() && !painted.contains("38;5;6") && !painted.contains("\x1b[2J"));
        assert!(Look { has_colour: true, ..look }.paint(&buffer).contains("38;5;6"));
    }

    #[test]
    fn any_size_can_be_drawn() {
        let mut demo = mid_sweep();
        (demo.has_sweep, demo.guide) = (false, "Watch this. ".repeat(20));
        for status in [Status::new(), mid_sweep(), demo] {
            for (width, height) in [1, 2, 20, 36, 72, 400]
                .into_iter()
                .flat_map(|width| [1, 4, 9, 18, 24, 150].map(|height| (width, height)))
            {
                let buffer = drawn(&status, Look { has_colour: true, has_unicode: true }, width, height);
                assert!(height == 1 || buffer[(0, 1)].symbol() == "0", "{width}x{height}");
            }
        }
    }
}
