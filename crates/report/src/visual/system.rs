//! What stands around the findings: the drive, the machine, the origin and the warnings.

use std::collections::BTreeSet;

use isobench_document::{Block, Document, Section, Text, Tone};
use isobench_model::environment::Environment;
use isobench_model::extension::{Origin, Provenance};
use isobench_model::spec::Kind;
use isobench_model::sysinfo::{Drive, Sysinfo, SystemReport};
use isobench_model::tune::{Measurements, TuneResult};
use isobench_model::units::Span;

use super::params::size;
use super::{FOOTER, Part, counted, sentence};

/// The banner for results that are not from a physical drive. `origins` are names of a [`Provenance`].
pub fn banner<'a>(origins: impl IntoIterator<Item = &'a str>) -> Option<Text> {
    let mut stand_ins = distinct(origins.into_iter().map(str::to_owned));
    let is_virtual = stand_ins.iter().any(|origin| origin == Provenance::Virtual.name());
    stand_ins.retain(|origin| {
        ![Provenance::Hardware, Provenance::Virtual].map(Provenance::name).contains(&origin.as_str())
    });
    let text = match stand_ins.join(" or ").as_str() {
        "" if is_virtual => {
            "Virtual or cloud disk: these figures hold only for volumes that are provisioned alike."
                .to_owned()
        }
        "" => return None,
        kinds => format!("{kinds} disk: these figures describe no real drive. Do not apply them to one."),
    };
    Some(sentence(&text).into())
}

fn paging(Environment { page_size, huge_pages, mglru, numa_nodes, .. }: &Environment) -> String {
    let (huge_pages, mglru) = (huge_pages.as_deref().unwrap_or("never"), if *mglru { "on" } else { "off" });
    format!(
        "{} pages, huge pages {huge_pages}, MGLRU {mglru}, {}",
        size(*page_size),
        counted(*numa_nodes as usize, "NUMA node")
    )
}

fn filesystem(Environment { fill, trimmed, .. }: &Environment) -> String {
    format!("{:.0}% full, {}", 100.0 * fill, if *trimmed { "trimmed" } else { "not trimmed" })
}

fn link(environment: &Environment) -> Option<String> {
    environment.pcie.map(|links| format!("{}, of the drive's {}", links.current, links.most))
}

fn distinct(texts: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    texts.into_iter().filter(|text| !text.is_empty() && seen.insert(text.clone())).collect()
}

pub(super) fn around(mut sections: Vec<Section>, parts: &[Part<'_>]) -> Document {
    let measured: Vec<&Part<'_>> =
        parts.iter().filter(|part| part.job.spec.kind != Kind::MergeInfo).collect();
    let systems: Vec<&Sysinfo> = measured.iter().map(|part| &part.job.sysinfo).collect();
    // Jobs may differ, as after a change of kernel, so each fact lists every value.
    let each = |fact: fn(&SystemReport) -> String| {
        distinct(systems.iter().filter_map(|system| system.sysreqs_report.as_ref()).map(fact))
    };
    let origins = || measured.iter().filter_map(|part| part.job.origin());
    let drives = each(|report| {
        Some(report.drive()).filter(Drive::has_name).map(|drive| drive.model().to_owned()).unwrap_or_default()
    });
    let mut firmwares = each(|report| report.scr_dev_fwrev.trim().to_owned());
    let mut warnings: Vec<String> =
        measured.iter().flat_map(|part| part.view.all_warnings()).map(|warning| warning.text).collect();
    for TuneResult { measured: Measurements { pool, .. }, verifications, .. } in
        measured.iter().filter_map(|part| part.job.tuned())
    {
        firmwares = distinct(firmwares.into_iter().chain(pool.clone().unwrap_or_default().firmwares));
        warnings.extend(
            verifications
                .iter()
                .flat_map(|each| &each.warnings)
                .map(|warning| format!("while verifying: {}", warning.text)),
        );
    }
    let unfinished = parts.iter().filter(|part| !part.job.is_finished());
    warnings.extend(unfinished.map(|part| format!("the {} job is unfinished", part.job.spec.label())));
    let warnings = distinct(warnings);

    let kernels = each(|report| report.kernel_version.clone());
    let periods = measured.iter().map(|part| part.job.period).filter(|period| period.0.0 > 0);
    let days = periods.reduce(|a, b| Span(a.0.min(b.0), a.1.max(b.1))).map(Span::days);
    let firmware = if origins().any(|origin| origin.lab_disk.is_some()) { "Lab disk" } else { "Firmware" };
    let facts = [
        ("Drive", drives.clone()),
        (firmware, firmwares.clone()),
        ("Size", each(|report| size(report.scr_dev_size))),
        (
            "Device",
            each(|report| format!("{}, with the scheduler {}", report.scr_dev, report.scr_dev_iosched)),
        ),
        ("Kernel", kernels.clone()),
        ("CPUs", each(|report| report.nr_cpus.to_string())),
        ("Memory", each(|report| size(report.total_memory))),
        ("Swap", each(|report| size(report.total_swap))),
        (
            "Swappiness",
            distinct(systems.iter().map(|system| {
                format!("{}{}", system.swappiness, if system.zswap_enabled { ", with zswap" } else { "" })
            })),
        ),
        (
            "Memory profile",
            distinct(systems.iter().filter_map(|system| Some(format!("{} GiB", system.mem.profile?)))),
        ),
        ("Paging", each(|report| report.environment.as_ref().map(paging).unwrap_or_default())),
        ("Filesystem", each(|report| report.environment.as_ref().map(filesystem).unwrap_or_default())),
        ("PCIe link", each(|report| report.environment.as_ref().and_then(link).unwrap_or_default())),
        ("Origin", distinct(measured.iter().map(|part| part.view.describe()))),
        ("Version", distinct(systems.iter().map(|system| system.bench_version.clone()))),
        ("Jobs", distinct(parts.iter().map(|part| part.job.spec.label()))),
        ("Measured", Vec::from_iter(days.clone())),
    ];
    let facts = facts
        .into_iter()
        .filter(|(_, values)| !values.is_empty())
        .map(|(name, values)| (name, values.join("; ")));
    sections.push(Section::new("System", vec![Block::facts(facts)]));
    if !warnings.is_empty() {
        let pointer = Block::Note(
            Tone::Warning,
            format!("This result has {}, listed at the end.", counted(warnings.len(), "warning")).into(),
        );
        let opening = &mut sections[0].blocks;
        let first = |is_it: fn(&Block) -> bool| opening.iter().position(is_it);
        let index = first(|it| matches!(it, Block::Figures(_))).or(first(|it| matches!(it, Block::Tiles(_))));
        opening.insert(index.map_or(1, |index| index + 1), pointer);
        sections.push(Section::new(
            "Warnings",
            warnings.iter().map(|text| Block::Note(Tone::Warning, sentence(text).into())).collect(),
        ));
    }

    let labelled = |label: &str, values: Vec<String>| {
        (!values.is_empty()).then(|| format!("{label} {}", values.join(", ")))
    };
    let profiles = distinct(origins().map(|Origin { profile, .. }| profile.name.to_string()));
    let tool = if origins().next().is_some() { "Measured by isobench" } else { "Measured by resctl-bench" };
    let byline = [labelled(firmware, firmwares), labelled("Kernel", kernels), labelled("Profile", profiles)];
    let when = days.map_or(tool.to_owned(), |days| format!("{tool}, {days}"));
    Document {
        title: if drives.is_empty() { "Unnamed drive".into() } else { drives.join(", ").into() },
        byline: byline.into_iter().flatten().chain([when]).map(Into::into).collect(),
        banner: banner(measured.iter().map(|part| part.job.provenance().name())),
        links: Vec::new(),
        sections,
        footer: FOOTER.into(),
    }
}
