//! Refuses only a file that no run could produce, and that would take far more memory than its size.
//!
//! Two bytes of JSON can become a thousand once they are parsed, and gzip can pack those a thousandfold.

use std::sync::atomic::{AtomicBool, Ordering};

use isobench_model::units::Bytes;

/// Any file may unpack to this much, and a larger one to `MAX_PACKING` times its size. Results pack about twentyfold.
const ALWAYS_UNPACKED: Bytes = Bytes::mib(512);
const MAX_PACKING: u64 = 200;
/// A file may have this many objects, and one more for each `BYTES_PER_OBJECT` of its size.
const ALWAYS_OBJECTS: usize = 250_000;
const BYTES_PER_OBJECT: usize = 16;
/// The longest list is that of a job's seconds, and this is 46 days of them.
const MAX_IN_LIST: usize = 4_000_000;
/// A null among the `runs` stands for a probe that was skipped, and takes the room of one.
const MAX_SKIPPED_PROBES: usize = 30_000;
const MAX_TEXT: Bytes = Bytes::mib(16);

static IS_LIFTED: AtomicBool = AtomicBool::new(false);

/// The limits stay lifted for the rest of this process, but for that on the unpacked size.
pub fn lift_limits() {
    IS_LIFTED.store(true, Ordering::Relaxed);
}

pub fn are_limits_lifted() -> bool {
    IS_LIFTED.load(Ordering::Relaxed)
}

/// A pipe or a device has a `size` of 0.
pub(crate) fn max_unpacked(size: Bytes) -> Bytes {
    ALWAYS_UNPACKED.max(Bytes(size.0.saturating_mul(MAX_PACKING)))
}

/// A list or an object whose end has not come yet.
struct Open {
    commas: usize,
    holds_probes: bool,
}

/// Which limit the JSON in `text` passes, if any.
pub(crate) fn excess(text: &str) -> Option<String> {
    if are_limits_lifted() {
        return None;
    }
    let (mut rest, mut key, mut open) = (text.as_bytes(), &b""[..], Vec::<Open>::new());
    let (mut objects, mut skipped) = (0, 0);
    while let Some((&byte, after)) = from_next_mark(rest).split_first() {
        rest = after;
        match (byte, open.last_mut()) {
            (b'"', _) => (key, rest) = split_text(rest),
            (b',', Some(list)) => list.commas += 1,
            (b'n', Some(list)) => skipped += usize::from(list.holds_probes),
            (b'[' | b'{', _) => {
                objects += usize::from(byte == b'{');
                open.push(Open { commas: 0, holds_probes: byte == b'[' && key == b"runs" });
            }
            (b']' | b'}', _) => _ = open.pop(),
            _ => continue,
        }
        if key.len() as u64 > MAX_TEXT.0 {
            return Some(format!("a text of more than {MAX_TEXT}"));
        }
        if objects.max(open.len()) > ALWAYS_OBJECTS + text.len() / BYTES_PER_OBJECT
            || skipped > MAX_SKIPPED_PROBES
            || open.last().is_some_and(|list| list.commas > MAX_IN_LIST)
        {
            return Some("more values than any run makes".to_owned());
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
    fn only_what_no_run_makes_is_refused() {
        let second = format!(r#"{{"vmstat":[{}0]}},"#, "null,0,".repeat(20));
        assert_eq!(excess(&format!(r#"{{"runs":[{{"samples":[{}{{}}]}}]}}"#, second.repeat(500_000))), None);
        for (part, count) in [("0,", MAX_IN_LIST + 1), ("null,", 40_000), ("{},", 400_000), ("[", 400_000)] {
            assert!(excess(&format!(r#"{{"runs":[{}0]}}"#, part.repeat(count))).is_some(), "{part}");
        }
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
