//! Distributions of values, and pairs of them: for reads and writes, and with iocost off and on.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::percentile::{Percentile, Statistic};

/// A map that is stored under its keys' names. A name that this release does not know is passed over.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<K, V>(pub BTreeMap<K, V>);

pub type Dist = Table<Statistic, f64>;
/// The distribution over time of each latency percentile, in seconds.
pub type LatencyTable = Table<Percentile, Dist>;

impl Dist {
    pub fn get(&self, statistic: impl Into<Statistic>) -> Option<f64> {
        self.0.get(&statistic.into()).copied()
    }

    pub fn mean(&self) -> f64 {
        self.get(Statistic::Mean).unwrap_or(0.0)
    }

    pub fn stdev(&self) -> f64 {
        self.get(Statistic::Stdev).unwrap_or(0.0)
    }
}

impl LatencyTable {
    pub fn get(&self, each_second: Percentile, over_time: impl Into<Statistic>) -> Option<f64> {
        self.0.get(&each_second)?.get(over_time)
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: ToString, V: Serialize> Serialize for Table<K, V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(key, value)| (key.to_string(), value)).collect::<BTreeMap<_, _>>())
    }
}

impl<'de, K: FromStr + Ord, V: Deserialize<'de>> Deserialize<'de> for Table<K, V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de, K: FromStr + Ord, V: Deserialize<'de>> Visitor<'de> for Table<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, V>()? {
            self.0.extend(name.parse().ok().map(|key| (key, value)));
        }
        Ok(self)
    }
}

/// One figure with iocost off, and with the solution in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OffOn<T> {
    pub off: T,
    pub on: T,
}

impl<T> OffOn<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> OffOn<U> {
        OffOn { off: change(self.off), on: change(self.on) }
    }
}

/// A pair that the file stores as `[read, write]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadWrite<T>(pub T, pub T);

impl<T> ReadWrite<T> {
    pub fn from_fn(mut make: impl FnMut(Direction) -> T) -> Self {
        Self(make(Direction::Read), make(Direction::Write))
    }

    pub fn get(&self, direction: Direction) -> &T {
        match direction {
            Direction::Read => &self.0,
            Direction::Write => &self.1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Read,
    Write,
}

/// How many per-second samples were found, and how many were missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reports(pub u64, pub u64);

impl Reports {
    pub fn missing_share(self) -> f64 {
        self.1 as f64 / self.0.saturating_add(self.1).max(1) as f64
    }
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Read, Self::Write];
}
