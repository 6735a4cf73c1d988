//! The lines about one disk and its cgroups, which `status` and `top` share.

use std::cmp::Ordering;
use std::str::FromStr;

use isobench_document::{Unit, printable};
use isobench_model::parse::{self, BadValue};
use isobench_model::units::Bytes;

use crate::activity::{CgroupActivity, DiskActivity};

pub const OVER_THROTTLED: &str =
    "A protected cgroup waits while the disk is mostly idle. Is the model too low?";
const PROTECTED_MARK: char = '*';
const ROOT: &str = "(the root cgroup)";
const LEAST_NAME_WIDTH: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Column {
    Cgroup,
    Weight,
    Share,
    Usage,
    Wait,
    Debt,
    Stall,
    Iops,
    Read,
    Write,
}

impl FromStr for Column {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let names = Self::ALL.map(|column| column.to_string());
        let found = Self::ALL.into_iter().find(|column| column.to_string().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| {
            BadValue::new(
                text,
                format!("a column: {}", parse::suggest(text, &names.each_ref().map(String::as_str))),
            )
        })
    }
}

impl Column {
    pub const ALL: [Self; 10] = [
        Self::Cgroup,
        Self::Weight,
        Self::Share,
        Self::Usage,
        Self::Wait,
        Self::Debt,
        Self::Stall,
        Self::Iops,
        Self::Read,
        Self::Write,
    ];

    fn value(self, cgroup: &CgroupActivity) -> Option<f64> {
        match self {
            Self::Cgroup => None,
            Self::Weight => cgroup.weight.map(f64::from),
            Self::Share => cgroup.share,
            Self::Usage => cgroup.usage,
            Self::Wait => cgroup.wait,
            Self::Debt => cgroup.debt,
            Self::Stall => cgroup.pressure,
            Self::Iops => cgroup.iops,
            Self::Read => cgroup.read_bps,
            Self::Write => cgroup.write_bps,
        }
    }

    /// Names sort from A, and figures from the largest. IOPS break ties, as when iocost is off.
    pub fn order(self, one: &CgroupActivity, other: &CgroupActivity) -> Ordering {
        let by =
            |column: Self| column.value(other).unwrap_or(-1.0).total_cmp(&column.value(one).unwrap_or(-1.0));
        let by_figures = if self == Self::Cgroup { Ordering::Equal } else { by(self).then(by(Self::Iops)) };
        by_figures.then_with(|| one.path.cmp(&other.path))
    }

    fn cell(self, cgroup: &CgroupActivity) -> String {
        match (self, self.value(cgroup)) {
            (_, None) => "-".to_owned(),
            (Self::Weight, Some(value)) => format!("{value}"),
            (Self::Iops, Some(value)) => Unit::Count.show(value),
            (Self::Read | Self::Write, Some(value)) => Bytes::from_f64(value).to_string(),
            (_, share) => percent(share),
        }
    }

    pub fn heading(self) -> String {
        self.to_string().to_uppercase() + if matches!(self, Self::Read | Self::Write) { "/s" } else { "" }
    }

    fn width(self) -> usize {
        1 + self.heading().len().max(if self == Self::Iops { 5 } else { 4 })
    }
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".to_owned(), |share| format!("{:.0}%", 100.0 * share))
}

fn name_width(width: usize) -> usize {
    let figures: usize = Column::ALL[1..].iter().map(|column| column.width()).sum();
    width.saturating_sub(figures + 2).max(LEAST_NAME_WIDTH)
}

/// The cells of one line, in the order of [`Column::ALL`], padded to fill `width`.
fn cells(
    width: usize,
    mark: char,
    name: &str,
    cell: impl Fn(Column) -> String,
) -> [String; Column::ALL.len()] {
    let (room, path) = (name_width(width), printable(name));
    // The last part of a path, which is the unit's name, says the most.
    let unit = path.rsplit('/').next().unwrap_or_default();
    let fitting = [path.clone(), format!("../{unit}"), unit.to_owned()]
        .into_iter()
        .find(|name| name.chars().count() <= room);
    let name = fitting.unwrap_or_else(|| unit.chars().take(room - 2).chain(['.'; 2]).collect());
    Column::ALL.map(|column| match column {
        Column::Cgroup => format!("{mark} {name:room$}"),
        _ => format!(" {:>1$}", cell(column), column.width() - 1),
    })
}

pub fn headings(width: usize) -> [String; Column::ALL.len()] {
    cells(width, ' ', &Column::Cgroup.heading(), Column::heading)
}

fn mark(cgroup: &CgroupActivity) -> char {
    if cgroup.protected { PROTECTED_MARK } else { ' ' }
}

pub fn row(width: usize, cgroup: &CgroupActivity) -> String {
    let name = cgroup.name.as_deref().unwrap_or(if cgroup.path.is_empty() { ROOT } else { &cgroup.path });
    cells(width, mark(cgroup), name, |column| column.cell(cgroup)).concat()
}

/// The rows with whole names. A slice has a line above its units, and so has a name that does not fit.
pub fn rows_by_slice(width: usize, cgroups: &[&CgroupActivity]) -> Vec<String> {
    let (mut lines, mut last_slice) = (Vec::new(), None);
    for cgroup in cgroups {
        let (slice, name) = match cgroup.path.rsplit_once('/') {
            Some((slice, unit)) => {
                (Some(slice), printable(&format!("  {}", cgroup.name.as_deref().unwrap_or(unit))))
            }
            None => (None, printable(if cgroup.path.is_empty() { ROOT } else { &cgroup.path })),
        };
        lines.extend(slice.filter(|_| slice != last_slice).map(|slice| printable(&format!("  {slice}/"))));
        last_slice = slice;
        let figures = |mark, name| cells(width, mark, name, |column| column.cell(cgroup)).concat();
        match name.chars().count() <= name_width(width) {
            true => lines.push(figures(mark(cgroup), &name)),
            false => lines.extend([format!("{} {name}", mark(cgroup)), figures(' ', "")]),
        }
    }
    lines
}

pub fn state(disk: &DiskActivity) -> String {
    if let Some(report) = &disk.governor {
        return crate::governor::doing(report);
    }
    let iocost = match (disk.enabled, disk.vrate) {
        (false, _) if disk.scheduler.as_deref() == Some("bfq") => "off, and the weights are BFQ's".to_owned(),
        (false, _) => "off".to_owned(),
        (true, None) => "on".to_owned(),
        (true, Some(vrate)) => format!("on, at a vrate of {vrate:.0}%"),
    };
    let scheduler = disk.scheduler.as_ref().map(|name| format!(" The scheduler is {}.", printable(name)));
    format!("iocost is {iocost}.{}", scheduler.unwrap_or_default())
}

/// The line about a disk's load, or `None` if its counters cannot be read.
pub fn load(disk: &DiskActivity) -> Option<String> {
    let budget = disk.usage.map(|usage| format!(", using {} of its budget", percent(Some(usage))));
    Some(format!(
        "Busy {} of the time, at {} IOPS and {}{}.",
        percent(disk.busy),
        Unit::Count.show(disk.iops?),
        if disk.bps? < 1.0 { "0 B/s".to_owned() } else { Unit::BytesPerSecond.show(disk.bps?) },
        budget.unwrap_or_default()
    ))
}
