//! The manual as a reader uses it: its commands run, and its links lead somewhere.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use common::Scratch;
use isobench_jobs::Approach;
use isobench_sim::Drive;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths =
        docs.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([root().join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Its exit code and all that it printed, through a shell as a reader's.
fn paste(scratch: &Scratch, line: &str) -> (Option<i32>, String) {
    let programs = Path::new(env!("CARGO_BIN_EXE_isobench")).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(scratch.path("")).env("XDG_CACHE_HOME", scratch.path("cache"));
    let output =
        shell.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap())).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_guides_commands_that_need_no_guest_run() {
    let scratch = Scratch::new();
    scratch.simulate("isobench-tune.json.gz", &Drive::made_up(50.0), Approach::Search, 1);
    let guide = fs::read_to_string(root().join("docs/guide.md")).unwrap();
    let mut printed = String::new();
    for line in
        guide.lines().filter_map(|line| line.strip_prefix("    $ ")).filter(|line| !line.starts_with("sudo "))
    {
        // The result is simulated, as the guide says of an emulated one.
        let flag = if line.contains(" protect ") { " --allow-emulated" } else { "" };
        let (code, output) = paste(&scratch, &format!("{line}{flag}"));
        // Whether this machine can be measured is for `doctor` to say.
        assert_eq!(
            code,
            Some(i32::from(line.contains("doctor") && output.contains("blocker"))),
            "{line}\n{output}"
        );
        printed += &output;
    }
    assert!(printed.contains("Throughput given up") && printed.contains("cgroup"), "{printed}");
    for made in ["isobench-tune.html", "files/etc/systemd/system/db.service.d/90-isobench.conf"] {
        assert!(scratch.path(made).exists(), "{made}");
    }
}

#[test]
fn every_command_in_the_manual_parses() {
    let (scratch, mut count) = (Scratch::new(), 0);
    for (path, text) in pages() {
        let lines = text.lines().filter_map(|line| line.strip_prefix("    "));
        let commands = lines.map(|line| line.trim_start_matches("$ ").trim_start_matches("sudo "));
        for command in commands.filter(|line| line.starts_with("isobench ") && !line.contains(" will ")) {
            // With --help at its end, it reads all its words and does nothing.
            let words = command.split(['#', '>', '|']).next().unwrap();
            let (code, output) = paste(&scratch, &format!("{words} --help"));
            assert_eq!(code, Some(0), "{}: {command}\n{output}", path.display());
            count += 1;
        }
    }
    assert!(count > 30, "{count}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|own| own.is_alphanumeric() || " -".contains(*own));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(target.exists() && (wanted.is_empty() || has_heading()), "{}: {link}", path.display());
        }
    }
}
