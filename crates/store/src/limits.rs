//! Limits on a file, which keep any command under 1 GiB of memory.
//!
//! A limit on size alone would not: two bytes of JSON can become a hundred once they are parsed.

use std::sync::atomic::{AtomicBool, Ordering};

use isobench_model::units::Bytes;

const MAX_UNPACKED: Bytes = Bytes::mib(128);
const MAX_UNPACKED_IF_LIFTED: Bytes = Bytes::mib(512);
/// The most weight outside per-second samples. A sweep of 24 probes weighs 0.9 million.
const MAX_WEIGHT: usize = 4_000_000;
/// A value weighs 1, and four bytes of text too.
const WEIGHT_OF_OBJECT: usize = 16;
/// A null in a list stands for a probe that was skipped, and takes the room of one.
const WEIGHT_OF_NULL_IN_LIST: usize = 128;
/// This allows over eight hours of samples, which is longer than a fixed sweep.
const MAX_VALUES_IN_SAMPLES: usize = 18_000_000;
const MAX_TEXT: Bytes = Bytes::kib(64);

static IS_LIFTED: AtomicBool = AtomicBool::new(false);

/// The limits stay lifted for the rest of this process, which may then take several GiB.
pub fn lift_limits() {
    IS_LIFTED.store(true, Ordering::Relaxed);
}

pub fn are_limits_lifted() -> bool {
    IS_LIFTED.load(Ordering::Relaxed)
}

pub(crate) fn max_unpacked() -> Bytes {
    if are_limits_lifted() { MAX_UNPACKED_IF_LIFTED } else { MAX_UNPACKED }
}

/// Which limit the JSON in `text` passes, if any. Only a list of jobs can hold samples.
pub(crate) fn excess(text: &str) -> Option<String> {
    if are_limits_lifted() {
        return None;
    }
    let (mut rest, mut open) = (text.as_bytes(), Vec::new());
    let (mut weight, mut in_samples) = (0, 0);
    let (mut key, mut is_in_record, mut samples_from): (&[u8], _, Option<usize>) = (&[], false, None);
    while let Some((&byte, after)) = from_next_mark(rest).split_first() {
        rest = after;
        match (byte, samples_from) {
            (b'"', _) => {
                (key, rest) = split_text(rest);
                if key.len() as u64 > MAX_TEXT.0 {
                    return Some(format!("a text of more than {MAX_TEXT}"));
                }
                if samples_from.is_none() || rest.trim_ascii_start().first() != Some(&b':') {
                    weight += 1 + key.len() / 4;
                }
            }
            (b',', Some(_)) => in_samples += 1,
            (b',', None) => weight += 1,
            (b'n', None) if open.last() == Some(&b'[') => weight += WEIGHT_OF_NULL_IN_LIST,
            (b'[' | b'{', _) => {
                is_in_record = if open == b"[{" { key == b"record" } else { is_in_record && open.len() > 2 };
                match samples_from {
                    Some(_) => in_samples += 1,
                    None if byte == b'{' => weight += WEIGHT_OF_OBJECT,
                    None if is_in_record && key == b"samples" => samples_from = Some(open.len()),
                    None => weight += 1,
                }
                open.push(byte);
            }
            (b']' | b'}', _) => {
                open.pop();
                samples_from = samples_from.filter(|depth| *depth < open.len());
            }
            _ => continue,
        }
        if weight > MAX_WEIGHT || in_samples > MAX_VALUES_IN_SAMPLES {
            return Some("more values than any result".to_owned());
        }
    }
    None
}

/// Skips the indentation and the digits, which are most of a file.
fn from_next_mark(mut rest: &[u8]) -> &[u8] {
    rest = rest.strip_prefix(b"\n").unwrap_or(rest);
    while let Some(after) = rest.strip_prefix(b"    ") {
        rest = after;
    }
    let is_mark = |byte: &u8| matches!(byte, b'"' | b',' | b'\n' | b'['..);
    &rest[rest.iter().position(is_mark).unwrap_or(rest.len())..]
}

/// The text up to its closing quote, and what follows that.
fn split_text(rest: &[u8]) -> (&[u8], &[u8]) {
    let mut end = 0;
    while let Some(&byte) = rest.get(end) {
        if byte == b'"' {
            return (&rest[..end], &rest[end + 1..]);
        }
        end += if byte == b'\\' { 2 } else { 1 };
    }
    (rest, &[])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_the_samples_of_a_record_may_be_so_many() {
        let list = format!("[{}0]", "0,".repeat(MAX_WEIGHT));
        assert_eq!(excess(&format!(r#"[{{"record": {{"isobench": {{"samples": {list}}}}}}}]"#)), None);
        for (before, after) in [
            (r#"[{"spec": {"samples": "#, "}}]"),
            (r#"[{"record": {"samples": [], "x": "#, "}}]"),
            (r#"[{"record": {}, "result": {"samples": "#, "}}]"),
            (r#"{"a": {"record": {"samples": "#, "}}}"),
        ] {
            assert!(excess(&format!("{before}{list}{after}")).is_some(), "{before}");
        }
        assert!(excess(&format!("[{}null]", "null,".repeat(40_000))).is_some());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_text_ends_where_json_says(text in r#"[a"\\,\[{é]{0,12}"#) {
            let line = serde_json::to_string(&text).unwrap() + ",1";
            prop_assert_eq!(split_text(&line.as_bytes()[1..]).1, b",1");
            prop_assert_eq!(excess(&text), None);
        }
    }
}
