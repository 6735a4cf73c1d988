//! What `status` prints.

use isobench_document::printable;
use isobench_linux::iocost::DEBUG_STATS;
use isobench_model::iocost::Qos;
use serde::Serialize;

use crate::activity::{Activity, DiskActivity};
use crate::mistakes::Mistake;
use crate::table::{self, Column};

const WIDTH: usize = 80;
/// The most rows that are printed for each disk. `--json` has them all.
const MOST_ROWS: usize = 20;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub activity: Activity,
    pub mistakes: Vec<Mistake>,
}

fn wrapped(first: &str, text: &str) -> String {
    let indent = " ".repeat(first.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&indent);
    textwrap::fill(
        &printable(text),
        options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}

impl Report {
    pub fn text(&self, sort: Column) -> String {
        let mut paragraphs: Vec<String> =
            self.activity.disks.iter().map(|disk| disk_paragraph(disk, sort)).collect();
        let rows = || self.activity.disks.iter().flat_map(|disk| &disk.cgroups);
        let mut notes = Vec::new();
        notes.extend(self.activity.disks.is_empty().then(|| "There is no disk.".to_owned()));
        notes.extend(self.activity.seconds.map(|seconds| match self.activity.since_boot {
            true => "The rates are averages since boot.".to_owned(),
            false => format!("The rates are over {:.1} s.", seconds.0),
        }));
        notes.extend(rows().any(|row| row.protected).then(|| "A star marks a protected cgroup.".to_owned()));
        if rows().any(|row| row.usage.is_some()) && rows().all(|row| row.wait.is_none()) {
            notes.push(format!(
                "The kernel shows WAIT and DEBT after `isobench protect`, or with Y in {DEBUG_STATS}."
            ));
        }
        paragraphs.extend((!notes.is_empty()).then(|| wrapped("", &notes.join(" "))));
        // A fix stays on one line, since it may be a command to paste.
        let mistake_paragraph = |Mistake { text, fix, .. }: &Mistake| {
            format!("{}\n    Fix: {}", wrapped("Mistake: ", text), printable(fix))
        };
        paragraphs.extend(self.mistakes.iter().map(mistake_paragraph));
        if self.mistakes.is_empty() {
            paragraphs.push(match self.activity.disks.iter().any(|disk| disk.enabled) {
                true => "No mistake was found.".to_owned(),
                false => {
                    "No mistake was found, but iocost is off on every disk. `isobench protect` sets it up."
                        .to_owned()
                }
            });
        }
        paragraphs.join("\n\n")
    }
}

fn disk_paragraph(disk: &DiskActivity, sort: Column) -> String {
    let mut lines = vec![printable(&disk.title), format!("  {}", table::state(disk))];
    lines.extend(disk.source.iter().map(|source| wrapped("  From:  ", source)));
    lines.extend(disk.model.map(|model| wrapped("  Model: ", &model.to_string())));
    lines.extend(disk.qos.map(|qos| wrapped("  QoS:   ", &qos.to_string())));
    lines.extend(disk.qos.and_then(Qos::period_warning).map(|text| wrapped("  Note:  ", &text)));
    lines.extend(table::load(disk).map(|load| format!("  {load}")));
    lines.extend(disk.over_throttled.then(|| format!("  {}", table::OVER_THROTTLED)));
    let mut rows: Vec<_> = disk.cgroups.iter().filter(|row| disk.enabled || row.iops > Some(0.0)).collect();
    rows.sort_by(|one, other| other.protected.cmp(&one.protected).then(sort.order(one, other)));
    if !rows.is_empty() {
        lines.extend([String::new(), table::headings(WIDTH).concat()]);
        lines.extend(rows.iter().take(MOST_ROWS).map(|row| table::whole_row(WIDTH, row)));
        lines.extend(
            (rows.len() > MOST_ROWS)
                .then(|| format!("  and {} more, which --json lists", rows.len() - MOST_ROWS)),
        );
    }
    lines.join("\n")
}
