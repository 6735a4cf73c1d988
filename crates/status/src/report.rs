//! What `status` prints.

use isobench_deploy::Lifetime;
use isobench_diagnosis::Diagnosis;
use isobench_document::printable;
use isobench_linux::iocost::DEBUG_STATS;
use isobench_model::iocost::Qos;
use serde::Serialize;

use crate::activity::{Activity, DiskActivity};
use crate::governor;
use crate::health::{Health, ServiceHealth};
use crate::mistake::Mistake;
use crate::table::{self, Column};

const WIDTH: usize = 80;
/// The most rows that are printed for each disk. `--json` has them all.
const MOST_ROWS: usize = 20;
const MOST_CAPS: usize = 5;
const MOST_VERDICTS: usize = 10;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub activity: Activity,
    #[serde(flatten)]
    pub health: Health,
    /// Only `top` watches the threads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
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
        notes.extend(self.activity.seconds.map(|seconds| match self.activity.since_boot {
            true => "The rates are averages since boot.".to_owned(),
            false => format!("The rates are over {:.1} s.", seconds.0),
        }));
        notes.extend(
            rows()
                .any(|row| row.protected)
                .then(|| "A star marks a cgroup that the disk favours.".to_owned()),
        );
        if rows().next().is_some() && rows().all(|row| row.path.is_empty()) {
            notes.push("The IO of a unit that systemd does not meter counts as the root cgroup's; `isobench why` tells them apart.".to_owned());
        }
        if rows().any(|row| row.usage.is_some()) && rows().all(|row| row.wait.is_none()) {
            notes.push(format!(
                "The kernel shows WAIT and DEBT after `isobench protect`, or with Y in {DEBUG_STATS}."
            ));
        }
        paragraphs.extend((!notes.is_empty()).then(|| wrapped("", &notes.join(" "))));
        paragraphs.extend(self.diagnosis.iter().map(Diagnosis::in_one_line));
        paragraphs.extend(self.verdicts());
        paragraphs.join("\n\n")
    }

    /// A paragraph for each service, and then for each mistake that is not the reason in one.
    fn verdicts(&self) -> Vec<String> {
        let Health { services, mistakes, yielding, lifetime, .. } = &self.health;
        // A fix stays on one line, since it may be a command to paste.
        let fix_line = |fix: &String| format!("\n    Fix: {}", printable(fix));
        let verdict = |ServiceHealth { service, verdict, reason, fix, .. }: &ServiceHealth| {
            let heading = printable(&format!("{service}: {}", verdict.in_words()));
            format!(
                "{heading}\n{}{}",
                wrapped("    Why: ", reason),
                fix.as_ref().map(fix_line).unwrap_or_default()
            )
        };
        let shown = &services[..services.len().min(MOST_VERDICTS)];
        let mut paragraphs: Vec<String> = shown.iter().map(verdict).collect();
        paragraphs.extend(
            (services.len() > shown.len())
                .then(|| format!("--json lists {} more, none of them worse.", services.len() - shown.len())),
        );
        let others = mistakes.iter().filter(|found| shown.iter().all(|service| service.reason != found.text));
        paragraphs
            .extend(others.map(|Mistake { text, fix, .. }| wrapped("Mistake: ", text) + &fix_line(fix)));
        if mistakes.is_empty() {
            let text = match (services.is_empty(), &yielding[..]) {
                (false, _) => "No mistake was found.".to_owned(),
                (_, [_, ..]) => format!("No mistake was found. Everything else is favoured over {}.", yielding.join(", ")),
                _ if self.activity.disks.iter().any(|disk| disk.enabled) => {
                    "No service is protected: iocost is on, but no cgroup has a raised weight. `isobench protect` gives it one.".to_owned()
                }
                _ => "Nothing is set up, so no service is protected. `isobench protect --adapt` sets one up.".to_owned(),
            };
            let lasting = match lifetime {
                None => "",
                Some(Lifetime::ThisBoot) => {
                    "\nThe set-up lasts until the next boot. To keep it:\n    sudo isobench protect --again --persist"
                }
                Some(Lifetime::Persistent | Lifetime::Exported) => "\nThe set-up returns at each boot.",
            };
            paragraphs.push(wrapped("", &text) + lasting);
        }
        paragraphs
    }
}

fn disk_paragraph(disk: &DiskActivity, sort: Column) -> String {
    let mut lines = vec![printable(&disk.title), format!("  {}", table::state(disk))];
    lines.extend(disk.source.iter().map(|source| wrapped("  From:  ", source)));
    if let Some(report) = &disk.governor {
        let labelled = governor::knowledge(report)
            .into_iter()
            .chain(governor::decisions(report).map(|text| ("Did", text)));
        lines.extend(labelled.map(|(label, text)| wrapped(&format!("  {:7}", format!("{label}:")), &text)));
    } else {
        lines.extend(disk.model.map(|model| wrapped("  Model: ", &model.to_string())));
        lines.extend(disk.qos.map(|qos| wrapped("  QoS:   ", &qos.to_string())));
        lines.extend(disk.qos.and_then(Qos::period_warning).map(|text| wrapped("  Note:  ", &text)));
    }
    let mut caps: Vec<_> = disk.caps.iter().collect();
    caps.sort_by_key(|cap| cap.reached.is_none());
    lines.extend(caps.iter().take(MOST_CAPS).map(|cap| wrapped("  Cap:   ", &cap.describe())));
    lines.extend(table::load(disk).map(|load| format!("  {load}")));
    lines.extend(disk.over_throttled.then(|| format!("  {}", table::OVER_THROTTLED)));
    let mut rows: Vec<_> =
        disk.cgroups.iter().filter(|row| disk.enabled || row.protected || row.iops != Some(0.0)).collect();
    rows.sort_by(|one, other| other.protected.cmp(&one.protected).then(sort.order(one, other)));
    if !rows.is_empty() {
        lines.extend([String::new(), table::headings(WIDTH).concat()]);
        lines.extend(table::rows_by_slice(WIDTH, &rows[..rows.len().min(MOST_ROWS)]));
        lines.extend(
            (rows.len() > MOST_ROWS)
                .then(|| format!("  and {} more, which --json lists", rows.len() - MOST_ROWS)),
        );
    }
    lines.join("\n")
}
