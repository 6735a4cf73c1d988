//! Finds a drive by the words of its name, as people type them.

/// Runs of letters, and runs of digits: `970pro` and `970 PRO` have the same.
fn words(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.to_lowercase().chars().collect();
    let runs =
        letters.chunk_by(|a, b| (a.is_alphabetic(), a.is_numeric()) == (b.is_alphabetic(), b.is_numeric()));
    runs.filter(|run| run[0].is_alphanumeric()).map(|run| run.iter().collect()).collect()
}

/// A number has to be whole, and a word may be cut short: `WD` is in `WDC`, but `100` is not in `1000`.
pub fn has_words(name: &str, typed: &str) -> bool {
    let (name_words, typed) = (words(name), words(typed));
    let is_there = |word: &String| {
        name_words
            .iter()
            .any(|known| known == word || (known.starts_with(word) && word.starts_with(char::is_alphabetic)))
    };
    !typed.is_empty() && typed.iter().all(is_there)
}

/// People copy names from `lsblk`, from udev and from the database's folders.
pub fn folded(name: &str) -> String {
    name.to_lowercase().replace('_', " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drive_is_found_by_its_words_and_no_other() {
        let (samsung, wd) = ("Samsung SSD 970 PRO 512GB", "WDC CL SN730 SDBQNTY-512G-2020");
        for (name, typed) in
            [(samsung, "Samsung 970 PRO"), (samsung, "970pro"), (wd, "WD SN730"), (wd, "sn 730")]
        {
            assert!(has_words(name, typed), "{typed}");
        }
        for (name, typed) in [(samsung, "970 EVO"), (samsung, "97"), (wd, "WD SN720"), (wd, " - ")] {
            assert!(!has_words(name, typed), "{typed}");
        }
    }
}
