//! Reading and writing a micro result.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use isobench_store::{Family, FileError, Header};

use crate::result::{Bench, Curve, Entry, FORMAT_VERSION, MicroResult};

/// The limit on entries, points and percentiles together. A whole run has about 300.
const MAX_VALUES: usize = 5000;

const KEEP_OR_FORCE: &str = "name another file with -r, or replace it with --force";

#[derive(Debug, thiserror::Error)]
pub enum MicroFileError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path} is not a micro result; name a file written by `isobench micro -r FILE`")]
    NotMicro { path: PathBuf },
    #[error("{path} exists and is not a micro result that this release reads; {KEEP_OR_FORCE}")]
    Occupied { path: PathBuf },
    #[error("{path} holds figures of {bench}, which this run would not measure again; {KEEP_OR_FORCE}")]
    HoldsMore { path: PathBuf, bench: Bench },
}

pub fn load(path: &Path) -> Result<MicroResult, MicroFileError> {
    let text = isobench_store::read_text(path)?;
    match Header::of(path, &text)? {
        Some(header) if header.format == Family::Micro => Ok(parse(&header, path, &text)?),
        _ => Err(MicroFileError::NotMicro { path: path.to_owned() }),
    }
}

pub fn parse(header: &Header, path: &Path, text: &str) -> Result<MicroResult, FileError> {
    header.parse(path, text, FORMAT_VERSION, flaw)
}

/// The first fault in `result` that would break a plot or a comparison.
fn flaw(result: &MicroResult) -> Option<String> {
    let tails = result.results.iter().filter_map(|entry| entry.figure()?.tail.as_ref());
    let lists =
        tails.map(|tail| tail.percentiles.len()).chain(result.curves.iter().map(|curve| curve.points.len()));
    if result.results.len() + lists.sum::<usize>() > MAX_VALUES {
        return Some(format!("it has more than {MAX_VALUES} values"));
    }
    if result.results.is_empty() {
        return Some("it has no entries".to_owned());
    }
    let twice =
        repeated(result.results.iter().map(Entry::key)).or(repeated(result.curves.iter().map(Curve::key)));
    if let Some((bench, metric)) = twice {
        return Some(format!("{bench} {metric:?} is there twice"));
    }
    let entries = result.results.iter().filter_map(|entry| Some((entry.key(), entry.figure()?.estimate)));
    let points =
        result.curves.iter().flat_map(|curve| curve.points.iter().map(|point| (curve.key(), point.estimate)));
    if let Some(((bench, metric), _)) = entries.chain(points).find(|(_, estimate)| !estimate.is_sound()) {
        return Some(format!("{bench} {metric:?} is negative or outside its own interval"));
    }
    let disordered = result.curves.iter().find(|curve| {
        curve.points.first().is_none_or(|first| first.size.0 == 0)
            || !curve.points.is_sorted_by(|one, next| one.size < next.size)
    });
    disordered
        .map(|curve| format!("the sizes of {} {:?} do not rise from above zero", curve.bench, curve.metric))
}

fn repeated<T: Copy + Ord>(mut keys: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = BTreeSet::new();
    keys.find(|key| !seen.insert(*key))
}

/// Fails if a run of `benches` that is saved there would destroy anything that it does not measure again.
pub fn check_replaceable(path: &Path, benches: &[Bench]) -> Result<(), MicroFileError> {
    if !fs::metadata(path).is_ok_and(|old| old.is_file() && old.len() > 0) {
        return Ok(());
    }
    let old = load(path).map_err(|_| MicroFileError::Occupied { path: path.to_owned() })?;
    let lost = old.results.iter().find(|entry| entry.figure().is_some() && !benches.contains(&entry.bench));
    lost.map_or(Ok(()), |entry| Err(MicroFileError::HoldsMore { path: path.to_owned(), bench: entry.bench }))
}

/// Saves atomically, and compresses if the name ends in `.gz`.
pub fn save(path: &Path, result: &MicroResult) -> Result<(), FileError> {
    isobench_store::save_json(path, result)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::{EntryState, Unit};

    const FORMAT_1: &str = include_str!("../../isobench/tests/data/micro-format-1.json");

    fn stored(content: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(file.path(), content).unwrap();
        file
    }

    #[test]
    fn format_1_is_read_and_written_without_loss() {
        let result = load(stored(FORMAT_1).path()).unwrap();
        let major = result.figure(Bench::PageFault, "major").unwrap();
        assert!(major.unit == Unit::Nanoseconds && major.tail.is_some() && major.evidence.is_some());
        assert!(result.results.iter().any(|entry| matches!(entry.outcome, EntryState::Skipped { .. })));
        assert!(result.curve(Bench::MemoryLatency, "load").unwrap().points.len() > 20);
        let original: serde_json::Value = serde_json::from_str(FORMAT_1).unwrap();
        assert_eq!(serde_json::to_value(&result).unwrap(), original);
    }

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let result = load(stored(FORMAT_1).path()).unwrap();
        let windows = format!("\u{feff}\r\n{}", FORMAT_1.replace('\n', "\r\n"));
        let mut packed = Vec::new();
        isobench_store::compress(&mut packed, FORMAT_1.as_bytes()).unwrap();
        let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for form in [windows.into_bytes(), wide, packed].map(stored) {
            assert_eq!(load(form.path()).unwrap(), result);
        }
    }

    #[test]
    fn each_fault_is_named() {
        let cases = [
            ("[]".to_owned(), "not a micro result"),
            (r#"{"result": "r.json"}"#.to_owned(), "not a micro result"),
            (FORMAT_1[..FORMAT_1.len() / 2].to_owned(), "cut short"),
            (FORMAT_1.replace("\"format_version\": 1", "\"format_version\": 2"), "upgrade"),
            (FORMAT_1.replacen("\"median\": ", "\"median\": -", 1), "outside its own interval"),
            (FORMAT_1.replacen("\"median\"", "\"mode\"", 1), "an entry needs"),
            (FORMAT_1.replace("\"size\": 4096", "\"size\": 0"), "do not rise"),
            (FORMAT_1.replace("\"args-1\"", "\"args-0\""), "is there twice"),
        ];
        for (text, complaint) in cases {
            let file = stored(text);
            let message = load(file.path()).unwrap_err().to_string();
            assert!(
                message.contains(complaint) && message.contains(file.path().to_str().unwrap()),
                "{message}"
            );
        }
    }

    #[test]
    fn only_what_is_measured_again_is_replaced() {
        let newer = FORMAT_1.replace("\"format_version\": 1", "\"format_version\": 2");
        for precious in ["[]", "notes on \"isobench-micro\"", &newer] {
            let refusal = check_replaceable(stored(precious).path(), &Bench::ALL);
            assert!(matches!(refusal, Err(MicroFileError::Occupied { .. })));
        }
        let refusal = check_replaceable(stored(FORMAT_1).path(), &[Bench::Timer]);
        assert!(matches!(refusal, Err(MicroFileError::HoldsMore { .. })));
        for spare in ["", FORMAT_1] {
            check_replaceable(stored(spare).path(), &Bench::ALL).unwrap();
        }
    }

    #[test]
    fn a_result_past_the_limit_is_refused() {
        let (file, mut result) = (stored(""), load(stored(FORMAT_1).path()).unwrap());
        result
            .results
            .extend((0..MAX_VALUES).map(|number| Entry::skipped(Bench::Loop, number.to_string(), "")));
        save(file.path(), &result).unwrap();
        assert!(load(file.path()).unwrap_err().to_string().contains("more than 5000 values"));
    }
}
