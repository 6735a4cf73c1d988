//! A name such as `container:db`, as a user types it.

use isobench_model::parse::BadValue;
use serde::{Deserialize, Serialize};

/// Each kind, with the fewest and the most parts that follow it, and how those are written.
const KINDS: [(&str, usize, usize, &str); 7] = [
    ("container", 1, 2, "container:NAME, or container:USER/NAME for a user's own"),
    ("compose", 1, 2, "compose:PROJECT or compose:PROJECT/SERVICE"),
    ("vm", 1, 1, "vm:NAME or vm:ID"),
    ("pod", 2, 2, "pod:NAMESPACE/NAME"),
    ("namespace", 1, 1, "namespace:NAME"),
    ("user", 2, 2, "user:USER/UNIT; all of a user's work is user-UID.slice"),
    ("cgroup", 1, 32, "cgroup:PATH, with the path below /sys/fs/cgroup"),
];
const MAX_PART: usize = 255;
pub(crate) const NICE: &str = "nice";

/// A star in it stands for any characters but a slash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
pub struct Name(String);

impl Name {
    /// A text that begins with no kind is `None`.
    pub fn parse(text: &str) -> Option<Result<Self, BadValue>> {
        let (typed, rest) = text.trim().split_once(':')?;
        let (kind, fewest, most, form) =
            KINDS.into_iter().find(|(kind, ..)| kind.eq_ignore_ascii_case(typed))?;
        let rest = rest.trim();
        let value =
            rest.strip_prefix(isobench_telemetry::cgroup::MOUNT_POINT).unwrap_or(rest).trim_matches('/');
        let is_part = |part: &str| {
            !["", ".", ".."].contains(&part)
                && part.len() <= MAX_PART
                && part.trim() == part
                && !part.contains(char::is_control)
        };
        let is_valid = (fewest..=most).contains(&value.split('/').count())
            && value.split('/').all(is_part)
            && !(kind == "cgroup" && value.contains('*'));
        let has_type = [".service", ".scope", ".slice", "*"].iter().any(|end| value.ends_with(end));
        let end = if kind == "user" && !has_type { ".service" } else { "" };
        Some(is_valid.then(|| Self(format!("{kind}:{value}{end}"))).ok_or_else(|| BadValue::new(text, form)))
    }

    /// The commands that `isobench nice` runs.
    pub fn nice() -> Self {
        Self(NICE.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_pattern(&self) -> bool {
        self.0.contains('*')
    }

    pub fn is_in_kubernetes(&self) -> bool {
        self.0.starts_with("pod:") || self.0.starts_with("namespace:")
    }

    pub(crate) fn cgroup(&self) -> Option<&str> {
        self.0.strip_prefix("cgroup:")
    }

    /// Where two names fit one cgroup, the one of less breadth has it.
    pub fn breadth(&self) -> u8 {
        let (kind, value) = self.0.split_once(':').unwrap_or_default();
        match kind {
            _ if value.chars().all(|c| "*/".contains(c)) => 4,
            "namespace" => 3,
            "compose" if !value.contains('/') => 3,
            _ if self.is_pattern() => 2,
            "compose" => 1,
            _ => 0,
        }
    }

    pub fn fits(&self, label: &str) -> bool {
        let mut parts = label.split('/');
        self.0.split('/').all(|pattern| parts.next().is_some_and(|part| fits(pattern, part)))
            && parts.next().is_none()
    }
}

/// Whether a bare word is the last part of a label, as `db` is of `compose:shop/db`.
pub fn ends_in(label: &str, word: &str) -> bool {
    let last = label.split_once(':').and_then(|(_, value)| value.rsplit('/').next());
    last.is_some_and(|last| last == word || last.strip_suffix(".service") == Some(word))
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn name(text: &str) -> Name {
        Name::parse(text).unwrap().unwrap()
    }

    #[test]
    fn a_name_reads_the_same_however_it_is_typed() {
        for (typed, clean) in [
            (" Container: /db\r\n", "container:db"),
            ("cgroup:/sys/fs/cgroup/lxc/200/", "cgroup:lxc/200"),
            ("user:ann/build", "user:ann/build.service"),
        ] {
            assert_eq!(name(typed).as_str(), clean);
        }
        for typed in ["container:", "pod:db", "user:ann", "cgroup:/", "cgroup:a/../b", "cgroup:a*", "vm:a\nb"]
        {
            assert!(Name::parse(typed).unwrap().is_err(), "{typed}");
        }
        assert!(Name::parse("dbus-:1.2.service").is_none());
    }

    #[test]
    fn a_star_stays_within_its_part() {
        let labels = ["container:job-1", "container:job", "container:ann/job-1", "compose:job-1"];
        assert_eq!(labels.map(|label| name("container:job-*").fits(label)), [true, false, false, false]);
        assert_eq!(labels.map(|label| name("container:*").fits(label)), [true, true, false, false]);
        assert_eq!(labels.map(|label| name("container:*/*o*1").fits(label)), [false, false, true, false]);
        assert!(!name("vm:ab*ba").fits("vm:aba"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_taken_reads_back_and_fits_itself(typed in r"(container|cgroup|user|pod):[a./*\n ]{0,8}") {
            if let Some(Ok(taken)) = Name::parse(&typed) {
                prop_assert!(taken.fits(taken.as_str()) && !taken.as_str().contains("/../"));
                prop_assert_eq!(name(taken.as_str()), taken);
            }
        }
    }
}
