//! One frame of `top`. It uses no colour, and nothing but ASCII.

use isobench_model::dist::ReadWrite;
use isobench_model::io_latency::IoHistogram;
use isobench_report::{Unit, printable};
use isobench_status::governor;
use isobench_status::table::{self, Column};
use isobench_status::{Activity, DiskActivity, Health, Snapshot, Verdict};
use ratatui::buffer::Buffer;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

pub enum Latency {
    /// The reason why there are no latencies.
    Absent(String),
    Measured(ReadWrite<IoHistogram>),
}

pub struct View {
    /// The list is empty until there are two readings.
    disks: Vec<DiskActivity>,
    /// The chosen disk is kept by name, since disks come and go.
    chosen: Option<String>,
    first_index: usize,
    /// The line about the worst that `status` would say.
    alarm: String,
    /// A copy of a machine has no diagnosis.
    pub diagnosis: String,
    sort: Column,
    pub is_reversed: bool,
    pub scroll: usize,
    pub latency: Latency,
}

impl View {
    /// The view begins at the first disk that has iocost on.
    pub fn new(sort: Column, machine: &Snapshot) -> Self {
        let first_index = machine.disks.iter().position(|reading| reading.is_on()).unwrap_or(0);
        let (chosen, latency) = (
            machine.disks.get(first_index).map(|reading| reading.disk.name.clone()),
            Latency::Absent(String::new()),
        );
        Self {
            disks: Vec::new(),
            chosen,
            first_index,
            alarm: String::new(),
            diagnosis: String::new(),
            sort,
            is_reversed: false,
            scroll: 0,
            latency,
        }
    }

    pub fn update(&mut self, health: &Health, activity: Activity) {
        let worst = health.services.first().filter(|worst| worst.verdict >= Verdict::AtRisk);
        self.alarm = match (worst, health.mistakes.len()) {
            (Some(worst), _) => printable(&format!(
                "{} is {}. `isobench status` says why.",
                worst.service,
                worst.verdict.in_words()
            )),
            (_, 0) => String::new(),
            (_, 1) => "There is a mistake in the set-up. `isobench status` explains it.".to_owned(),
            (_, count) => {
                format!("There are {count} mistakes in the set-up. `isobench status` explains them.")
            }
        };
        (self.disks, self.first_index) = (activity.disks, 0);
    }

    pub fn disk_index(&self) -> usize {
        self.disks
            .iter()
            .position(|disk| Some(&disk.device) == self.chosen.as_ref())
            .unwrap_or(self.first_index)
    }

    pub fn next_disk(&mut self) {
        if let Some(next) = self.disks.iter().cycle().nth(self.disk_index() + 1) {
            (self.chosen, self.scroll) = (Some(next.device.clone()), 0);
        }
    }

    pub fn turn_sort(&mut self, steps: usize) {
        let index = Column::ALL.iter().position(|column| *column == self.sort).unwrap_or(0);
        (self.sort, self.scroll) = (Column::ALL[(index + steps) % Column::ALL.len()], 0);
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        let (width, height) = (usize::from(buffer.area.width), usize::from(buffer.area.height));
        let Some(disk) = self.disks.get(self.disk_index()) else {
            buffer.set_line(
                0,
                0,
                &Line::from(if self.chosen.is_some() { "Reading..." } else { "There is no disk. q quits." }),
                buffer.area.width,
            );
            return;
        };
        let mut lines = self.head(disk);
        let headings = Column::ALL.into_iter().zip(table::headings(width));
        let style = |column| {
            if column == self.sort { Style::new().bold().underlined() } else { Style::new().reversed() }
        };
        lines.push(headings.map(|(column, text)| Span::styled(text, style(column))).collect());

        let mut rows: Vec<_> = disk.cgroups.iter().collect();
        rows.sort_by(|one, other| {
            if self.is_reversed { self.sort.order(other, one) } else { self.sort.order(one, other) }
        });
        let room = height.saturating_sub(lines.len() + 1);
        self.scroll = self.scroll.min(rows.len().saturating_sub(room));
        let line = |row: &&isobench_status::CgroupActivity| {
            Line::styled(
                table::row(width, row),
                if row.protected { Style::new().bold() } else { Style::new() },
            )
        };
        lines.extend(rows.iter().skip(self.scroll).take(room).map(line));
        lines.extend(rows.is_empty().then(|| Line::from("  No cgroup is using this disk.")));

        let part = (rows.len() > room)
            .then(|| format!("  up/down {}-{} of {}", self.scroll + 1, self.scroll + room, rows.len()));
        let order = if self.is_reversed { ", reversed" } else { "" };
        let keys = format!(
            "q quit  s sort ({}{order})  r reverse  d disk{}",
            self.sort,
            part.unwrap_or("  * is protected".to_owned())
        );
        lines.resize(height.saturating_sub(1), Line::default());
        lines.push(Line::from(format!("{keys:width$}")).reversed());
        for (y, line) in (0..buffer.area.height).zip(&lines) {
            buffer.set_line(0, y, line, buffer.area.width);
        }
    }

    fn head(&self, disk: &DiskActivity) -> Vec<Line<'static>> {
        let numbering = (self.disks.len() > 1)
            .then(|| format!(", disk {} of {}", self.disk_index() + 1, self.disks.len()));
        let latency = match &self.latency {
            Latency::Absent(reason) => printable(reason),
            Latency::Measured(ReadWrite(reads, writes)) => {
                format!("reads {}; writes {}", percentiles(reads), percentiles(writes))
            }
        };
        let alarm = if disk.over_throttled { table::OVER_THROTTLED.to_owned() } else { self.alarm.clone() };
        let mut lines = vec![
            Line::from(printable(&disk.title) + &numbering.unwrap_or_default()).bold(),
            Line::from(table::state(disk)),
            Line::from(table::load(disk).unwrap_or_default()),
            Line::from(format!("Device latency: {latency}")),
            Line::from(alarm).bold(),
        ];
        let decision = disk.governor.as_ref().and_then(|report| governor::decisions(report).next_back());
        lines.splice(4..4, decision.map(|text| Line::from(printable(&text))));
        lines.splice(4..4, (!self.diagnosis.is_empty()).then(|| Line::from(self.diagnosis.clone())));
        lines
    }
}

fn percentiles(histogram: &IoHistogram) -> String {
    let at = |percent| {
        Some(format!("p{percent} {}", Unit::Seconds.show(histogram.percentile(percent)?.0).replace('µ', "u")))
    };
    at(50.0).zip(at(99.0)).map_or("none".to_owned(), |(median, tail)| format!("{median}, {tail}"))
}
