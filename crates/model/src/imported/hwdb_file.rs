//! The iocost entries of an hwdb file. A later entry overrides an earlier one, as a whole.

use std::collections::BTreeMap;

use super::values::Values;
use super::{DiskMatch, ImportError, ParameterSet};
use crate::hwdb::suffix;
use crate::tune::{CAUTIOUS, FASTEST};

const SHORT_PERIOD: &str = "its latencies give iocost a period so short that a neighbour can overrun the model, so one of them is raised";

#[derive(Default)]
struct Record<'a> {
    matches: Vec<String>,
    /// Each property's line number and value.
    properties: BTreeMap<&'a str, (usize, &'a str)>,
}

pub(super) fn read(text: &str) -> Result<Vec<ParameterSet>, ImportError> {
    let mut records = vec![Record::default()];
    for (line, text) in (1..).zip(text.lines()) {
        let text = text.split('#').next().unwrap_or_default().trim();
        // Indents get lost in pasting, so they are not what tells a property from a match.
        let property = text.split_once('=').filter(|_| !text.starts_with("block:"));
        let is_open = records.last().is_some_and(|last| last.properties.is_empty());
        if property.is_none() && !text.is_empty() && !is_open {
            records.push(Record::default());
        }
        match (property, records.last_mut()) {
            (Some((name, value)), Some(record)) => _ = record.properties.insert(name, (line, value)),
            (None, Some(record)) if text.starts_with("block:") => record.matches.push(text.to_owned()),
            _ => {}
        }
    }
    let sets: Vec<_> =
        records.iter().filter_map(|record| record.set().transpose()).collect::<Result<_, _>>()?;
    match sets.is_empty() {
        true => Err(ImportError {
            line: 1,
            cause: "no entry has an IOCOST_MODEL_ property; name another file".to_owned(),
        }),
        false => Ok(sets),
    }
}

impl Record<'_> {
    fn set(&self) -> Result<Option<ParameterSet>, ImportError> {
        let listed =
            self.properties.get("IOCOST_SOLUTIONS").map_or("", |(_, names)| names).split_whitespace();
        let listed: BTreeMap<String, (usize, &str)> =
            listed.enumerate().map(|(index, name)| (suffix(name), (index, name))).collect();
        let (mut solutions, mut notes, mut has_short_period) = (Vec::new(), Vec::new(), false);
        for (property, &(line, model)) in &self.properties {
            let Some(end) = property.strip_prefix("IOCOST_MODEL_").filter(|_| !model.is_empty()) else {
                continue;
            };
            let failed = |line| move |cause| ImportError { line, cause };
            let qos = self.properties.get(&*format!("IOCOST_QOS_{end}")).copied();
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
        let disk_match =
            if self.matches.is_empty() { DiskMatch::Unnamed } else { DiskMatch::Names(self.matches.clone()) };
        Ok((!solutions.is_empty()).then_some(ParameterSet { disk_match, solutions, notes }))
    }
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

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
