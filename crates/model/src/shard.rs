//! One machine's part of a sweep that several machines with the same drive share.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::parse::BadValue;

/// Part `number` of `count`, from 1. It is written `I/N`, in files too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    number: u32,
    count: u32,
}

impl Shard {
    /// With more, neighbouring shards' vrates would be too close to tell apart.
    pub const MOST: u32 = 16;

    pub fn new(number: u32, count: u32) -> Option<Self> {
        ((1..=count).contains(&number) && count <= Self::MOST).then_some(Self { number, count })
    }

    pub fn number(self) -> u32 {
        self.number
    }

    pub fn count(self) -> u32 {
        self.count
    }
}

impl FromStr for Shard {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let read = |(number, count): (&str, &str)| Self::new(number.parse().ok()?, count.parse().ok()?);
        text.split_once('/').and_then(read).ok_or_else(|| {
            BadValue::new(text, format!("I/N such as 1/2, with I from 1 to N and N up to {}", Self::MOST))
        })
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn only_a_part_of_a_whole_is_read(number in 0..20u32, count in 0..20u32) {
            let text = format!("{number}/{count}");
            let expected = (1 <= number && number <= count && count <= 16).then(|| text.clone());
            prop_assert_eq!(text.parse::<Shard>().ok().map(String::from), expected);
        }

        #[test]
        fn any_text_is_read_or_refused(text in "[-+/ 0-9]{0,24}|(?s).{0,8}") {
            if let Ok(shard) = text.parse::<Shard>() {
                prop_assert_eq!(Shard::new(shard.number(), shard.count()), Some(shard));
            }
        }
    }
}
