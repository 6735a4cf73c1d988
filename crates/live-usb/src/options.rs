//! The file on the stick that holds further options for `tune`.

use std::path::Path;

use anyhow::{Context, Result};
use isobench_host::ProfileChoice;
use isobench_store as store;

pub const FILE: &str = "options.txt";
const HEADING: &str = "# Options for `isobench tune`, such as --quick, --budget 2h or --mem-profile 8.";

pub struct Options {
    pub words: Vec<String>,
    pub profile: ProfileChoice,
}

/// Checks the words as `tune` would, and says which profile they ask for.
pub type Parse = fn(&[String]) -> Result<ProfileChoice>;

/// The file's text, with line ends that every editor shows.
pub fn text(options: &[String]) -> String {
    [HEADING]
        .into_iter()
        .chain(options.iter().map(String::as_str))
        .map(|line| format!("{line}\r\n"))
        .collect()
}

impl Options {
    pub fn read(folder: &Path, parse: Parse) -> Result<Self> {
        let path = folder.join(FILE);
        let text = if path.exists() { store::read_text(&path)? } else { String::new() };
        let words = words(&text);
        let profile = parse(&words).with_context(|| format!("correct {FILE} on the stick"))?;
        Ok(Self {
            words,
            profile: ProfileChoice { changes: profile.changes.map(|name| folder.join(name)), ..profile },
        })
    }
}

fn words(text: &str) -> Vec<String> {
    let uncommented = text.split(['\r', '\n']).map(|line| line.split('#').next().unwrap_or_default());
    uncommented.flat_map(str::split_whitespace).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use isobench_host::ProfileChoice;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use crate::options::{FILE, text, words};
    use crate::*;

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Options::read(folder.path(), |_| Ok(ProfileChoice::default())).unwrap().words.is_empty());
        let ours = text(&["--quick".to_owned(), "--budget 2h".to_owned()]);
        let utf16: Vec<u8> = format!("\u{feff}{ours}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let typed = "\u{feff}\n\t--quick # for now\r--budget\u{a0}2h ";
        for saved in [ours.as_bytes(), &utf16, typed.as_bytes()] {
            fs::write(folder.path().join(FILE), saved).unwrap();
            assert_eq!(
                Options::read(folder.path(), |_| Ok(ProfileChoice::default())).unwrap().words,
                ["--quick", "--budget", "2h"]
            );
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Config::default() })]

        #[test]
        fn comments_never_become_options(comment in "[^\r\n]{0,40}", end in "\n|\r|\r\n") {
            prop_assert_eq!(words(&format!("#{comment}{end}--quick#{comment}")), ["--quick"]);
        }
    }
}
