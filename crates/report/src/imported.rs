//! Parameters from elsewhere, as text, as JSON and as hwdb entries.

use std::collections::BTreeMap;

use isobench_analysis::trust::{IntendedUse, MeasuredOn, Waivers};
use isobench_model::hwdb;
use isobench_model::imported::{DiskMatch, Form, ParameterSet};
use isobench_model::iocost::IocostParams;
use serde::Serialize;

use crate::text::{PROSE_WIDTH, Page, put, wrap};
use crate::visual::sentence;

#[derive(Serialize)]
pub struct ImportedDocument<'a> {
    /// This empty list mirrors a result's document, where scripts look for `jobs` first.
    jobs: [(); 0],
    form: Form,
    caveat: &'static str,
    parameters: Vec<SetFigures<'a>>,
}

#[derive(Serialize)]
struct SetFigures<'a> {
    device_number: Option<&'a str>,
    matches: &'a [String],
    recommended: Option<&'a str>,
    solutions: BTreeMap<&'a str, IocostParams>,
    notes: &'a [String],
}

pub fn document(form: Form, sets: &[ParameterSet]) -> ImportedDocument<'_> {
    let parameters = sets.iter().map(|set| SetFigures {
        device_number: if let DiskMatch::Number(number) = &set.disk_match { Some(number) } else { None },
        matches: if let DiskMatch::Names(lines) = &set.disk_match { lines } else { &[] },
        recommended: set.solutions.first().map(|(name, _)| name.as_str()),
        solutions: set.solutions.iter().map(|(name, params)| (name.as_str(), *params)).collect(),
        notes: &set.notes,
    });
    ImportedDocument { jobs: [], form, caveat: form.disclaimer(), parameters: parameters.collect() }
}

pub fn disclaimer(form: Form) -> String {
    let text = format!(
        "{} `isobench verify` tests that, and `isobench tune` finds what protects.",
        sentence(form.disclaimer())
    );
    wrap(&text, PROSE_WIDTH).join("\n")
}

pub fn summary(form: Form, sets: &[ParameterSet]) -> String {
    let mut page = Page::default();
    for set in sets {
        put!(page, "For {}:", set.disk_match);
        for (index, (name, IocostParams { model, qos })) in set.solutions.iter().enumerate() {
            if form == Form::Hwdb {
                put!(
                    page,
                    "  {name}{}",
                    if index == 0 { ", which is taken unless another is named" } else { "" }
                );
            }
            put!(page, "    io.cost.model: {model}");
            put!(page, "    io.cost.qos:   {qos}");
        }
        set.notes.iter().for_each(|note| put!(page, "  Note: {note}"));
        page.gap();
    }
    page.finish() + "\n" + &disclaimer(form)
}

/// `measured_on` names the drive for sets that do not name it themselves.
pub fn hwdb(
    form: Form,
    sets: &[ParameterSet],
    measured_on: Option<&MeasuredOn>,
    by_firmware: bool,
    force: bool,
) -> String {
    let mut page = Page::default();
    put!(page, "# {}", sentence(form.disclaimer()));
    for set in sets {
        if let Some(misfit) = set.solutions.iter().find_map(|(_, params)| params.misfit()).filter(|_| !force)
        {
            put!(page, "# no entry: it has {misfit}; --force takes it all the same");
            continue;
        }
        let keys = match (&set.disk_match, measured_on) {
            (DiskMatch::Names(lines), _) => lines.clone(),
            (_, Some(measured_on)) => {
                let safety_report = IntendedUse::Hwdb(measured_on).safety_report();
                safety_report
                    .warnings
                    .iter()
                    .chain(&measured_on.drive.short_names_warning())
                    .for_each(|text| put!(page, "# warning: {text}"));
                match safety_report.overridden("", Waivers::new(false, true)) {
                    Ok(_) => hwdb::match_lines(&measured_on.drive, by_firmware),
                    Err(refusal) => {
                        put!(page, "# no entry: {refusal}");
                        continue;
                    }
                }
            }
            (disk_match, None) => {
                put!(
                    page,
                    "# These are for {disk_match}. Name the disk with -D, or put ID_MODEL from `udevadm info DEVICE` in the key."
                );
                vec![hwdb::match_line("ID_MODEL", "*")]
            }
        };
        keys.iter().for_each(|key| page.line(key));
        let names: Vec<&str> = set.solutions.iter().map(|(name, _)| name.as_str()).collect();
        put!(page, "  IOCOST_SOLUTIONS={}", names.join(" "));
        set.solutions
            .iter()
            .flat_map(|(name, params)| hwdb::properties(name, params))
            .for_each(|line| put!(page, "  {line}"));
        page.gap();
    }
    page.finish()
}
