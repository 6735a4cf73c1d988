//! The value syntax shared by job properties and flags. Errors say what was expected.

use crate::units::{Bytes, Seconds};

/// A mistake on the command line, which exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// A value that does not follow its syntax.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadValue {
    pub text: String,
    pub expected: String,
}

impl BadValue {
    pub fn new(text: &str, expected: impl Into<String>) -> Self {
        Self { text: text.to_owned(), expected: expected.into() }
    }
}

/// A bare key (the empty value), `true` or `false`.
pub fn boolean(text: &str) -> Result<bool, BadValue> {
    match text.to_ascii_lowercase().as_str() {
        "" | "true" => Ok(true),
        "false" => Ok(false),
        _ => Err(BadValue::new(text, "true or false")),
    }
}

/// The one of `known` that prints as `text`, in any case, and with or without its dots and hyphens.
pub fn one_of<T: Copy + ToString>(text: &str, known: &[T]) -> Result<T, BadValue> {
    let bare = |name: &str| name.trim().to_lowercase().replace(['.', '-', '_'], "");
    let names: Vec<String> = known.iter().map(T::to_string).collect();
    let index = names.iter().position(|name| bare(name) == bare(text));
    index.map(|index| known[index]).ok_or_else(|| BadValue::new(text, format!("one of {}", names.join(", "))))
}

/// Any finite number.
pub fn number(text: &str) -> Result<f64, BadValue> {
    text.parse().ok().filter(|n: &f64| n.is_finite()).ok_or_else(|| BadValue::new(text, "a number"))
}

/// A parser of the numbers from `low` to `high`, both included.
pub fn number_within(low: f64, high: f64) -> impl Fn(&str) -> Result<f64, BadValue> {
    move |text| {
        let value = number(text).ok().filter(|n| (low..=high).contains(n));
        value.ok_or_else(|| BadValue::new(text, format!("a number from {low} to {high}")))
    }
}

/// A parser of the whole numbers from `low` to `high`, both included. `1.5k` is 1500, and `1M` a million.
pub fn count_within(low: u32, high: u32) -> impl Fn(&str) -> Result<u32, BadValue> {
    move |text| {
        let digits = text.trim().replace('_', "");
        // `m` may be meant as milli.
        let with_exponent = (digits.strip_suffix(['k', 'K']).map(|count| format!("{}e3", count.trim_end())))
            .or_else(|| digits.strip_suffix('M').map(|count| format!("{}e6", count.trim_end())));
        let value = number(&with_exponent.unwrap_or(digits)).ok();
        let value = value.filter(|n| n.fract() == 0.0 && (f64::from(low)..=f64::from(high)).contains(n));
        let value = value.map(|n| n as u32);
        value.ok_or_else(|| BadValue::new(text, format!("a whole number from {low} to {high}")))
    }
}

/// Extends [`count_within`] to `16,000`. `16.000` is refused: it is sixteen to some and sixteen thousand to others.
pub fn grouped_count_within(low: u32, high: u32, text: &str) -> Result<u32, BadValue> {
    let is_grouped_by = |mark: char| {
        let mut groups = text.trim().split(mark).skip(1).peekable();
        groups.peek().is_some()
            && groups.all(|group| group.len() == 3 && group.bytes().all(|c| c.is_ascii_digit()))
    };
    if is_grouped_by('.') {
        return Err(BadValue::new(text, "a whole number without a point, such as 16000"));
    }
    let marks = [',', ' ', '\''].into_iter().filter(|mark| is_grouped_by(*mark)).collect::<Vec<_>>();
    count_within(low, high)(&text.replace(&marks[..], ""))
}

/// Bytes a second, as providers write them: `MB/s` and `MBps` are decimal, `Mb/s`, `Mbps` and `Mbit/s` are bits, and all
/// else is a [`size`].
pub fn byte_rate(text: &str) -> Result<Bytes, BadValue> {
    let typed = text.trim();
    let amount = ["/s", "/S", "ps"].into_iter().find_map(|end| typed.strip_suffix(end)).unwrap_or(typed);
    let (count, unit) = amount.split_at(amount.find(char::is_alphabetic).unwrap_or(amount.len()));
    let power =
        ["K", "M", "G", "T"].into_iter().position(|prefix| unit.to_ascii_uppercase().starts_with(prefix));
    let per_unit = match power.map(|power| (1000f64.powi(power as i32 + 1), &unit[1..])) {
        Some((_, "b")) if unit.starts_with(['m', 'g', 't']) => {
            return Err(BadValue::new(text, "a rate that says bits or bytes: MB/s, MiB/s or Mbit/s"));
        }
        Some((decimal, "B")) => decimal,
        Some((decimal, "b" | "bit" | "bits")) => decimal / 8.0,
        _ => {
            return size(amount).map_err(|_| BadValue::new(text, "a rate such as 125M, 250MB/s or 4750Mbps"));
        }
    };
    number(count.trim()).map(|count| Bytes::from_f64(count * per_unit))
}

/// `0.9` or `90%`; not negative, with no upper limit.
pub fn fraction(text: &str) -> Result<f64, BadValue> {
    let value = match text.strip_suffix('%') {
        Some(percent) => number(percent.trim_end()).map(|n| n / 100.0),
        None => number(text),
    };
    value.ok().filter(|n| *n >= 0.0).ok_or_else(|| BadValue::new(text, "a fraction such as 0.9 or 90%"))
}

/// A size in binary B, K, M, G, T, P or E in either case, also as `MB`, `MiB` or `MB/s`. Parts add up: `2G_16.5M`.
pub fn size(text: &str) -> Result<Bytes, BadValue> {
    let unit = |c: char| "BKMGTPE".find(c.to_ascii_uppercase()).map(|power| 1024f64.powi(power as i32));
    let upper = text.trim().to_ascii_uppercase();
    let mut short = upper.strip_suffix("/S").unwrap_or(&upper).to_owned();
    for prefix in ["K", "M", "G", "T", "P", "E", "B"] {
        for spelling in
            [format!("{prefix}IB"), format!("{prefix}I"), format!("{prefix}B"), format!(" {prefix}")]
        {
            short = short.replace(&spelling, prefix);
        }
    }
    sum_of_parts(&short, unit)
        .filter(|bytes| *bytes < u64::MAX as f64)
        .map(Bytes::from_f64)
        .ok_or_else(|| BadValue::new(text, "a size such as 4096, 10M or 1.5G"))
}

/// A duration in n, u, m (milli), s, M (minutes), H, D or Y. Parts add up, and a bare number is seconds.
pub fn duration(text: &str) -> Result<Seconds, BadValue> {
    let unit = |c: char| match c {
        'n' => Some(1e-9),
        'u' => Some(1e-6),
        'm' => Some(1e-3),
        's' => Some(1.0),
        'M' => Some(60.0),
        'H' => Some(3600.0),
        'D' => Some(86_400.0),
        'Y' => Some(365.0 * 86_400.0),
        _ => None,
    };
    sum_of_parts(text, unit)
        .map(Seconds)
        .ok_or_else(|| BadValue::new(text, "a duration such as 90, 250m or 1H30M"))
}

fn sum_of_parts(text: &str, unit: impl Fn(char) -> Option<f64>) -> Option<f64> {
    let mut total = None;
    let mut digits = String::new();
    for c in text.trim().chars().filter(|c| *c != '_') {
        if c.is_ascii_digit() || c == '.' {
            digits.push(c);
        } else {
            *total.get_or_insert(0.0) += digits.parse::<f64>().ok()? * unit(c)?;
            digits.clear();
        }
    }
    if !digits.is_empty() {
        *total.get_or_insert(0.0) += digits.parse::<f64>().ok()?;
    }
    total.filter(|sum: &f64| sum.is_finite())
}

/// Advice for a mistyped name: the nearest of `known`, or else all of them.
pub fn suggest(typed: &str, known: &[&str]) -> String {
    let distance = |name: &&&str| strsim::damerau_levenshtein(&typed.to_lowercase(), &name.to_lowercase());
    match known.iter().min_by_key(distance) {
        Some(nearest) if distance(&nearest) <= 2 => format!("did you mean {nearest:?}?"),
        Some(_) => format!("use one of {}", known.join(", ")),
        None => "none is taken here".to_owned(),
    }
}

/// The likeliest of `known` to have been meant, if any is at all like `typed`.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), name), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// A time as people write it, such as `1h30m`. A bare number might be meant as minutes or as seconds.
pub fn time(text: &str) -> Result<Seconds, BadValue> {
    let span = text.to_ascii_lowercase().replace([' ', '_'], "").parse::<jiff::Span>();
    let time =
        span.and_then(|span| span.total((jiff::Unit::Second, jiff::SpanRelativeTo::days_are_24_hours())));
    time.ok()
        .filter(|time| (0.0..=7.0 * 86_400.0).contains(time))
        .map(Seconds)
        .ok_or_else(|| BadValue::new(text, "a time of up to a week, such as 45m, 2h or 1h30m"))
}

/// A latency with its unit. `20m` is refused, since it may be meant as 20 ms.
pub fn latency(text: &str) -> Result<Seconds, BadValue> {
    let time = time(&text.replace(['µ', 'μ'], "u")).ok().filter(|time| (1e-6..60.0).contains(&time.0));
    time.ok_or_else(|| {
        BadValue::new(text, "a latency of under a minute with its unit, such as 20ms, 500us or 1.5s")
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn caps_read_as_providers_write_them() {
        for (texts, bytes) in [
            ("125M,125m,125MiB/s,125 MiBps,131072000", 125 << 20),
            ("250MB,250 MB/s,250MBps,0.25GB/s,2000Mb/s,2000Mbps,2Gbit/s", 250_000_000),
        ] {
            texts.split(',').for_each(|text| assert_eq!(byte_rate(text), Ok(Bytes(bytes)), "{text}"));
        }
        assert!(["250mb/s", "MB/s", "1,5GB/s", "fast", "5é"].iter().all(|text| byte_rate(text).is_err()));
        let count = |text| grouped_count_within(10, 100_000, text).ok();
        assert_eq!(["16,000", "16 000", "16k", "16000"].map(count), [Some(16_000); 4]);
        assert_eq!(["16.000", "16,00"].map(count), [None; 2]);
    }

    #[test]
    fn sizes_add_their_parts() {
        assert_eq!(size("2G_16.5M"), Ok(Bytes::gib(2) + Bytes::kib(16 * 1024 + 512)));
        for text in ["10m", "10MB", "10MiB", "10 MiB/s", "10Mi", " 10 mb "] {
            assert_eq!(size(text), Ok(Bytes::mib(10)), "{text}");
        }
        for bad in ["", "-1", "G", "1.2.3K", "16E", "1 0M", "1Gbit"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_latency_needs_a_unit_that_is_not_in_doubt() {
        for text in ["0.5ms", "500us", " 500 µs", "0.0005s", "0,5 MS"] {
            assert_eq!(latency(text).map(Seconds::micros), Ok(crate::units::Micros(500)), "{text}");
        }
        for bad in ["20", "20m", "0ms", "-1ms", ""] {
            assert!(latency(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn counts_take_thousands() {
        let count = count_within(0, u32::MAX);
        assert_eq!(
            ["1k", "1.1K", "2M", "3_000"].map(|text| count(text).unwrap()),
            [1000, 1100, 2_000_000, 3000]
        );
        assert!(["5m", "1.5", "k", "-1", "1.0005k", "5000M"].iter().all(|text| count(text).is_err()));
    }

    #[test]
    fn durations_tell_minutes_from_milliseconds() {
        assert_eq!(duration("1H30M"), Ok(Seconds(5400.0)));
        assert_eq!(duration("250m"), Ok(Seconds(0.25)));
    }

    #[test]
    fn fractions_take_percent() {
        assert_eq!(fraction("90%"), Ok(0.9));
        assert_eq!(fraction("1.25"), Ok(1.25));
        for bad in ["-0.1", "nan", "inf", "%"] {
            assert!(fraction(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_printed_size_reads_back_within_its_rounding(bytes in 0u64..1 << 60) {
            let read = size(&Bytes(bytes).to_string()).unwrap();
            prop_assert!((read.as_f64() - bytes as f64).abs() <= 0.051 * bytes as f64);
        }

        #[test]
        fn whatever_parses_is_finite_and_not_negative(text in "[0-9.eEKMGmHs_%é-]{0,12}") {
            for value in [duration(&text).map(|s| s.0), fraction(&text)].into_iter().flatten() {
                prop_assert!(value.is_finite() && value >= 0.0);
            }
        }
    }

    #[test]
    fn m_is_minutes_and_a_unit_is_needed() {
        for text in ["90m", "90M", "90 min", "1h30m", "1 hour 30 minutes", "1.5 hours", "1.5H", "5400s"] {
            assert_eq!(time(text), Ok(Seconds(5400.0)), "{text}");
        }
        assert!(["45", "", "-5m", "5n", "9d"].iter().all(|text| time(text).is_err()));
    }
}
