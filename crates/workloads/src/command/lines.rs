//! Finds a request's latency in a line of output.

use isobench_model::units::{Micros, Seconds};
use regex_lite::Regex;

/// The first number that has a unit of time.
pub const ANY_TIME: &str =
    r"(?:^|[^\w.,])(?:(?<ns>\d[\d.]*) ?ns|(?<us>\d[\d.]*) ?[uµμ]s|(?<ms>\d[\d.]*) ?ms|(?<s>\d[\d.]*) ?s)\b";
const UNITS: [(&str, f64); 4] = [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0)];

/// A regular expression with a group that is named for its unit.
pub struct LinePattern(Regex);

impl LinePattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let regex = Regex::new(pattern)
            .map_err(|cause| format!("{pattern:?} is not a regular expression: {cause}"))?;
        let has_unit =
            regex.capture_names().flatten().any(|name| UNITS.iter().any(|(unit, _)| name == *unit));
        has_unit.then_some(Self(regex)).ok_or_else(|| {
            format!("{pattern:?} does not mark the latency; put it in a group named s, ms, us or ns, as in 'took (?<ms>[0-9.]+)'")
        })
    }

    pub fn latency(&self, line: &str) -> Option<Micros> {
        let found = self.0.captures(line.trim_end())?;
        let (number, size) = UNITS.into_iter().find_map(|(unit, size)| Some((found.name(unit)?, size)))?;
        let number: f64 = number.as_str().trim().parse().ok()?;
        (number.is_finite() && number >= 0.0).then(|| Seconds(number * size).micros())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_pattern_names_its_unit() {
        let pgbench = LinePattern::new(r"^\d+ \d+ (?<us>\d+) ").unwrap();
        assert_eq!(pgbench.latency("0 17 2503 0 1700000000 5\r\n"), Some(Micros(2503)));
        assert_eq!(pgbench.latency("starting vacuum"), None);
        assert!(LinePattern::new(r"(\d+)").is_err() && LinePattern::new("(?<ms>").is_err());
    }

    #[test]
    fn a_number_that_may_be_misread_is_no_latency() {
        for line in ["took 1,5 ms", "3 samples", "k8s", "1.2.3ms", "200 OK"] {
            assert_eq!(LinePattern::new(ANY_TIME).unwrap().latency(line), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn any_time_reads_the_same_in_each_unit(micros in 1..10_000_000u64, before in "(GET /a 200 |time=|)", gap in " ?") {
            for (unit, size) in [("ns", 1e-3), ("µs", 1.0), ("us", 1.0), ("ms", 1e3), ("s", 1e6)] {
                let line = format!("{before}{}{gap}{unit} ok\n", micros as f64 / size);
                prop_assert_eq!(LinePattern::new(ANY_TIME).unwrap().latency(&line), Some(Micros(micros)), "{}", line);
            }
        }
    }
}
