//! The value of `--budget`. Unlike in a job's durations, `m` is minutes.

use isobench_model::parse::{self, BadValue};
use isobench_model::units::Seconds;

const LONGEST: Seconds = Seconds(7.0 * 86_400.0);

pub fn parse(text: &str) -> Result<Seconds, BadValue> {
    let in_job_units = text.to_ascii_uppercase().replace("MIN", "M").replace('S', "s").replace(' ', "");
    // A bare number might be meant as minutes or as seconds.
    let has_unit = in_job_units.ends_with(|last: char| last.is_ascii_alphabetic());
    let time = parse::duration(&in_job_units).ok().filter(|time| has_unit && *time <= LONGEST);
    time.ok_or_else(|| BadValue::new(text, "a time of up to a week, such as 45m, 2h or 1h30m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn m_is_minutes_and_a_unit_is_needed() {
        for text in ["90m", "90M", "90 min", "1h30m", "1.5H", "5400s"] {
            assert_eq!(parse(text), Ok(Seconds(5400.0)), "{text}");
        }
        assert!(["45", "", "-5m", "5n", "9d"].iter().all(|text| parse(text).is_err()));
    }
}
