//! `summary`, `format`, `report` and `compare` of a saved run.

use std::process::Command;

use isobench_micro::render::show;
use isobench_micro::result::{Bench, EntryState, Figure, MicroResult};

use crate::common::{self, FORMAT_1, Scratch};

fn load(scratch: &Scratch) -> MicroResult {
    isobench_micro::file::load(&scratch.path("m.json")).unwrap()
}

fn save_changed(scratch: &Scratch, name: &str, change: impl FnOnce(&mut MicroResult)) {
    let mut result = load(scratch);
    change(&mut result);
    isobench_micro::file::save(&scratch.path(name), &result).unwrap();
}

fn figure_of<'a>(result: &'a mut MicroResult, metric: &str) -> &'a mut Figure {
    let entry = result.results.iter_mut().find(|entry| entry.metric == metric).unwrap();
    let EntryState::Measured(figure) = &mut entry.outcome else { panic!("{metric} was skipped") };
    figure
}

fn scale(result: &mut MicroResult, metric: &str, factor: f64) {
    let figure = figure_of(result, metric);
    let (low, high) = figure.estimate.interval;
    figure.estimate.median *= factor;
    figure.estimate.interval = (low * factor, high * factor);
}

fn median_of(result: &MicroResult, bench: Bench, metric: &str) -> String {
    let figure = result.figure(bench, metric).unwrap();
    show(figure.unit, figure.estimate.median)
}

#[test]
fn summary_has_every_entry_and_format_the_curves_too() {
    let scratch = Scratch::with_micro_result();
    let result = load(&scratch);
    let [summary, full] =
        ["summary", "format"].map(|view| scratch.succeed(&format!("-r m.json {view}")).stdout);
    for entry in &result.results {
        assert!(summary.contains(&format!("\n  {} ", entry.metric)), "{}", entry.metric);
    }
    let getppid = summary.lines().find(|line| line.contains("getppid")).unwrap();
    assert!(getppid.contains(&median_of(&result, Bench::Syscall, "getppid")), "{getppid}");
    assert!(summary.contains("the kernel says 32 KiB"), "{summary}");
    assert!(full.contains("load, by working set") && !summary.contains("load, by working set"));
    assert_eq!(scratch.json("-r m.json summary"), scratch.read_json("m.json"));
}

#[test]
fn the_text_opens_with_the_main_costs_and_flags_a_wide_interval() {
    let scratch = Scratch::with_micro_result();
    for (high, is_wide) in [(1.2, false), (1.3, true)] {
        save_changed(&scratch, "b.json", |result| {
            let estimate = &mut figure_of(result, "getppid").estimate;
            estimate.interval = (estimate.median, high * estimate.median);
        });
        let shown = scratch.succeed("summary b.json").stdout;
        let line = |words| shown.lines().find(|line| line.contains(words)).unwrap();
        assert!(shown.starts_with("At a glance\n  System call"), "{shown}");
        assert_eq!([line("System call").contains("wide"), line("getppid").contains("WIDE")], [is_wide; 2]);
    }
}

#[test]
fn text_from_a_file_cannot_drive_the_terminal() {
    let scratch = Scratch::with_micro_result();
    save_changed(&scratch, "odd.json", |result| {
        result.conditions.cpu = Some("\u{1b}[2J".to_owned());
        result.results[0].metric = "\u{1b}[2J".to_owned();
    });
    for args in ["-r odd.json summary", "compare m.json odd.json"] {
        let shown = scratch.succeed(args).stdout;
        assert!(shown.contains(r"\u{1b}[2J") && !shown.contains('\u{1b}'), "{shown}");
    }
}

#[test]
#[ignore = "needs pdftotext"]
fn the_pdf_has_the_figures_the_staircase_the_curves_and_the_percentiles() {
    let scratch = Scratch::with_micro_result();
    scratch.succeed("-r m.json report -o m.pdf");

    let output = Command::new("pdftotext").arg(scratch.path("m.pdf")).arg("-").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let dram = median_of(&load(&scratch), Bench::MemoryLatency, "dram-latency");
    for wanted in ["Latency of a load", "send size", "read size", "file size", "p99.9", &dram] {
        assert!(text.contains(wanted), "{wanted} is not in {text}");
    }
}

#[test]
fn compare_marks_only_what_exceeds_the_noise() {
    let scratch = Scratch::with_micro_result();
    save_changed(&scratch, "alike.json", |result| scale(result, "getppid", 1.03));
    scratch.succeed("compare m.json alike.json --fail-on-regression");

    save_changed(&scratch, "b.json", |result| {
        scale(result, "getppid", 2.0);
        scale(result, "read-one-thread", 2.0);
    });
    scratch.fail("compare m.json b.json --fail-on-regression", 1, "regressed in: syscall getppid\n");
    let document = scratch.json("compare m.json b.json");
    let marked: Vec<_> = (document["metrics"].as_array().unwrap().iter())
        .map(|metric| [&metric["key"], &metric["unit"], &metric["values"][1]["finding"]])
        .filter(|[.., finding]| *finding != "within-noise")
        .collect();
    assert_eq!(
        marked,
        [["syscall.getppid", "ns", "worse"], ["memory-bandwidth.read-one-thread", "B/s", "better"]]
    );
}

#[test]
fn compare_lines_its_figures_up_after_the_longest_label() {
    let scratch = Scratch::with_micro_result();
    let shown = scratch.succeed("compare m.json m.json").stdout;
    let result = load(&scratch);
    let column_of = |bench, metric: &str| {
        let row = shown.lines().find(|line| line.contains(&format!(" {metric} "))).unwrap();
        row.find(&median_of(&result, bench, metric)).unwrap()
    };
    assert_eq!(
        column_of(Bench::ContextSwitch, "process-cross-core-round-trip"),
        column_of(Bench::Syscall, "getppid")
    );
}

#[test]
fn a_figure_from_a_shared_core_regresses_only_beyond_what_a_sibling_explains() {
    let scratch = Scratch::with_micro_result();
    for (name, factor) in [("twice.json", 2.0), ("more.json", 4.0)] {
        save_changed(&scratch, name, |result| {
            scale(result, "getppid", factor);
            figure_of(result, "getppid").shared_core = true;
        });
    }
    scratch.fail("compare m.json twice.json --fail-on-regression", 1, "inconclusive: ");
    scratch.fail("compare m.json more.json --fail-on-regression", 1, "regressed in: syscall getppid");
}

#[test]
fn a_quick_run_is_not_judged_against_a_full_one() {
    let scratch = Scratch::with_micro_result();
    save_changed(&scratch, "quick.json", |result| result.origin.quick = true);
    scratch.fail("compare m.json quick.json --fail-on-regression", 1, "not comparable");
}

#[test]
fn microbenchmarks_and_jobs_are_not_mixed() {
    let scratch = Scratch::with_micro_result();
    scratch.copy_in(&common::test_data(FORMAT_1), "r.json.gz");
    let before = scratch.bytes("m.json");
    let cases = [
        ("compare m.json r.json.gz", 1, "only with each other"),
        ("-r m.json summary iocost-tune", 2, "not jobs"),
        ("-r m.json solve iocost-tune", 1, "m.json holds microbenchmarks"),
        ("-r m.json micro loop", 1, "would not measure again"),
    ];
    for (args, code, culprit) in cases {
        scratch.fail(args, code, culprit);
    }
    assert_eq!(scratch.bytes("m.json"), before);
}
