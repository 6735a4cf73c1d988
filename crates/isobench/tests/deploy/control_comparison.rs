//! `try`'s files, and all that it refuses before it measures.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::{Scratch, test_data};

const OWN: &str = "[service]\ncommand = 'a'\n[neighbour]\ncommand = 'b'\n";

/// A run of `try backup --lab --quick`, as `try.json`.
fn with_comparison() -> (Scratch, Value) {
    let scratch = Scratch::new();
    scratch.write("try.json", isobench_store::read_text(&test_data("try-format-1.json.gz")).unwrap());
    let stored = scratch.read_json("try.json");
    (scratch, stored)
}

fn rounds_of<'a>(stored: &'a mut Value, name: &'a str) -> impl Iterator<Item = &'a mut Value> {
    let windows = stored["bouts"].as_array_mut().unwrap().iter_mut();
    windows.filter(move |window| {
        window["order"]["entrant"] == name && window["order"]["stage"]["round"].is_u64()
    })
}

#[test]
fn a_stored_contest_is_shown_drawn_and_not_measured_again() {
    let (scratch, _) = with_comparison();
    let shown = scratch.json("summary try.json");
    let controls = shown["controls"].as_array().unwrap();
    let names: Vec<_> = controls.iter().map(|each| each["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["alone", "as-is", "none", "iocost", "io.max", "io.latency", "bfq"]);
    for each in controls {
        let has_figures = ["p50", "p99", "rate", "neighbour_kept"].iter().all(|key| each[key].is_f64());
        assert!(has_figures != each["skipped"].is_string(), "{each}");
    }
    assert_eq!((&shown["winner"], &controls[2]["p99"]), (&json!("io.max"), &json!(0.166277)));
    scratch.fail("try backup --lab --quick -r try.json", 1, "method 2");
    scratch.give_current_method("try.json");
    assert_eq!(scratch.json("try backup --lab --quick -r try.json"), scratch.json("summary try.json"));

    let text = scratch.succeed("format try.json").stdout;
    assert!(
        ["Origin: emulated", "Verdict: io.max meets", "-r try.json protect", "round 3"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
    scratch.succeed("report try.json -o page.html");
    let page = String::from_utf8(scratch.bytes("page.html")).unwrap();
    assert!(
        ["no real drive", "Latency over time", "p99 against the neighbour"]
            .iter()
            .all(|part| page.contains(part))
    );
    scratch.fail("try fsync --lab --quick -r try.json", 1, "another comparison");
    scratch.fail("try backup --lab -r try.json", 1, "lab-quick");
    scratch.fail("pack try.json", 1, "from `isobench try`");
}

#[test]
fn requests_that_never_ended_count_and_compare_sees_the_loss() {
    let (scratch, mut stored) = with_comparison();
    // Bucket 960 is a second.
    rounds_of(&mut stored, "io.max").for_each(|window| window["waiting"] = json!({"960": 100}));
    scratch.write("stalled.json", stored.to_string());
    let shown = scratch.json("summary stalled.json");
    assert!(shown["controls"][4]["p99"].as_f64() > Some(1.0) && shown["winner"] == "iocost", "{shown}");
    assert!(shown["conclusion"].as_str().unwrap().contains("another may get past it"), "{shown}");
    scratch.succeed("compare try.json try.json --fail-on-regression -o both.pdf");
    scratch.fail("compare try.json stalled.json --fail-on-regression", 1, "io.max p99");
    scratch.copy_in(&test_data("result-format-1.json.gz"), "tune.json.gz");
    scratch.fail("compare try.json tune.json.gz", 1, "only with each other");
}

#[test]
fn only_a_finished_contest_is_deployed_and_an_emulated_one_on_request() {
    let (scratch, mut stored) = with_comparison();
    let export = "-o out -D disk/by-id/x --service db --background backup";
    scratch.fail(&format!("-r try.json protect iocost {export}"), 1, "--allow-emulated");
    scratch.fail(&format!("-r try.json protect {export} --allow-emulated"), 1, "the choice is io.max");
    scratch.fail(&format!("-r try.json protect io.latency {export} --allow-emulated"), 1, "skipped");
    scratch.succeed(&format!("-r try.json protect iocost {export} --allow-emulated"));
    let rbps = &scratch.json("summary try.json")["controls"][3]["setting"]["cost"]["model"]["rbps"];
    assert!(
        String::from_utf8(scratch.bytes("out/etc/udev/rules.d/99-isobench.rules"))
            .unwrap()
            .contains(&format!("rbps={rbps} "))
    );

    while stored["bouts"].as_array_mut().unwrap().pop().is_some() {
        scratch.write("cut.json", stored.to_string());
        assert_eq!(scratch.json("summary cut.json")["verdict"], "unfinished");
    }
    scratch.succeed("report cut.json");
    scratch.fail(&format!("-r cut.json protect iocost {export} --allow-emulated"), 1, "unfinished");
}

#[test]
fn a_damaged_contest_is_named() {
    let (scratch, stored) = with_comparison();
    for (place, value, words) in [
        ("/format_version", json!(2), "upgrade isobench"),
        ("/method/rounds", json!(4_000_000_000u32), "out of range"),
        ("/bouts/0/seconds/0/elapsed", json!(0), "not above 0"),
        ("/iocost/params/model/rbps", json!(0), "rbps=0"),
        ("/bouts/1/order/entrant", json!("x"), "damaged"),
    ] {
        let mut damaged = stored.clone();
        *damaged.pointer_mut(place).unwrap() = value;
        scratch.write("bad.json", damaged.to_string());
        scratch.fail("summary bad.json", 1, words);
    }
    scratch.write("bad.json", &scratch.bytes("try.json")[..5000]);
    scratch.fail("try -r bad.json --lab", 1, "cut short");
}

#[test]
fn mistakes_in_the_flags_or_the_file_are_named() {
    let scratch = Scratch::new();
    for (args, words) in [
        ("try bakup", "backup"),
        ("try --p99 20", "with its unit"),
        ("try --controls kyber", "io.latency"),
        ("try --service a", "--neighbour"),
        ("try --service a --neighbour b --probe c --http d", "cannot be used with"),
        ("try --service a --neighbour b --http https://a", "curl"),
        (r"try --service a --neighbour b --lines (\d+)", "group named"),
        ("try --service a --neighbour b --rate 5", "makes its own"),
        ("try --service a --neighbour b --lab", "built-in"),
    ] {
        scratch.fail(args, 2, words);
    }
    for (text, words) in [
        (OWN.replace("command = 'a'", "comand = 'a'"), "comand"),
        (OWN.replace("'b'", "' '"), "empty"),
        (format!("{OWN}memory = 512"), "512M"),
        (format!("{OWN}ready = 'c'"), "[service]"),
        (format!("folder = 'absent'\n{OWN}"), "absent"),
        (format!("{OWN}[latency]\nprobe = 'c'\nlines = true"), "one source"),
        (format!("user = 'no-such-user'\n{OWN}"), "no-such-user"),
    ] {
        scratch.write("own.toml", text);
        scratch.fail("try own.toml --dry-run", 1, words);
    }
}

#[test]
fn the_shipped_files_read_however_they_were_saved() {
    let scratch = Scratch::new();
    for name in ["postgresql", "etcd"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../contrib/try/{name}.toml"));
        let text = std::fs::read_to_string(path).unwrap();
        for saved in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            scratch.write("own.toml", saved);
            // That comes just after the file is read.
            scratch.fail("try own.toml --lab", 2, "only the built-in scenarios");
        }
    }
}
