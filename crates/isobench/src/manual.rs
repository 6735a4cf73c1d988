//! The help that isobench carries: the manual, completions and man pages.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap_complete::Shell;
use isobench_model::parse::{self, UsageError};
use isobench_tui::markdown::Sheet;
use serde::Serialize;

use crate::output;
use crate::output::Format;

macro_rules! docs {
    ($name:literal) => {
        include_str!(concat!("../../../docs/", $name, ".md"))
    };
}

const CONCEPTS: &str = docs!("concepts");
const CONTAINERS: &str = docs!("containers");
const DB: &str = docs!("db");
const FIGURES: &str = docs!("figures");
const GUIDE: &str = docs!("guide");
const HOST: &str = docs!("host");
const JSON: &str = docs!("json");
const LAB: &str = docs!("lab");
const METHOD: &str = docs!("method");
const PROTECT: &str = docs!("protect");
const RESULTS: &str = docs!("results");
const RESCTL_BENCH: &str = docs!("resctl-bench");
const TUNE: &str = docs!("tune");

/// A page of docs/, or one section of it.
struct Subject {
    name: &'static str,
    about: &'static str,
    page: &'static str,
    section: Option<&'static str>,
}

const fn page(name: &'static str, about: &'static str, page: &'static str) -> Subject {
    Subject { name, about, page, section: None }
}

const fn section(
    name: &'static str,
    about: &'static str,
    page: &'static str,
    heading: &'static str,
) -> Subject {
    Subject { name, about, page, section: Some(heading) }
}

const fn benchmark(kind: &'static str, about: &'static str) -> Subject {
    section(kind, about, RESCTL_BENCH, kind)
}

const SUBJECTS: &[Subject] = &[
    page("guide", "From a slow service to a protected one", GUIDE),
    section("install", "The tarball, the .deb and Cargo", GUIDE, "Installing"),
    page("why", "Who is slowing a service, now or last night", docs!("why")),
    page("protect", "What protect and apply set, and from which files", PROTECT),
    page("governor", "How protect --adapt learns a disk while it works", docs!("governor")),
    page("monitoring", "status, top, metrics and the alerts", docs!("monitoring")),
    section("cloud", "How to protect a service on a cloud volume", PROTECT, "A cloud volume"),
    page("containers", "How to protect containers, guests and a desktop", CONTAINERS),
    section("nice", "Running one command as background", CONTAINERS, "One command"),
    section("kubernetes", "How to protect pods", CONTAINERS, "Kubernetes"),
    page("concepts", "What iocost is, and the words that isobench uses", CONCEPTS),
    section("terms", "Only those words", CONCEPTS, "Terms"),
    page("lab", "The QEMU guest and its emulated disk", LAB),
    section("tour", "The chapters and keys of the tour", LAB, "The tour"),
    page("commands", "Every command and flag", docs!("reference")),
    page("try", "Whether an IO control fixes your service, and which", docs!("try")),
    page("tune", "The search for the scales, the sweep and the budget", TUNE),
    section("verify", "Testing a solution on the running kernel", TUNE, "verify"),
    page("host", "What a run needs of your machine, changes and undoes", HOST),
    section("image", "The bootable stick", HOST, "The bootable stick"),
    page("trust", "What is safe to apply, and on which disk", docs!("trust")),
    page("results", "Reading, merging and comparing results", RESULTS),
    section("report", "Pages, PDFs and the live dashboard", RESULTS, "Reports"),
    section("format", "Reading the text of summary and format; hwdb", RESULTS, "Text"),
    section("merge", "Pooling runs of one drive", RESULTS, "Merging"),
    section("compare", "Results side by side, and their noise", RESULTS, "Comparing"),
    section("kernel-ci", "How to catch a regression in a kernel", RESULTS, "A gate for kernels"),
    page("db", "The drive database and its hwdb", DB),
    section("fleet", "How to tune and protect a fleet with Ansible", DB, "A fleet"),
    page("micro", "The microbenchmarks of CPU, memory, network and files", docs!("micro")),
    page("resctl-bench", "How to move from resctl-bench", RESCTL_BENCH),
    page("overview", "The workloads, the searches and the profiles", METHOD),
    section("shadow-inode", "The kernel feature that sizing relies on", METHOD, "Shadow inodes"),
    section("common", "The job syntax, prerequisites and resuming", RESCTL_BENCH, "Jobs"),
    benchmark("iocost-params", "The disk's cost model and a first QoS"),
    benchmark("hashd-params", "A request rate and footprint that fill the machine"),
    benchmark("storage", "How much memory the disk can stand in for"),
    benchmark("protection", "How the service fares beside a memory hog"),
    benchmark("iocost-qos", "Storage and protection at each of several scales"),
    benchmark("iocost-tune", "Solutions from a sweep or a search"),
    section("solver", "The rules, options, intervals and verdicts of solve", METHOD, "The solver"),
    section("args", "Argument files and job files", RESCTL_BENCH, "Argument files"),
    page("json", "The keys of --json", JSON),
    section("result-file", "What a result holds", JSON, "The result file"),
    page("figures", "What has been measured, and how", FIGURES),
    section("simulation", "The simulated drives behind the full-size figures", FIGURES, "The simulated rig"),
];

/// Other names that lead to a subject. Each page's file name is a subject or one of these.
const ALIASES: &[(&str, &[&str])] = &[
    ("concepts", &["iocost"]),
    ("host", &["doctor", "deps", "restore"]),
    ("protect", &["apply"]),
    ("cloud", &["model"]),
    ("tour", &["demo"]),
    ("monitoring", &["status", "top", "metrics"]),
    ("terms", &["scale", "vrate", "cliff", "mof", "amof", "isol", "isolation", "lat-imp", "work-csv"]),
    ("overview", &["method"]),
    ("common", &["jobs", "run", "passive", "benchmarks", "study"]),
    ("commands", &["reference"]),
    ("result-file", &["pack"]),
    ("solver", &["solve"]),
    ("report", &["html", "pdf", "dashboard"]),
    ("format", &["summary", "hwdb", "rstat", "text"]),
];

impl Subject {
    fn named(typed: &str) -> Result<&'static Self, UsageError> {
        let lower = typed.to_lowercase();
        let name =
            ALIASES.iter().find(|(_, others)| others.contains(&&*lower)).map_or(&*lower, |(name, _)| name);
        SUBJECTS.iter().find(|subject| subject.name == name).ok_or_else(|| {
            let advice =
                parse::suggest(typed, &SUBJECTS.iter().map(|subject| subject.name).collect::<Vec<_>>());
            UsageError(format!("unknown subject {typed:?}: {advice}"))
        })
    }

    fn text(&self) -> String {
        let Some(heading) = self.section else { return self.page.to_owned() };
        let level = |line: &str| Some(line.find(' ')?).filter(|_| line.starts_with('#'));
        let mut lines =
            self.page.lines().skip_while(|line| level(line).is_none_or(|at| line[at + 1..] != *heading));
        let own = lines.next().and_then(level);
        let body = lines.take_while(|line| level(line).is_none_or(|other| Some(other) > own));
        body.fold(format!("# {heading}\n"), |text, line| text + line + "\n")
    }

    fn rendered(&self, sheet: Sheet) -> String {
        sheet.render(&self.text(), |target| {
            let (file, _) = target.split_once(".md")?;
            Self::named(file).ok().map(|subject| format!("doc {}", subject.name))
        })
    }
}

pub fn doc(names: &[String], format: Format) -> Result<()> {
    let chosen = names.iter().map(|name| Subject::named(name)).collect::<Result<Vec<_>, _>>()?;
    if format == Format::Json {
        let subjects = if chosen.is_empty() { SUBJECTS.iter().collect() } else { chosen };
        let entry = |subject: &&Subject| SubjectText {
            name: subject.name,
            about: subject.about,
            text: subject.text(),
        };
        return output::print(&output::to_json(&Manual { subjects: subjects.iter().map(entry).collect() })?);
    }
    if chosen.is_empty() {
        let lines: String =
            SUBJECTS.iter().map(|subject| format!("  {:15}{}\n", subject.name, subject.about)).collect();
        return output::print(&format!("Usage: isobench doc SUBJECT...\n\n{lines}"));
    }
    let sheet = Sheet::of_stdout();
    output::print(&chosen.iter().map(|subject| subject.rendered(sheet)).collect::<String>())
}

pub fn completions(mut command: clap::Command, shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "isobench", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

pub fn man(command: clap::Command, folder: Option<&Path>) -> Result<()> {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        return output::print(&String::from_utf8_lossy(&page));
    };
    let written = fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written
        .map_err(|cause| anyhow!("cannot write into {}: {cause}; choose a writable folder", folder.display()))
}

#[derive(Serialize)]
struct Manual {
    subjects: Vec<SubjectText>,
}

#[derive(Serialize)]
struct SubjectText {
    name: &'static str,
    about: &'static str,
    text: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subject_and_alias_has_its_text() {
        let aliases = ALIASES.iter().flat_map(|(_, others)| others.iter().copied());
        for name in SUBJECTS.iter().map(|subject| subject.name).chain(aliases) {
            assert!(Subject::named(name).unwrap().text().len() > 200, "{name}");
        }
    }

    #[test]
    fn every_page_fits_a_terminal_and_shows_no_markup() {
        for subject in SUBJECTS {
            let text = subject.rendered(Sheet { width: 80, has_bold: false });
            for line in text.lines().filter(|line| !line.starts_with("    ")) {
                let has_markup = line.starts_with(['#', '|']) || line.contains("](") || line.contains("**");
                assert!(line.chars().count() <= 80 && !has_markup, "{}: {line}", subject.name);
            }
        }
    }
}
