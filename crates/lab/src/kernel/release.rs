//! Compares kernel releases such as `6.12.9+deb12-cloud-amd64`.

use std::fmt;

/// A major and a minor version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Series(u64, u64);

impl Series {
    /// The series that the lab is tuned on.
    pub const PREFERRED: Self = Self(6, 12);

    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }

    pub fn includes(self, release: &str) -> bool {
        numbers(release).starts_with(&[self.0, self.1])
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// A greater rank is better: the preferred series, then the newest.
pub fn rank(release: &str) -> (bool, Vec<u64>) {
    (Series::PREFERRED.includes(release), numbers(release))
}

fn numbers(release: &str) -> Vec<u64> {
    release.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_series_is_two_numbers_and_not_a_prefix() {
        assert!(!Series::parse("6.1").unwrap().includes("6.12.9-cloud-amd64"));
        for bad in ["6", "6.", "6.1.0", "./6.1", "a.deb"] {
            assert_eq!(Series::parse(bad), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn releases_rank_by_number(a in (5..8u64, 9..14u64, 0..200u64), b in (5..8u64, 9..14u64, 0..200u64)) {
            let ranked = |(major, minor, patch)| rank(&format!("{major}.{minor}.{patch}+deb12-cloud-amd64"));
            let expected = |v: (u64, u64, u64)| (Series(v.0, v.1) == Series::PREFERRED, v);
            prop_assert_eq!(ranked(a).cmp(&ranked(b)), expected(a).cmp(&expected(b)));
        }
    }
}
