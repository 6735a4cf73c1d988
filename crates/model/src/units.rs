//! Quantities with their own types, so that bytes are never taken for seconds.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// An amount of memory or storage, or that amount per second where the name says so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }

    /// Rounds to the nearest byte; negative amounts become zero.
    pub fn from_f64(bytes: f64) -> Self {
        Self(bytes.round() as u64)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self::from_f64(self.as_f64() * factor)
    }
}

impl Add for Bytes {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Subtraction stops at zero.
impl Sub for Bytes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// Sizes print plain below 9999, else in binary K to E with one decimal below 99.95: `1.2M`, `932G`.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 9999 {
            return f.pad(&self.0.to_string());
        }
        let mut value = self.as_f64() / 1024.0;
        let mut suffix = 'K';
        for larger in ['M', 'G', 'T', 'P', 'E'] {
            if value < 1024.0 {
                break;
            }
            value /= 1024.0;
            suffix = larger;
        }
        let decimals = usize::from(value < 99.95);
        f.pad(&format!("{value:.decimals$}{suffix}"))
    }
}

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seconds(pub f64);

impl Seconds {
    pub const fn millis(count: f64) -> Self {
        Self(count / 1e3)
    }

    /// Negative and unrepresentable lengths become zero.
    pub fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0).unwrap_or_default()
    }

    pub fn micros(self) -> Micros {
        Micros((self.0 * 1e6).round() as u64)
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64())
    }
}

/// Times print with n, u or m for fractions of a second, and one decimal below 99.95: `75.1u`, `250m`.
impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, suffix) = match (self.0 * 1e9).round() {
            nanos if nanos < 1.0 => return f.pad("0"),
            nanos if nanos < 999.5 => (nanos, 'n'),
            nanos if nanos < 999.5e3 => (nanos / 1e3, 'u'),
            nanos if nanos < 999.5e6 => (nanos / 1e6, 'm'),
            nanos => (nanos / 1e9, 's'),
        };
        let decimals = usize::from(value < 99.95);
        f.pad(&format!("{value:.decimals$}{suffix}"))
    }
}

/// Whole microseconds, as the kernel counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Micros(pub u64);

impl Micros {
    pub fn seconds(self) -> Seconds {
        Seconds(self.0 as f64 / 1e6)
    }
}

/// Whole seconds since 1970, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnixTime(pub u64);

impl UnixTime {
    pub fn plus(self, seconds: u64) -> Self {
        Self(self.0.saturating_add(seconds))
    }

    pub fn seconds_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// Renders in UTC by a `strftime` pattern.
    pub fn format(self, pattern: &str) -> String {
        let timestamp = i64::try_from(self.0).ok().and_then(|s| jiff::Timestamp::from_second(s).ok());
        timestamp.unwrap_or(jiff::Timestamp::MAX).strftime(pattern).to_string()
    }

    /// Drops any fraction of a second.
    pub fn from_rfc3339(text: &str) -> Option<Self> {
        u64::try_from(text.parse::<jiff::Timestamp>().ok()?.as_second()).ok().map(Self)
    }

    pub fn rfc3339(self) -> String {
        self.format("%Y-%m-%dT%H:%M:%SZ")
    }
}

/// The seconds from the first time up to, but not including, the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span(pub UnixTime, pub UnixTime);

impl Span {
    pub fn seconds(self) -> u64 {
        self.1.seconds_since(self.0)
    }

    /// The span's day, or its first and last days.
    pub fn days(self) -> String {
        let [first, last] = [self.0, self.1].map(|time| time.format("%Y-%m-%d"));
        if first == last { first } else { format!("{first} to {last}") }
    }

    pub fn contains(self, time: UnixTime) -> bool {
        self.0 <= time && time < self.1
    }
}

/// A fraction in percent, in five columns where it fits: `0`, `8.14`, `100.0`.
pub fn percent(fraction: f64) -> String {
    match 100.0 * fraction {
        0.0 => "0".to_owned(),
        value if value < 99.995 => format!("{:.2}", (value * 100.0).round() / 100.0),
        value if value < 999.95 => format!("{value:.1}"),
        value => format!("{value:.0}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_print_in_binary_units() {
        let cases = [
            (0, "0"),
            (9998, "9998"),
            (1_258_291, "1.2M"),
            (364_653, "356K"),
            (1_000_204_886_016, "932G"),
            (u64::MAX, "16.0E"),
        ];
        for (bytes, text) in cases {
            assert_eq!(Bytes(bytes).to_string(), text);
        }
    }

    #[test]
    fn times_print_in_at_most_five_columns() {
        let cases = [
            (0.0, "0"),
            (75.1e-6, "75.1u"),
            (935e-6, "935u"),
            (0.9997e-3, "1.0m"),
            (0.25, "250m"),
            (0.024749999999999998, "24.8m"),
            (2.55, "2.5s"),
        ];
        for (seconds, text) in cases {
            assert_eq!(Seconds(seconds).to_string(), text);
        }
    }

    #[test]
    fn dates_are_utc() {
        assert_eq!(UnixTime(1_710_475_280).rfc3339(), "2024-03-15T04:01:20Z");
    }
}
