//! Numbers as people read them: three digits and a unit.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A factor, or anything else that is small and has no unit.
    Plain,
    /// A number without decimals.
    Whole,
    /// A number with k, M or G.
    Count,
    /// A number that is already in percent.
    Percent,
    /// A fraction, shown in percent.
    Share,
    Seconds,
    Nanoseconds,
    Bytes,
    BytesPerSecond,
    /// A rate in kB/s, MB/s or GB/s, as memory and networks are rated.
    DecimalBytesPerSecond,
    /// A percentile, given as the N of "the slowest 1 in N". On a log axis each further nine has the same room.
    Rarity,
}

type Prefixes = &'static [(f64, &'static str)];

const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;
const GIB: f64 = KIB * MIB;

impl Unit {
    fn prefixes(self) -> Prefixes {
        match self {
            Self::Plain | Self::Whole | Self::Rarity => &[(1.0, "")],
            Self::Count => &[(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")],
            Self::Percent => &[(1.0, "%")],
            Self::Share => &[(0.01, "%")],
            Self::Seconds => &[(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
            Self::Nanoseconds => &[(1.0, " ns"), (1e3, " µs"), (1e6, " ms"), (1e9, " s")],
            Self::DecimalBytesPerSecond => &[(1.0, " B/s"), (1e3, " kB/s"), (1e6, " MB/s"), (1e9, " GB/s")],
            Self::Bytes => &[(1.0, " B"), (KIB, " KiB"), (MIB, " MiB"), (GIB, " GiB"), (KIB * GIB, " TiB")],
            Self::BytesPerSecond => &[(1.0, " B/s"), (KIB, " KiB/s"), (MIB, " MiB/s"), (GIB, " GiB/s")],
        }
    }

    /// The size of the multiple that suits `value`, and its suffix.
    pub fn multiple(self, value: f64) -> (f64, &'static str) {
        let prefixes = self.prefixes();
        // A value that would round to 1000 takes the next prefix.
        *prefixes.iter().rfind(|(size, _)| value.abs() >= 0.9995 * size).unwrap_or(&prefixes[0])
    }

    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Self::Bytes | Self::BytesPerSecond)
    }

    pub fn show(self, value: f64) -> String {
        if !value.is_finite() {
            return "-".to_owned();
        }
        if self == Self::Rarity {
            return format!("p{}", Self::Plain.show_round(100.0 - 100.0 / value.max(1.0)));
        }
        let (size, suffix) = self.multiple(value);
        let number = value / size;
        let is_percent = suffix == "%";
        let decimals = match number.abs() {
            0.0 => return if is_percent { "0%" } else { "0" }.to_owned(),
            1e7.. => return format!("{number:.1e}{suffix}"),
            99.95.. => 0,
            _ if matches!(self, Self::Whole | Self::Count) && size == 1.0 => 0,
            9.995.. => 1,
            _ if is_percent => 1,
            _ => 2,
        };
        format!("{number:.decimals$}{suffix}")
    }

    /// Shows two digits where three would need a point, and no space.
    pub(crate) fn show_short(self, value: f64) -> String {
        let size = self.multiple(value).0;
        let steps = if (value / size).abs() < 10.0 { 10.0 } else { 1.0 };
        self.show_round((value / size * steps).round() / steps * size).replace(' ', "")
    }

    /// Shows a round value, such as an axis's tick, without trailing zeros.
    pub fn show_round(self, value: f64) -> String {
        let (size, suffix) = self.multiple(value);
        if self == Self::Rarity || value == 0.0 || !(0.0..1e7).contains(&(value / size).abs()) {
            return self.show(value);
        }
        let digits = format!("{:.4}", value / size);
        format!("{}{suffix}", digits.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_three_digits_and_their_unit() {
        let cases = [
            (Unit::Plain, 1.6251, "1.63"),
            (Unit::Count, 387_400.0, "387k"),
            (Unit::Share, 0.9834, "98.3%"),
            (Unit::Share, 0.0, "0%"),
            (Unit::Seconds, 0.9997e-3, "1.00 ms"),
            (Unit::Seconds, 75.1e-6, "75.1 µs"),
            (Unit::BytesPerSecond, 10.0 * MIB, "10.0 MiB/s"),
            (Unit::Nanoseconds, 27_091.0, "27.1 µs"),
            (Unit::DecimalBytesPerSecond, 119.4e9, "119 GB/s"),
            (Unit::Rarity, 2.0, "p50"),
            (Unit::Rarity, 2000.0, "p99.95"),
            (Unit::Plain, 1e300, "1.0e300"),
            (Unit::Bytes, f64::NAN, "-"),
        ];
        for (unit, value, text) in cases {
            assert_eq!(unit.show(value), text);
        }
        assert_eq!([0.3, 1.0].map(|share| Unit::Share.show_round(share)), ["30%", "100%"]);
    }
}
