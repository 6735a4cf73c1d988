//! The lines of an hwdb entry, as systemd's `iocost` helper reads them.

use std::collections::BTreeMap;
use std::ffi::CString;

use crate::iocost::IocostParams;
use crate::sysinfo::{Drive, UdevNames};
use crate::tune::Solution;

/// Solution names, in order of preference: systemd applies the first if the one that it wants is not there.
pub const LISTED: [&str; 4] = ["isolation", "isolated-bandwidth", "bandwidth", "naive"];

/// A pattern that matches `text`, trimmed, and no other name that a drive can have.
pub fn literal(text: &str) -> String {
    escaped(text.trim())
}

fn escaped(text: &str) -> String {
    let escaped = |c: char| match c {
        '*' | '?' | '[' => format!("[{c}]"),
        '\\' => r"[\\]".to_owned(),
        // A `#` would start a comment, so its pattern excludes every other printable character instead.
        '#' => "[! -\"$-~]".to_owned(),
        // udev replaces whitespace and control characters in the same way.
        _ if c.is_ascii_whitespace() => " ".to_owned(),
        _ if c.is_control() => "_".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

/// Both arguments are patterns, and are not escaped here.
pub fn match_line(model: &str, firmware: &str) -> String {
    format!("block:*:name:{model}:fwrev:{firmware}:")
}

/// The model's pattern and the firmware's, of a line that has the usual form.
pub fn patterns_of(line: &str) -> Option<(&str, &str)> {
    let (_, names) = line.strip_prefix("block:")?.split_once("name:")?;
    let names = names.strip_suffix(":*").or(names.strip_suffix(':')).unwrap_or(names);
    Some(names.split_once(":fwrev:").unwrap_or((names, "*")))
}

/// Matches with `fnmatch`, as hwdb itself does.
pub fn matches(pattern: &str, name: &str) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else { return false };
    // SAFETY: both are C strings that outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
}

/// What systemd looks a drive up by.
pub fn key(UdevNames { model, firmware }: &UdevNames) -> String {
    format!("block::name:{model}:fwrev:{firmware}:")
}

pub fn selects(lines: &[String], drive: &Drive) -> bool {
    drive.spellings().iter().any(|names| lines.iter().any(|line| matches(line, &key(names))))
}

/// Returns one match line for each spelling of the drive's names.
pub fn match_lines(drive: &Drive, by_firmware: bool) -> Vec<String> {
    let firmware = |name: &str| if by_firmware { escaped(name) } else { "*".to_owned() };
    let mut lines: Vec<String> = (drive.spellings().iter())
        .map(|names| match_line(&escaped(&names.model), &firmware(&names.firmware)))
        .collect();
    lines.dedup();
    lines
}

/// A solution's name, as the names of its properties end.
pub fn suffix(solution: &str) -> String {
    solution.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}

pub fn properties(solution: &str, params: &IocostParams) -> [String; 2] {
    let name = suffix(solution);
    [format!("IOCOST_MODEL_{name}={}", params.model), format!("IOCOST_QOS_{name}={}", params.qos)]
}

/// The `NAME=VALUE` lines of an entry. There are none unless some solution is one that hwdb takes.
pub fn properties_of_all(solutions: &BTreeMap<String, Solution>) -> Vec<String> {
    let listed: Vec<&str> = LISTED.into_iter().filter(|name| solutions.contains_key(*name)).collect();
    let by_latency = solutions.keys().map(String::as_str).filter(|name| name.starts_with("rlat"));
    let mut lines: Vec<String> = (listed.iter().copied().chain(by_latency))
        .flat_map(|name| properties(name, &solutions[name].deployed()))
        .collect();
    if !lines.is_empty() {
        lines.insert(0, format!("IOCOST_SOLUTIONS={}", listed.join(" ")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_from_a_device_or_a_user_stay_text() {
        assert_eq!(literal(" A*[1]?\n\0B=1 "), "A[*][[]1][?] _B=1");
        assert!(
            properties("rlat-99.9 x=\n", &IocostParams::default())[0]
                .starts_with("IOCOST_MODEL_RLAT_99_9_X__=r")
        );
    }

    #[test]
    fn a_padded_firmware_is_matched_with_its_space_and_without() {
        let drive = Drive { sysfs_model: "A".into(), sysfs_firmware: " F1".into(), ..Drive::default() };
        assert_eq!(match_lines(&drive, true), ["block:*:name:A:fwrev:F1:", "block:*:name:A:fwrev: F1:"]);
        assert_eq!(match_lines(&drive, false), ["block:*:name:A:fwrev:*:"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_pattern_matches_its_name_and_none_that_is_one_step_away(
            name in r"[\]\[*?#\\!^:a -]{1,8}", index: prop::sample::Index, stand_in in "[ -~]{0,2}",
        ) {
            let (pattern, mut other) = (escaped(&name), name.clone());
            let index = index.index(name.len());
            other.replace_range(index..=index, &stand_in);
            prop_assert!(matches(&pattern, &name));
            prop_assert_eq!(matches(&pattern, &other), other == name);
        }

        #[test]
        fn a_pattern_neither_ends_its_line_nor_starts_a_comment(name in "(?s).{0,20}") {
            prop_assert!(!escaped(&name).contains(|c: char| c.is_control() || c == '#'));
        }
    }
}
