//! The iocost entries of an hwdb file. As in systemd, a drive gets the properties of every entry that matches it, and a
//! later property overrides an earlier one of its name.

use std::collections::{BTreeMap, HashMap};

use super::values::Values;
use super::{DiskMatch, ImportError, ParameterSet};
use crate::hwdb::{self, suffix};
use crate::tune::{CAUTIOUS, FASTEST};

const SHORT_PERIOD: &str = "its latencies give iocost a period so short that a neighbour can overrun the model, so one of them is raised";

const PREFIX: &str = "IOCOST_";

/// Each property's line number and value.
type Properties<'a> = BTreeMap<&'a str, (usize, &'a str)>;

#[derive(Default)]
struct Record<'a> {
    /// Each match line, with its number.
    matches: Vec<(usize, &'a str)>,
    properties: Properties<'a>,
    /// The first line that is neither a match nor a property.
    stray: Option<(usize, &'a str)>,
}

fn records(text: &str) -> Result<Vec<Record<'_>>, ImportError> {
    let (mut all, mut record) = (Vec::new(), Record::default());
    for (line, whole) in (1..).zip(text.lines()) {
        let text = whole.split('#').next().unwrap_or_default().trim();
        // Indents get lost in pasting, so they are not what tells a property from a match.
        let is_name =
            |name: &str| name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains([' ', ':']);
        let property = text.split_once('=').map(|(name, value)| (name.trim_end(), value.trim_start()));
        match property.filter(|(name, _)| is_name(name)) {
            Some((name, value)) => _ = record.properties.insert(name, (line, value)),
            None if text.is_empty() => {}
            None if text.contains(':') => {
                all.extend((!record.properties.is_empty()).then(|| std::mem::take(&mut record)));
                record.matches.push((line, text));
            }
            None if record.matches.is_empty() && record.properties.is_empty() => {}
            None => record.stray = record.stray.or(Some((line, text))),
        }
    }
    all.push(record);
    all.iter_mut().for_each(|record| record.properties.retain(|name, _| name.starts_with(PREFIX)));
    all.retain(|record| !record.properties.is_empty());
    match all.iter().find_map(|record| record.stray) {
        Some((line, text)) => {
            let cause = format!(
                "{text:.40} is neither a match nor a property; if a line was wrapped, join its parts again"
            );
            Err(ImportError { line, cause })
        }
        None => Ok(all),
    }
}

/// Why systemd would find no drive by this match line, if it would find none.
fn flaw(line: &str) -> Option<String> {
    let model = hwdb::patterns_of(line).map_or("", |(model, _)| model);
    let field = model
        .split(':')
        .skip(1)
        .find(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_lowercase()));
    let cause = match field {
        Some(field) => format!("has the field {field:.40}, which systemd does not look up"),
        None if !line.starts_with("block:") || !line.ends_with([':', '*']) => "matches no drive".to_owned(),
        None => return None,
    };
    Some(format!("{line:.80} {cause}; write {}", hwdb::match_line("MODEL", "FIRMWARE")))
}

/// The start that every name has which this match line selects.
fn literal_start(line: &str) -> &str {
    let model = hwdb::patterns_of(line).map_or("", |(model, _)| model);
    &model[..model.find(['*', '?', '[']).unwrap_or(model.len())]
}

/// What systemd gives the drives of each match line. A line stands after the more general ones, so the last match counts.
fn looked_up<'a>(by_line: &BTreeMap<&'a str, (usize, Properties<'a>)>) -> Vec<(&'a str, Properties<'a>)> {
    let mut by_start = HashMap::<&str, Vec<&str>>::new();
    by_line.keys().for_each(|line| by_start.entry(literal_start(line)).or_default().push(line));
    let mut all = Vec::new();
    for (&line, (place, _)) in by_line {
        let start = literal_start(line);
        let candidates = (0..=start.len()).filter_map(|end| by_start.get(start.get(..end)?)).flatten();
        let covering: Vec<_> =
            candidates.filter(|other| **other == line || hwdb::matches(other, line)).collect();
        let mut properties: Vec<_> = covering.iter().flat_map(|other| by_line[**other].1.clone()).collect();
        properties.sort_by_key(|(_, (number, _))| *number);
        let mut merged = Properties::new();
        merged.extend(properties);
        all.push(((covering.len(), *place), line, merged));
    }
    all.sort_by_key(|(order, ..)| *order);
    all.into_iter().map(|(_, line, properties)| (line, properties)).collect()
}

pub(super) fn read(text: &str) -> Result<Vec<ParameterSet>, ImportError> {
    let (mut by_line, mut sets, mut flaws) =
        (BTreeMap::<_, (usize, Properties)>::new(), Vec::new(), Vec::new());
    for Record { matches, properties, .. } in records(text)? {
        if matches.is_empty() {
            sets.extend(set_of(DiskMatch::Unnamed, &properties)?);
        }
        for (line, text) in matches {
            if let Some(cause) = flaw(text) {
                flaws.push(ImportError { line, cause });
                continue;
            }
            let (place, known) = by_line.entry(text).or_default();
            *place = line;
            known.extend(&properties);
        }
    }
    for alike in looked_up(&by_line).chunk_by(|one, other| one.1 == other.1) {
        let lines = alike.iter().map(|(line, _)| (*line).to_owned()).collect();
        sets.extend(set_of(DiskMatch::Names(lines), &alike[0].1)?);
    }
    let flaw = flaws.into_iter().next();
    if sets.is_empty() {
        let cause = "no entry has an IOCOST_MODEL_ property; name another file".to_owned();
        return Err(flaw.unwrap_or(ImportError { line: 1, cause }));
    }
    sets.iter_mut()
        .for_each(|set| set.notes.extend(flaw.iter().map(|flaw| format!("an entry is left out, at {flaw}"))));
    Ok(sets)
}

fn set_of(disk_match: DiskMatch, properties: &Properties<'_>) -> Result<Option<ParameterSet>, ImportError> {
    let listed = properties.get("IOCOST_SOLUTIONS").map_or("", |(_, names)| names).split_whitespace();
    let listed: BTreeMap<String, (usize, &str)> =
        listed.enumerate().map(|(index, name)| (suffix(name), (index, name))).collect();
    let (mut solutions, mut notes, mut has_short_period) = (Vec::new(), Vec::new(), false);
    for (property, &(line, model)) in properties {
        let Some(end) = property.strip_prefix("IOCOST_MODEL_").filter(|_| !model.is_empty()) else {
            continue;
        };
        let failed = |line| move |cause| ImportError { line, cause };
        let qos = properties.get(&*format!("IOCOST_QOS_{end}")).copied();
        let mut values = Values::default();
        for (line, text) in [(line, model)].into_iter().chain(qos) {
            for word in text.split_whitespace() {
                let (key, value) = word
                    .split_once('=')
                    .ok_or_else(|| failed(line)(format!("{word:.40} is not KEY=VALUE")))?;
                values.take(key, value).map_err(failed(line))?;
            }
        }
        let (params, solution_notes) = values.finish().map_err(failed(line))?;
        let unlisted = || (listed.len(), end.to_lowercase().replace('_', "-"));
        let (index, name) =
            listed.get(end).map_or_else(unlisted, |(index, name)| (*index, (*name).to_owned()));
        notes.extend(solution_notes.into_iter().map(|note| format!("{name}: {note}")));
        has_short_period |= params.qos.period_warning().is_some();
        solutions.push(((name != FASTEST, name != CAUTIOUS, index), name, params.with_safe_period()));
    }
    notes.extend(has_short_period.then(|| SHORT_PERIOD.to_owned()));
    solutions.sort_by_key(|(order, ..)| *order);
    let solutions: Vec<_> = solutions.into_iter().map(|(_, name, params)| (name, params)).collect();
    Ok((!solutions.is_empty()).then_some(ParameterSet { disk_match, solutions, notes, automatic: None }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::hwdb::{match_lines, properties};
    use crate::imported::Form;
    use crate::iocost::{IocostParams, Model, Qos};
    use crate::sysinfo::Drive;

    fn entry(drive: &Drive, params: &IocostParams) -> String {
        let lines = ["naive", CAUTIOUS].map(|name| properties(name, params).join("\n  ")).join("\n  ");
        format!(
            "# note\n{}\n  IOCOST_SOLUTIONS=naive isolation\n  {lines}\n\n",
            match_lines(drive, true).join("\n")
        )
    }

    #[test]
    fn a_fault_names_its_line() {
        let error = read("block:*:name:A:fwrev:*:\n IOCOST_SOLUTIONS=a\n IOCOST_MODEL_A=rbps=1").unwrap_err();
        assert!(error.to_string().starts_with("line 3: the model lacks rseqiops"), "{error}");
    }

    const MODEL: &str = "IOCOST_MODEL_A=rbps=90000 rseqiops=8 rrandiops=7 wbps=60000 wseqiops=5 wrandiops=4";

    #[test]
    fn a_key_that_systemd_never_looks_up_is_named() {
        let odd = format!("block:*:name:A:fwver:*:\n {MODEL}\n");
        assert!(read(&odd).unwrap_err().to_string().contains("the field fwver"));
        let sets = read(&format!("{odd}\nblock:*:name:B:fwrev:*:\n {MODEL}")).unwrap();
        assert!(sets.len() == 1 && sets[0].notes.concat().contains("fwver"));
    }

    #[test]
    fn a_later_property_overrides_an_earlier_one_whichever_entry_it_is_in() {
        let text = format!(
            "block:*:name:A1:fwrev:F:\n {MODEL}\n IOCOST_QOS_A=max=90\n\nblock:*:name:B:fwrev:*:\n {MODEL}\n\n\
             block:*:name:A1:fwrev:F:\n IOCOST_QOS_A=max=60\n\nblock:*:name:A*:fwrev:*:\n IOCOST_QOS_A=max=40\n"
        );
        let most =
            |text: &str| read(text).unwrap().iter().map(|set| set.solutions[0].1.qos.max).collect::<Vec<_>>();
        assert_eq!([most(&text), most(&text.replace("A*", "C*"))], [[100.0, 40.0], [100.0, 60.0]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_wrapped_entry_is_read_rightly_or_refused(values in prop::array::uniform6(1u64..1 << 34), width in 10usize..160) {
            let drive = Drive { sysfs_model: "Acme 860 EVO".into(), sysfs_firmware: "F1".into(), ..Drive::default() };
            let text = entry(&drive, &IocostParams { model: Model::from_values(values), qos: Qos::PINNED });
            let parts = text.lines().flat_map(|line| line.as_bytes().chunks(width));
            if let Ok(sets) = read(&parts.map(|part| String::from_utf8_lossy(part) + "\n").collect::<String>()) {
                prop_assert_eq!(sets, read(&text).unwrap());
            }
        }

        #[test]
        fn an_entry_reads_back_for_its_drive_alone(name in "A[ -~]{0,12}Z", values in prop::array::uniform6(1u64..1 << 40)) {
            let drive = |model: &str| Drive { sysfs_model: model.into(), sysfs_firmware: "F1".into(), ..Drive::default() };
            let params = IocostParams { model: Model::from_values(values), qos: Qos::PINNED };
            let text = entry(&drive(&name), &params) + "usb:v1*\n KEY=1\n" + &entry(&drive("Other"), &params);
            let sets = read(&text).unwrap();
            prop_assert_eq!(&Form::Hwdb.read(&text.replace("\n  ", "\r")).unwrap(), &sets);
            prop_assert_eq!(sets.iter().map(|set| set.is_named_for(&drive(&name))).collect::<Vec<_>>(), [Some(true), Some(false)]);
            prop_assert_eq!(&sets[0].solutions[0], &(CAUTIOUS.to_owned(), params));
        }
    }
}
