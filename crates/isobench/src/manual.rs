//! The help that isobench carries: the manual, completions and man pages.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap_complete::Shell;
use isobench_model::parse;
use serde::Serialize;

use crate::output;
use crate::output::Format;
use crate::request::UsageError;

const BENCHMARKS: &str = include_str!("../../../docs/benchmarks.md");
const COMMANDS: &str = include_str!("../../../docs/commands.md");
const METHOD: &str = include_str!("../../../docs/method.md");
const SOLVER: &str = include_str!("../../../docs/solver.md");
const TUNE: &str = include_str!("../../../docs/tune.md");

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
    section(kind, about, BENCHMARKS, kind)
}

const SUBJECTS: &[Subject] = &[
    page("overview", "What is measured and how: terms, workloads, searches, profiles", METHOD),
    section("terms", "vrate, MOF, aMOF, isol, lat-imp and work-csv", METHOD, "Terms"),
    page("commands", "Every command and flag", COMMANDS),
    section("common", "The job grammar, shared properties, prerequisites and resuming", BENCHMARKS, "Jobs"),
    benchmark("iocost-params", "The disk's cost model and a first QoS"),
    benchmark("hashd-params", "A request rate and footprint that fill the machine"),
    benchmark("storage", "How much memory the disk can stand in for"),
    benchmark("protection", "How the service fares beside a memory hog"),
    benchmark("iocost-qos", "Storage and protection at each of several vrates"),
    benchmark("iocost-tune", "Solutions from a sweep or a search"),
    page("try", "Whether an IO control fixes your service, and which", include_str!("../../../docs/try.md")),
    page("tune", "The search for the cliff, the sweep and the budget", TUNE),
    section("verify", "Testing a solution on the running kernel", TUNE, "verify"),
    page("solver", "The rules, options, intervals and verdicts of solve", SOLVER),
    page("format", "Reading the tables and graphs; hwdb", include_str!("../../../docs/text.md")),
    page("report", "Pages, PDFs and the live dashboard", include_str!("../../../docs/report.md")),
    page("compare", "Results side by side; noise; regressions", include_str!("../../../docs/compare.md")),
    page("trust", "What is safe to apply, and on which disk", include_str!("../../../docs/trust.md")),
    page("merge", "Pooling runs of one drive", include_str!("../../../docs/merge.md")),
    page("db", "The drive database and its hwdb", include_str!("../../../docs/db.md")),
    page("fleet", "Shards, Ansible and Kubernetes", include_str!("../../../docs/fleet.md")),
    section("args", "Argument files and job files", COMMANDS, "Argument files"),
    page(
        "host",
        "Measuring your own machine: doctor, consent, undo, apply",
        include_str!("../../../docs/host.md"),
    ),
    page(
        "protect",
        "Protecting units; parameters from elsewhere; cloud volumes",
        include_str!("../../../docs/protect.md"),
    ),
    page("monitoring", "status, top, metrics and the alerts", include_str!("../../../docs/monitoring.md")),
    page("image", "The bootable stick", include_str!("../../../docs/image.md")),
    page("lab", "The QEMU guest and its emulated disk", include_str!("../../../docs/lab.md")),
    page(
        "micro",
        "The microbenchmarks of CPU, memory, network and files",
        include_str!("../../../docs/micro.md"),
    ),
    page("json", "The keys of --json", include_str!("../../../docs/json.md")),
    page("result-file", "What a result holds", include_str!("../../../docs/result-file.md")),
    section("shadow-inode", "The kernel feature that sizing relies on", METHOD, "Shadow inodes"),
];

/// Other names that lead to a subject.
const ALIASES: &[(&str, &[&str])] = &[
    ("host", &["doctor", "deps", "apply", "restore"]),
    ("protect", &["model"]),
    ("monitoring", &["status", "top", "metrics"]),
    ("terms", &["vrate", "mof", "amof", "isol", "isolation", "lat-imp", "work-csv"]),
    ("overview", &["method"]),
    ("common", &["jobs", "run", "passive"]),
    ("commands", &["demo", "study", "pack"]),
    ("solver", &["solve"]),
    ("report", &["html", "pdf", "dashboard"]),
    ("format", &["summary", "hwdb", "rstat"]),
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
        let section = self.page.split("\n## ").find(|section| section.lines().next() == Some(heading));
        format!("# {}", section.unwrap_or_default())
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
    output::print(&chosen.iter().map(|subject| subject.text()).collect::<Vec<_>>().join("\n"))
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
    fn the_manual_names_every_command_and_flag() {
        let cli = crate::cli::definition();
        cli.clone().debug_assert();
        let manual: String = SUBJECTS.iter().map(|subject| subject.page).collect();
        for command in cli.get_subcommands().chain([&cli]) {
            assert!(COMMANDS.contains(command.get_name()), "{command}");
            for flag in
                command.get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(|flag| flag.get_long())
            {
                assert!(manual.contains(&format!("--{flag}")), "--{flag} is not in the manual");
            }
        }
    }
}
