//! resctl-bench's public results in `ISOBENCH_DATA`, and its text for one in `ISOBENCH_REFERENCE`.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

mod common;

use std::fs;

use common::Scratch;
use common::public::{copy_runs, folder};
use isobench_model::spec::Kind;
use isobench_resctl::file::ResultFile;
use rayon::prelude::*;

#[test]
#[ignore = "needs the public results"]
fn every_public_file_goes_through_every_command() {
    let data = folder("ISOBENCH_DATA");
    let scratch = Scratch::new();
    let names = copy_runs(&scratch, &data, &["2.1", "2.2"]);
    assert!(names.len() >= 35);
    names.par_iter().for_each(|name| go_through_every_command(&scratch, name));
}

fn go_through_every_command(scratch: &Scratch, name: &str) {
    let (before, run) =
        (scratch.bytes(name), |args: &str| scratch.succeed(&format!("-r {name} {args}")).stdout);
    assert!(run("summary").contains("Solutions") && run("format -R").contains("Graphs"));
    assert!(run("format iocost-tune:hwdb --force").contains("\nblock:*:name:"));
    assert!(run("format iocost-tune:high-level").contains("naive=100.0%"));
    assert!(scratch.json(&format!("-r {name} format"))["jobs"].as_array().unwrap().len() >= 2);
    scratch.fail(&format!("-r {name} study iocost-tune"), 1, "solve iocost-tune");
    scratch.fail(&format!("-r {name} pack"), 1, "solve iocost-tune");
    assert!(scratch.bytes(name) == before);

    let others = || {
        let others = ResultFile::open(&scratch.path(name))
            .unwrap()
            .jobs
            .into_iter()
            .filter(|job| job.spec().kind != Kind::IocostTune);
        serde_json::to_string(&others.collect::<Vec<_>>()).unwrap()
    };
    let (before, solved) = (others(), run("solve iocost-tune"));
    assert!(solved.contains("Solver: robust") && solved == run("summary iocost-tune") && others() == before);
    fs::remove_file(scratch.path(name)).unwrap();
}

#[test]
#[ignore = "needs the public results"]
fn the_order_of_two_unlike_public_runs_does_not_matter() {
    let data = folder("ISOBENCH_DATA");
    let scratch = Scratch::new();
    let mut names = copy_runs(&scratch, &data, &["2.2/KXG50ZNV256G_TOSHIBA"]);
    assert!(
        scratch
            .succeed(&format!("-r a merge {}", names.join(" ")))
            .stdout
            .contains("Warning: the base model")
    );
    names.reverse();
    scratch.succeed(&format!("-r b merge {}", names.join(" ")));
    assert!(scratch.bytes("a") == scratch.bytes("b"));
}

#[test]
#[ignore = "needs the public results"]
fn a_public_run_filed_under_two_drives_counts_once_and_2_1_stays_apart() {
    let data = folder("ISOBENCH_DATA");
    let scratch = Scratch::new();
    let names = copy_runs(&scratch, &data, &["2.2/HFS512GD9TNG-62A0A", "2.2/SKhynix_Phoenix"]).join(" ");
    let shown = scratch.succeed(&format!("-r m merge --pool-firmware {names}")).stdout;
    assert_eq!(shown.matches("a duplicate of the run in 0.json").count(), 1, "{shown}");
    let hwdb = scratch.succeed("-r m format iocost-tune:hwdb-fwrev").stdout;
    assert!(hwdb.contains(":fwrev:80004E00:") && hwdb.contains(":fwrev:80005E00:"), "{hwdb}");

    let names = copy_runs(&scratch, &data, &["2.1/INTEL_SSDPEKKA256G7", "2.2/INTEL_SSDPEKKA256G7"]).join(" ");
    assert!(
        scratch.succeed(&format!("-r m merge --ignore-versions {names}")).stdout.contains("never pooled")
    );
}

/// The lines that scripts read: neither prose nor pictures.
fn figures(text: &str) -> Vec<&str> {
    let is_ours =
        |line: &str| ["Origin:", "Solver:", "Recommended:"].iter().any(|label| line.starts_with(label));
    let is_picture = |line: &str| {
        line.contains(['|', '+']) || line.split_whitespace().all(|word| word.parse::<u8>().is_ok())
    };
    let lines = text.lines().map(|line| if line.contains("err=") { line.trim() } else { line.trim_end() });
    // The reference prints its own version where we print that of the run.
    lines.filter(|line| !is_ours(line) && !is_picture(line) && !line.contains(" result] 2")).collect()
}

#[test]
#[ignore = "needs the public results"]
fn the_text_of_a_public_run_is_laid_out_as_resctl_benchs() {
    let (data, reference) = (folder("ISOBENCH_DATA"), folder("ISOBENCH_REFERENCE"));
    let scratch = Scratch::new();
    copy_runs(&scratch, &data, &["2.2/Samsung_SSD_980_PRO_1TB"]);
    let ours = |args: &str| scratch.succeed(&format!("-r 0.json {args}")).stdout;
    let theirs = |name: &str| fs::read_to_string(reference.join(name)).unwrap();
    let cases = [
        ("summary", "980pro-summary.txt"),
        ("format", "980pro-format.txt"),
        ("format -R iocost-qos", "980pro-rstat-head.txt"),
    ];
    for (args, name) in cases {
        let (ours, theirs) = (ours(args), theirs(name));
        let (ours, theirs) = (figures(&ours), figures(&theirs));
        assert!(theirs.len() > 150 && ours.len() >= theirs.len());
        for (ours, theirs) in ours.iter().zip(theirs) {
            assert_eq!(*ours, theirs, "in {name}");
        }
    }
    // Each of resctl-bench's entries has a period of under 8 ms.
    let lengthened = ["2015", "3632", "0"]
        .iter()
        .fold(theirs("980pro.hwdb"), |text, own| text.replace(&format!("wlat={own} "), "wlat=25000 "));
    assert_eq!(ours("format iocost-tune:hwdb").trim_end(), lengthened.trim_end());
    let mended =
        theirs("980pro-high-level.txt").replace("rbps=2 ", "rbps=2.4G ").replace("wbps=2 ", "wbps=2.2G ");
    assert_eq!(ours("format iocost-tune:high-level").trim_end(), mended.trim_end());

    scratch.copy_in(&reference.join("args.json"), "args.json");
    let by_file = scratch.succeed("-a args.json -r 0.json");
    assert!(by_file.stderr.is_empty() && by_file.stdout == ours("summary iocost-tune iocost-qos"));
}
