//! Keeps what another program wrote into a value that we work out anew.

use serde_json::Value;

/// Keys of a 2.1 series, which are read but written under their 2.2 names.
const MIGRATED: [&str; 3] = ["points", "left", "right"];

/// Copies into `new` the keys that `old` has and `understood`, which is `old` as our types see it,
/// lacks. Those of an object that is no longer there go with it.
pub(crate) fn carry_over(old: &Value, understood: &Value, new: &mut Value) {
    match (old, understood, new) {
        (Value::Object(old), Value::Object(understood), Value::Object(new)) => {
            let is_series = understood.contains_key("lines") || understood.contains_key("range");
            for (key, value) in old {
                match (understood.get(key), new.get_mut(key)) {
                    (Some(understood), Some(new)) => carry_over(value, understood, new),
                    (None, None) if !(is_series && MIGRATED.contains(&key.as_str())) => {
                        new.insert(key.clone(), value.clone());
                    }
                    _ => {}
                }
            }
        }
        (Value::Array(old), Value::Array(understood), Value::Array(new)) => {
            let is_parallel = old.len() == new.len();
            for (index, (old, understood)) in old.iter().zip(understood).enumerate() {
                if old == understood {
                    continue;
                }
                let moved_to = new.iter().position(|item| item == understood);
                if let Some(new_index) = moved_to.or(is_parallel.then_some(index)) {
                    carry_over(old, understood, &mut new[new_index]);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_keys_follow_their_objects() {
        let old = json!({"by": "me", "gone": {"x": 1, "tag": 1}, "list": [{"x": 1, "tag": 2}, {"x": 2}]});
        let understood = json!({"gone": {"x": 1}, "list": [{"x": 1}, {"x": 2}]});
        let mut new = json!({"list": [{"x": 0}, {"x": 1}, {"x": 2}]});
        carry_over(&old, &understood, &mut new);
        assert_eq!(new, json!({"by": "me", "list": [{"x": 0}, {"x": 1, "tag": 2}, {"x": 2}]}));
    }
}
