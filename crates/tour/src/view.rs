//! Draws the tour: the page, two charts, both cgroups' figures, the kernel's lines and the keys.

use isobench_model::sample::{CgroupSample, Group, Sample};
use isobench_model::units::{Bytes, Micros};
use isobench_report::{Unit, printable, wrap};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use crate::calibrated::Calibrated;
use crate::chart::Bars;
use crate::knobs::Knob;
use crate::state::TourState;

pub const LEAST_SIZE: (u16, u16) = (80, 24);
/// Longer lines of prose are hard to read.
const MOST_TEXT_WIDTH: usize = 100;
/// The rows for the kernel's lines, with their heading.
const KERNEL_ROWS: u16 = 5;
/// The rate's chart reaches this far above the target.
const HEADROOM: f64 = 1.2;
/// The latency's chart spans so many powers of ten, up to 10 s.
const DECADES: f64 = 5.0;
const NAVIGATION: &str = "Enter next   Backspace back   1-9 chapter   r restart   k all lines   q quit";

pub fn draw(state: &TourState, buffer: &mut Buffer) {
    let area = buffer.area;
    if area.width < LEAST_SIZE.0 || area.height < LEAST_SIZE.1 {
        let text =
            format!("The tour needs {}x{}. Enlarge the terminal, or press q.", LEAST_SIZE.0, LEAST_SIZE.1);
        return lines(wrap(&text, area.width.into())).render(area, buffer);
    }
    let (width, chapter) = (usize::from(area.width), state.chapter());
    let (text, keys) = (wrap(&chapter.text, width.min(MOST_TEXT_WIDTH)), keys(state, width));
    let [title, page, charts, table, kernel, foot] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(text.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(3),
        Constraint::Length(KERNEL_ROWS),
        Constraint::Length(keys.len() as u16),
    ])
    .areas(area);
    let name = format!(" {}/{}  {}", state.chapter_index + 1, state.book.chapters.len(), chapter.title);
    let origin = format!("{} ", printable(state.origin));
    format!("{name}{origin:>0$}", width.saturating_sub(name.len())).bold().reversed().render(title, buffer);
    Paragraph::new(text.iter().map(|line| with_keys_marked(line)).collect::<Vec<_>>()).render(page, buffer);
    Paragraph::new(keys).render(foot, buffer);
    if state.shows_all_lines {
        return draw_writes(state, charts.union(kernel), buffer);
    }
    let [left, right] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(2).areas(charts);
    rate_chart(state).render(left, buffer);
    latency_chart(state).render(right, buffer);
    figures(state).render(table, buffer);
    draw_writes(state, kernel, buffer);
}

fn lines(texts: Vec<String>) -> Paragraph<'static> {
    Paragraph::new(texts.into_iter().map(Line::from).collect::<Vec<_>>())
}

fn with_keys_marked(line: &str) -> Line<'_> {
    let parts = line.split_inclusive(']').flat_map(|part| {
        let (prose, key) = part.split_at(part.find('[').unwrap_or(part.len()));
        [Span::from(prose), key.bold().cyan()]
    });
    parts.collect()
}

fn rate_chart(state: &TourState) -> Bars {
    let target = state.calibrated.rate();
    let now = state.seconds.back().map_or("-".to_owned(), |second| Unit::Whole.show(second.rate));
    Bars {
        title: format!("Requests/s: {now} of {target}"),
        seconds: state
            .seconds
            .iter()
            .map(|second| (second.rate / (HEADROOM * target), second.mark))
            .collect(),
        coming: state.mark,
        labels: vec![(0.0, "0".to_owned()), (HEADROOM.recip(), target.to_string())],
        target: Some(HEADROOM.recip()),
        colour: Color::Cyan,
    }
}

fn latency_chart(state: &TourState) -> Bars {
    let height = |seconds: f64| 1.0 + (seconds / 10.0).log10() / DECADES;
    let now = state.seconds.back().and_then(|second| second.p99);
    Bars {
        title: format!("p99 latency: {}", now.map_or("-".to_owned(), |p99| Unit::Seconds.show(p99.0))),
        seconds: (state.seconds.iter())
            .map(|second| (second.p99.map_or(0.0, |p99| height(p99.0).max(f64::MIN_POSITIVE)), second.mark))
            .collect(),
        coming: state.mark,
        labels: [(1e-3, "1 ms"), (0.1, "0.1 s"), (10.0, "10 s")]
            .map(|(at, text)| (height(at), text.to_owned()))
            .into(),
        target: None,
        colour: Color::Yellow,
    }
}

fn figures(state: &TourState) -> Paragraph<'static> {
    let row = |[name, memory, swap, cpu, disk, cpu_pressure, memory_pressure, io_pressure]: [&str; 8]| {
        format!(
            "{name:10} {memory:>9} {swap:>9} {cpu:>4} {disk:>11}   {cpu_pressure:>13} {memory_pressure:>7} {io_pressure:>5}"
        )
    };
    let cgroup_row = |name, sample: &Sample, cgroup: &CgroupSample| {
        let size = |size: Bytes| Unit::Bytes.show(size.as_f64());
        let share = |time: Micros, cpus: u32| {
            format!("{:.0}%", (100.0 * sample.per_second(time.seconds().0) / f64::from(cpus)).min(100.0))
        };
        let disk =
            Unit::BytesPerSecond.show(sample.per_second((cgroup.io("rbytes") + cgroup.io("wbytes")) as f64));
        let [cpu_pressure, memory_pressure, io_pressure] = [
            cgroup.cpu_pressure,
            cgroup.memory_pressure.map(|both| both.0),
            cgroup.io_pressure.map(|both| both.0),
        ]
        .map(|time| time.map_or("-".to_owned(), |time| share(time, 1)));
        let cpu = share(cgroup.cpu, state.calibrated.0.cpus);
        Line::from(row([
            name,
            &size(cgroup.memory),
            &size(cgroup.swap),
            &cpu,
            &disk,
            &cpu_pressure,
            &memory_pressure,
            &io_pressure,
        ]))
    };
    let head = row(["", "memory", "swap", "CPU", "disk", "pressure: CPU", "memory", "IO"]).bold();
    let rows = (state.latest.iter()).flat_map(|sample| {
        [
            cgroup_row("service", sample, &sample.groups[Group::WORKLOAD]),
            cgroup_row("neighbours", sample, &sample.groups[Group::SYSTEM]),
        ]
    });
    Paragraph::new([head.into()].into_iter().chain(rows).collect::<Vec<_>>())
}

fn draw_writes(state: &TourState, area: Rect, buffer: &mut Buffer) {
    let (width, room) = (usize::from(area.width), usize::from(area.height) - 1);
    let mut rows: Vec<String> = match &state.trouble {
        Some(trouble) => wrap(&printable(trouble), width),
        None => state.lines.iter().flat_map(|line| wrap(line, width)).collect(),
    };
    let heading = match () {
        () if state.is_setting_up() => "Setting the scene...",
        () if !state.is_in_force() => "Writing to the kernel...",
        () if state.trouble.is_some() || rows.is_empty() => "The scene is running.",
        () => "Written to the kernel:",
    };
    let more = if rows.len() > room { " (k shows the rest)" } else { "" };
    rows.truncate(room);
    let rows =
        rows.into_iter().map(|row| Line::from(if state.trouble.is_some() { row.red() } else { row.green() }));
    Paragraph::new([format!("{heading}{more}").bold().into()].into_iter().chain(rows).collect::<Vec<_>>())
        .render(area, buffer);
}

/// How the knob stands.
fn position(state: &TourState, knob: Knob) -> String {
    let (knobs, shares) = (&state.knobs, Calibrated::shares(&state.knobs));
    let is_on = match knob {
        Knob::Slower => return String::new(),
        Knob::Faster => return format!(": {}", Unit::Share.show(state.calibrated.factor(knobs.scale))),
        Knob::IoWeights => return format!(": {} to {}", shares.protected.io, shares.neighbours.io),
        Knob::CpuWeights => return format!(": {} to {}", shares.protected.cpu, shares.neighbours.cpu),
        Knob::MemoryHigh => {
            let limit = state.calibrated.memory_high(knobs.squeeze);
            return format!(
                ": {}",
                limit.map_or("max".to_owned(), |limit| Unit::Bytes.show_round(limit.as_f64()))
            );
        }
        Knob::MemoryLow => !knobs.lacks_memory_low,
        Knob::Protection => knobs.is_protected(),
        _ => {
            knob.control() == Some(knobs.control)
                || knob.neighbour().is_some_and(|neighbour| knobs.neighbours.contains(&neighbour))
        }
    };
    if is_on { ": ON " } else { ": off" }.to_owned()
}

/// Neighbours, controls and the rest each start a line if they do not all fit on one, so that no key moves.
fn keys(state: &TourState, width: usize) -> Vec<Line<'static>> {
    let entry = |knob: &Knob| {
        let (key, label) = knob.key_and_label();
        [format!("[{key}]").bold().cyan(), Span::from(format!(" {label}{} ", position(state, *knob)))]
    };
    let row = |knobs: &[Knob]| knobs.iter().flat_map(entry).collect::<Line>();
    let kind = |knob: &Knob| {
        let is_weight = matches!(knob, Knob::IoWeights | Knob::CpuWeights | Knob::Protection);
        (knob.neighbour().is_some(), knob.control().is_some(), is_weight)
    };
    let all = &state.chapter().keys;
    let mut rows = match row(all) {
        whole if whole.width() <= width => vec![whole],
        _ => all.chunk_by(|one, next| kind(one) == kind(next)).map(row).collect(),
    };
    rows.push(NAVIGATION.dim().into());
    rows
}
