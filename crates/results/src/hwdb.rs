//! The lines of an hwdb entry, as systemd's `iocost` helper reads them.

use crate::iocost::IocostParams;

/// A pattern that matches `text` as udev has it, which is trimmed. What a line of hwdb cannot hold
/// matches any one character.
pub fn literal(text: &str) -> String {
    let escaped = |c: char| match c {
        '*' | '?' | '[' => format!("[{c}]"),
        '#' | '\\' => "?".to_owned(),
        _ if c.is_control() => "?".to_owned(),
        _ => c.to_string(),
    };
    text.trim().chars().map(escaped).collect()
}

/// From two patterns.
pub fn match_line(model: &str, firmware: &str) -> String {
    format!("block:*:name:{model}:fwrev:{firmware}:")
}

pub fn properties(solution: &str, params: &IocostParams) -> [String; 2] {
    let name: String = solution
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' })
        .collect();
    [format!("IOCOST_MODEL_{name}={}", params.model), format!("IOCOST_QOS_{name}={}", params.qos)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_a_device_or_a_user_stay_text() {
        assert_eq!(literal(" A*[1]?#\n B=1 "), "A[*][[]1][?]?? B=1");
        assert!(
            properties("rlat-99.9 x=\n", &IocostParams::default())[0]
                .starts_with("IOCOST_MODEL_RLAT_99_9_X__=r")
        );
    }
}
