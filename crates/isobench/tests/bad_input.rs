//! Files and surroundings that go wrong. Each gets a message, and the file stays as it was.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

mod common;

use std::fs;
use std::process::{Command, Stdio};

use common::{FORMAT_1, Scratch, test_data};
use isobench_analysis::compare::{Comparison, Gate, Run};
use isobench_analysis::merge::Merger;
use isobench_analysis::tune;
use isobench_model::tune::TuneResult;
use isobench_report::{Compared, Detail, JobsDocument, KernelStats, Layout, Overlay};
use isobench_resctl::text::render;
use isobench_resctl::{file, grammar};
use isobench_store::{self as store, WriteLock};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

const READERS: [&str; 7] =
    ["summary", "format", "report", "solve iocost-tune", "study storage", "pack", "--lab run storage"];

#[test]
fn a_bad_result_file_is_named_and_left_alone() {
    let scratch = Scratch::new();
    let whole = fs::read(test_data(FORMAT_1)).unwrap();
    let nested = format!("[{{\"record\": {}{}}}]", "[".repeat(100_000), "]".repeat(100_000));
    let cases = [
        (b"".as_slice(), "empty"),
        (b"{\"a\": 1}", "not a result file"),
        (b"[{}]", "not a result file"),
        (b"\x89PNG\r\n", "neither UTF-8 nor UTF-16"),
        (b"[{\"spec\": ", "cut short"),
        (&whole[..whole.len() / 2], "cut short"),
        (nested.as_bytes(), "not a result file"),
    ];
    for (content, cause) in cases {
        scratch.write("bad.json", content);
        for args in READERS
            .map(|command| format!("-r bad.json {command}"))
            .into_iter()
            .chain(["-r m merge bad.json".into(), "compare bad.json bad.json".into()])
        {
            let outcome = scratch.run(&args);
            let is_clear = outcome.stderr.contains("bad.json") && outcome.stderr.contains(cause);
            assert!(
                outcome.code == Some(1) && is_clear && outcome.stderr.lines().count() == 1,
                "{args}: {outcome:?}"
            );
            assert!(scratch.bytes("bad.json") == content);
        }
    }
}

#[test]
fn a_gzip_bomb_is_refused() {
    let (scratch, mut member) = (Scratch::new(), Vec::new());
    store::compress(&mut member, &vec![b' '; 1 << 20]).unwrap();
    scratch.write("bomb.json.gz", member.repeat(2048));
    scratch.fail("-r bomb.json.gz summary", 1, "more than 512M");
}

/// `middle` is repeated to about 100 MiB, as gzip members that take no time to write.
fn swollen(before: &str, middle: &str, after: &str) -> Vec<u8> {
    let member = |text: &str| {
        let mut packed = Vec::new();
        store::compress(&mut packed, text.as_bytes()).unwrap();
        packed
    };
    [member(before), member(&middle.repeat((1 << 20) / middle.len())).repeat(100), member(after)].concat()
}

fn under_a_cap_of_1_gib(scratch: &Scratch, args: &str) -> (Option<i32>, String) {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"ulimit -v 1048576; exec "$0" {args}"#), env!("CARGO_BIN_EXE_isobench")]);
    // Each thread's arena would reserve 64 MiB of addresses, whether it used them or not.
    let output = shell.env("MALLOC_ARENA_MAX", "2").current_dir(scratch.path("")).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn a_file_that_would_swell_in_memory_is_refused_and_stops_no_build() {
    let scratch = Scratch::with_result();
    fs::create_dir(scratch.path("db")).unwrap();
    fs::copy(scratch.path("r.json.gz"), scratch.path("db/good.json.gz")).unwrap();
    let job = r#"[{"period": [0, 0], "sysinfo": {}, "spec": {"kind": "iocost-qos", "#;
    let cases = [
        (r#""x": ["#, "0,", "0]}}]"),
        (r#""props": ["#, r#"{"a":""},"#, "{}]}}]"),
        (r#""id": ""#, "x", r#""}}]"#),
        (r#""id": null}, "record": {"runs": ["#, "null,", "null]}}]"),
        (r#""id": null}, "record": {"isobench": {"samples": [{"vmstat": ["#, "0,", "0]}]}}}]"),
    ];
    for (before, middle, after) in cases {
        scratch.write("db/big.json.gz", swollen(&format!("{job}{before}"), middle, after));
        let (code, said) = under_a_cap_of_1_gib(&scratch, "-r db/big.json.gz summary");
        assert!(
            code == Some(1) && said.contains("big.json.gz holds") && said.contains("--large-files"),
            "{said}"
        );
    }
    let (code, said) = under_a_cap_of_1_gib(&scratch, "db build db -o out");
    assert!(code == Some(0) && said.contains("skipped big.json.gz"), "{said}");
}

#[test]
fn whatever_an_earlier_release_took_opens_with_no_flag() {
    let scratch = Scratch::with_result();
    let mut jobs = scratch.read_json("r.json.gz");
    jobs[0]["note"] = json!("x".repeat(100_000));
    let samples = jobs[0]["record"]["isobench"]["samples"].as_array_mut().unwrap();
    *samples = samples.iter().cycle().take(9 * 3600).cloned().collect();
    let text = jobs.to_string();
    scratch.write("r.json", text.clone() + &" ".repeat((130usize << 20).saturating_sub(text.len())));
    assert_eq!(scratch.json("-r r.json summary"), scratch.json("-r r.json.gz summary"));

    jobs[0]["note"] = json!("x".repeat(17 << 20));
    scratch.write("r.json", jobs.to_string());
    scratch.fail("-r r.json summary", 1, "--large-files");
    scratch.succeed("-r r.json summary --large-files");
}

#[test]
fn no_flag_writes_over_a_result() {
    let scratch = Scratch::with_result();
    scratch.succeed("-r other.json merge r.json.gz");
    let before = [scratch.bytes("r.json.gz"), scratch.bytes("other.json")];
    scratch.fail("-r r.json.gz format iocost-tune:pdf=other.json", 1, "other.json holds a result");
    scratch.fail("-r r.json.gz --logfile ./r.json.gz summary", 2, "both name");
    scratch.fail("-r r.json.gz --logfile other.json summary", 2, "other.json holds a result");
    scratch.fail("-r new.json --logfile new.json merge r.json.gz", 2, "both name");
    scratch.fail("-r new.json -a new.json --lab run storage", 2, "both name");
    assert!(
        [scratch.bytes("r.json.gz"), scratch.bytes("other.json")] == before
            && !scratch.path("new.json").exists()
    );
    assert_eq!(scratch.succeed("-r r.json.gz format iocost-tune:pdf=x.pdf").stderr, "");
}

#[test]
fn a_file_has_one_writer_and_any_number_of_readers() {
    let scratch = Scratch::with_result();
    let _held = WriteLock::take(&scratch.path("r.json.gz")).unwrap();
    for command in ["solve iocost-tune", "study storage", "run iocost-tune", "merge other.json"] {
        scratch.fail(&format!("-r r.json.gz {command}"), 1, "another isobench command is writing r.json.gz");
    }
    scratch.succeed("-r r.json.gz summary");
}

#[test]
fn a_write_that_fails_halfway_leaves_the_old_file_whole() {
    let scratch = Scratch::with_result();
    let before = scratch.bytes("r.json.gz");
    let script = r#"ulimit -f 8; exec "$0" -r r.json.gz solve iocost-tune"#;
    let mut limited = Command::new("sh");
    let output = limited
        .args(["-c", script, env!("CARGO_BIN_EXE_isobench")])
        .current_dir(scratch.path(""))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("cannot write r.json.gz")
    );
    assert!(scratch.bytes("r.json.gz") == before && fs::read_dir(scratch.path("")).unwrap().count() == 1);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let scratch = Scratch::with_result();
    for args in
        ["-r r.json.gz format -RR", "-r r.json.gz --json format", "doc overview", "completions bash", "man"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = scratch.command(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args}: {output:?}");
    }
}

fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(1);
    TestRunner::new(ProptestConfig {
        cases,
        rng_seed,
        failure_persistence: None,
        ..ProptestConfig::default()
    })
}

/// Empties what is bulky and alike, so that a change is likely to hit something else.
fn slim(value: &mut Value) {
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "samples" | "trials" | "io_runs" => *field = json!([]),
            "mem_stat" | "io_stat" | "vmstat" => *field = json!({}),
            _ => slim(field),
        }
    }
    value.as_array_mut().into_iter().flatten().for_each(slim);
}

/// Follows one child for each step, as far as there are children.
fn descend<'a>(value: &'a mut Value, steps: &[Index]) -> &'a mut Value {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(serde_json::Map::len)).unwrap_or(0);
    let (Some((step, rest)), 1..) = (steps.split_first(), count) else { return value };
    match value {
        Value::Array(items) => descend(&mut items[step.index(count)], rest),
        Value::Object(fields) => descend(fields.values_mut().nth(step.index(count)).unwrap(), rest),
        leaf => leaf,
    }
}

#[test]
fn a_damaged_result_gives_safe_text_or_an_error() {
    let scratch = Scratch::with_result();
    let mut jobs = scratch.read_json("r.json.gz");
    slim(&mut jobs);
    let odd = [
        json!(null),
        json!(0),
        json!(-1),
        json!(1e308),
        json!(-1e308),
        json!(u64::MAX),
        json!("\x1b[2J\n"),
        json!([]),
        json!({}),
    ];
    let change = (prop::collection::vec(any::<Index>(), 2..9), select(odd.to_vec()));
    let views = [
        Layout::Text(Detail::full(KernelStats::All)),
        Layout::HighLevel,
        Layout::Hwdb { by_firmware: true, force: true },
    ];
    let rendered = std::cell::Cell::new(0);
    let outcome = runner(600).run(&(any::<Index>(), change), |(job, (steps, value))| {
        // The tuning job is the one that most code reads.
        let mut job = jobs[*job.get(&[0, 1, 2, 3, 4, 5, 5, 5, 5, 5])].clone();
        *descend(&mut job, &steps) = value;
        scratch.write("f.json", format!("[{job}]"));
        let Ok(jobs) = file::load(&scratch.path("f.json")) else { return Ok(()) };
        for view in views {
            if let Ok(text) = render(&jobs[0], view) {
                prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
                rendered.set(rendered.get() + 1);
            }
            if let Ok(figures) = JobsDocument::of(&[(&jobs[0], view)]) {
                prop_assert!(serde_json::to_string(&figures).is_ok());
            }
        }
        let document = isobench_report::document(&jobs, None);
        prop_assert!(!document.html().contains(['\x1b', '\0']) && document.pdf().starts_with(b"%PDF"));
        let run = Run::of(&jobs);
        let overlay = Overlay::of(&jobs, &run);
        let (comparison, files) = (Comparison::of_runs(&[run], &Gate::default()), ["f.json".to_owned()]);
        let compared = Compared { comparison: &comparison, files: &files };
        prop_assert!(
            !compared.text().contains('\x1b') && !compared.document(&[overlay]).html().contains('\x1b')
        );
        let mut merger = Merger::default();
        merger.add("f.json", &jobs);
        for merged in merger.finish(isobench_analysis::tune::solve).into_iter().flatten() {
            prop_assert!(render(&merged, Layout::SUMMARY).is_ok());
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(rendered.get() > 100);
}

#[test]
fn damaged_bytes_never_panic_the_loader() {
    let scratch = Scratch::with_result();
    scratch.succeed("-r m.json.gz merge r.json.gz");
    let forms = [scratch.bytes("m.json.gz"), scratch.read_json("m.json.gz").to_string().into_bytes()];
    let outcome = runner(500).run(
        &(select(forms.to_vec()), any::<(Index, u8, bool)>()),
        |(mut bytes, (place, byte, cut))| {
            let place = place.index(bytes.len());
            bytes[place] = byte;
            bytes.truncate(if cut { place } else { bytes.len() });
            scratch.write("f.json", bytes);
            match file::load(&scratch.path("f.json")) {
                Ok(jobs) => prop_assert!(!cut && jobs.len() == 2),
                Err(error) => prop_assert!(error.to_string().contains("f.json")),
            }
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn any_job_is_planned_or_refused() {
    let keys = "id|passive|apply|loops|rps-max|hash-size|scenario|load|speed|size-max|intvs|isol-pct|vrate|vrate-min|\
                vrate-intvs|dither|storage-loops|min|rpct|name|mof|isolation|rlat-99|scale-max|isol-05|hwdb|é";
    let values =
        "|0|1|-1|05|95|50-90|90-50|0-0|1e999|NaN|4294967296|9E|max|q1|mem-hog|mem-hog-tune|io/all|%|2x|=";
    let kinds =
        "iocost-params|hashd-params|storage|protection|iocost-qos|iocost-tune|iocost-tune|merge-info|";
    let jobs =
        prop::string::string_regex(&format!("({kinds})(:(({keys})(=({values}))?,){{0,2}}){{0,3}}")).unwrap();
    let stored = file::load(&test_data(FORMAT_1)).unwrap().pop().unwrap();
    let profile = isobench_model::profile::Profile::new(true, true);
    let outcome = runner(5000).run(&jobs, |text| {
        let Ok(spec) = grammar::job_spec(&text) else { return Ok(()) };
        prop_assert_eq!(grammar::job_spec(&spec.to_string()), Ok(spec.clone()));
        let _ = grammar::layout(&spec, Detail::Summary);
        if let Ok(plan) =
            isobench_jobs::Request::Jobs(vec![spec.clone()]).plan(&[], Default::default(), &profile)
        {
            prop_assert!(plan.measures());
        }
        let result: TuneResult = stored.tuned().cloned().unwrap();
        if let Ok(Ok(solved)) = grammar::rules(&spec).map(|rules| tune::solve(&result.measured, &[], &rules))
        {
            prop_assert!(solved.solutions.values().all(|solution| solution.qos.min <= solution.qos.max));
        }
        Ok(())
    });
    outcome.unwrap();
}
