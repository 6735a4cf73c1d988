//! A `#[serde(with)]` adapter for an `Option` that stored files hold as 0 where it is `None`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<T: Copy + Default + Serialize, S: Serializer>(
    value: &Option<T>,
    to: S,
) -> Result<S::Ok, S::Error> {
    value.unwrap_or_default().serialize(to)
}

pub fn deserialize<'de, T: Default + PartialEq + Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(T::deserialize(from)?).filter(|value| *value != T::default()))
}
