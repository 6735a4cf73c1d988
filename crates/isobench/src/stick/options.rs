//! The file on the stick that holds further options for `tune`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use isobench_store as store;

use crate::cli::Cli;

pub const FILE: &str = "options.txt";
const HEADING: &str = "# Options for `isobench tune`, such as --quick, --budget 2h or --mem-profile 8.";

pub struct Options {
    pub words: Vec<String>,
    pub cli: Cli,
}

/// With line ends that every editor shows.
pub fn text(options: &[String]) -> String {
    [HEADING]
        .into_iter()
        .chain(options.iter().map(String::as_str))
        .map(|line| format!("{line}\r\n"))
        .collect()
}

impl Options {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let text = if path.exists() { store::read_text(&path)? } else { String::new() };
        let mut options = Self::parse(&text).with_context(|| format!("correct {FILE} on the stick"))?;
        options.cli.profile_changes = options.cli.profile_changes.map(|name| folder.join(name));
        Ok(options)
    }

    fn parse(text: &str) -> Result<Self> {
        let uncommented = text.split(['\r', '\n']).map(|line| line.split('#').next().unwrap_or_default());
        let words: Vec<String> = uncommented.flat_map(str::split_whitespace).map(str::to_owned).collect();
        let cli =
            Cli::try_parse_from(["isobench", "tune"].into_iter().chain(words.iter().map(String::as_str)))
                .map_err(|error| {
                    let text = error.to_string();
                    anyhow!("{}", text.lines().next().unwrap_or_default().trim_start_matches("error: "))
                })?;
        let chooses_places =
            cli.result.is_some() || cli.inherited.dir.is_some() || cli.inherited.dev.is_some();
        ensure!(!chooses_places, "-r, -d and -D are for the stick's menu to choose");
        ensure!(!cli.lab && !cli.dry_run, "the stick has no use for --lab or --dry-run");
        Ok(Self { words, cli })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Options::read(folder.path()).unwrap().words.is_empty());
        let ours = text(&["--quick".to_owned(), "--budget 2h".to_owned()]);
        let utf16: Vec<u8> = format!("\u{feff}{ours}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let typed = "\u{feff}\n\t--quick # for now\r--budget\u{a0}2h ";
        for saved in [ours.as_bytes(), &utf16, typed.as_bytes()] {
            fs::write(folder.path().join(FILE), saved).unwrap();
            assert_eq!(Options::read(folder.path()).unwrap().words, ["--quick", "--budget", "2h"]);
        }
    }

    #[test]
    fn an_option_that_would_lead_elsewhere_is_refused() {
        for text in ["-d /", "--dev=sda", "-r x.json", "--lab", "--dry-run", "--help", "--budget 5", "quick"]
        {
            assert!(Options::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Config::default() })]

        #[test]
        fn comments_never_become_options(comment in "[^\r\n]{0,40}", end in "\n|\r|\r\n") {
            prop_assert_eq!(Options::parse(&format!("#{comment}{end}--quick#{comment}")).unwrap().words, ["--quick"]);
        }
    }
}
