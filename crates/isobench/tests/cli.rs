//! The command line, wherever it needs no guest.

mod common;

use std::fs;

use common::{Scratch, test_data};
use serde_json::Value;

/// Never without --dry-run: this is somebody's own machine.
#[test]
fn doctor_and_a_dry_run_agree_and_change_nothing() {
    let scratch = Scratch::new();
    let examined = scratch.run("-d work doctor --json");
    let can_run = serde_json::from_str::<Value>(&examined.stdout).unwrap()["can_run"] == true;
    assert_eq!(examined.code, Some(i32::from(!can_run)));
    for args in ["tune", "demo --yes", "-r r.json run iocost-params"] {
        let outcome = scratch.run(&format!("-d work --dry-run {args}"));
        assert_eq!(outcome.code, examined.code, "{outcome:?}");
        assert!(if can_run {
            outcome.stdout.contains("isobench will")
        } else {
            outcome.stderr.contains("--lab")
        });
    }
    assert!(scratch.succeed("tune --lab --dry-run").stdout.contains("minutes"));
    scratch.fail("rig", 1, "--lab");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn apply_refuses_what_would_be_wrong() {
    let scratch = Scratch::with_result();
    scratch.fail("-r r.json.gz apply --dry-run", 1, "--allow-emulated");
    scratch.fail("-r r.json.gz apply --dry-run --allow-emulated niave", 1, "did you mean \"naive\"");
    scratch.fail("-r r.json.gz apply --dry-run --allow-emulated naive", 1, "--force");
    scratch.fail("-r r.json.gz apply --dry-run --allow-emulated -D absent", 1, "no disk \"absent\"");
}

#[test]
fn bad_usage_exits_with_2_and_names_the_culprit() {
    let scratch = Scratch::new();
    let cases = [
        ("--lab run storage", "-r FILE"),
        ("--lab -r r.json run storge", "did you mean \"storage\""),
        ("--lab -r r.json run storage:lops=1", "did you mean \"loops\""),
        ("tune --lab --lab-disk iops=0", "iops"),
        ("tune --lab-disk iops=300", "add --lab"),
        ("-r r.json solve", "at least one job"),
        ("-r r.json solve iocost-tune:scale-max=0", "scale-max"),
        ("-r r.json format iocost-tune:hwbd", "did you mean \"hwdb\""),
        ("-r r.json format iocost-tune:hwdb,high-level", "choose one"),
        ("-r r.json --swappiness 201 summary", "--swappiness"),
        ("-r r.json -M 12G summary", "power of two"),
        ("-r r.json --iocost-qos min=x summary", "min"),
        ("doc storag", "did you mean \"storage\""),
        ("-r r.json", "name a command"),
    ];
    for (args, culprit) in cases {
        let outcome = scratch.run(args);
        assert!(outcome.code == Some(2) && outcome.stderr.contains(culprit), "{args}: {outcome:?}");
    }
}

#[test]
fn an_unwritable_result_is_found_before_anything_boots() {
    let outcome = Scratch::new().run("--lab -r absent/r.json tune");
    assert!(
        outcome.code == Some(1)
            && outcome.stderr.contains("absent/r.json")
            && !outcome.stderr.contains("booting"),
        "{outcome:?}"
    );
}

#[test]
fn a_file_from_another_disk_is_not_reused() {
    let scratch = Scratch::new();
    scratch.copy_in(&test_data("result-format-2.json.gz"), "r.json.gz");
    scratch.fail("--lab --lab-disk flash --quick -r r.json.gz tune", 1, "method 2");
    scratch.give_current_method("r.json.gz");
    let outcome = scratch.run("--lab --lab-disk iops=1200 -r r.json.gz run iocost-params");
    assert!(outcome.code == Some(1) && outcome.stderr.contains("iops=1200"), "{outcome:?}");
}

#[test]
fn format_1_opens_whole_and_analyses_to_the_same_figures() {
    let scratch = Scratch::with_result();
    let summary = scratch.succeed("-r r.json.gz summary").stdout;
    assert_eq!(summary.matches("emulated, profile lab").count(), 6, "{summary}");
    let figures =
        || serde_json::from_str::<Value>(&scratch.succeed("-r r.json.gz summary --json").stdout).unwrap();
    let before = figures();
    let specs: Vec<String> = scratch.jobs("r.json.gz").iter().map(|job| job.spec.to_string()).collect();
    scratch.succeed(&format!("-r r.json.gz --solver classic run {}", specs.join(" ")));
    assert_eq!(figures(), before);
}

#[test]
fn committed_format_1_is_read() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("work")).unwrap();
    scratch.copy_in(&test_data("bench-format-1.json"), "work/bench.json");
    let mut stored = scratch.read_json("work/bench.json");
    fs::write(scratch.path("p.json"), stored["entries"][0]["origin"]["profile"].to_string()).unwrap();
    // The kernel is absent, so this stops short of booting.
    let run = || {
        scratch.run("-d work --lab --quick --profile-changes p.json --lab-kernel ./absent -r r.json run protection").stderr
    };
    assert!(run().contains("job 1/3"), "what method 1 committed is measured anew");
    stored["entries"][0]["origin"]["method_version"] = isobench_model::extension::METHOD_VERSION.into();
    scratch.write("work/bench.json", stored.to_string());
    let log = run();
    assert!(
        log.contains("using the parameters committed to work/bench.json") && log.contains("job 1/1"),
        "{log}"
    );
}

#[test]
fn a_flag_that_would_aim_a_command_elsewhere_is_refused_on_either_side() {
    let scratch = Scratch::with_result();
    for (line, flag) in [
        ("-d /srv --dry-run apply auto", "--dir"),
        ("restore -D sda", "--dev"),
        ("--lab db lookup", "--lab"),
        ("db add a b --dry-run", "--dry-run"),
        ("-r r.json.gz status", "--result"),
    ] {
        scratch.fail(line, 2, &format!("has no use for {flag};"));
    }
    scratch.succeed("--lab -d /srv -D sda --yes -r r.json.gz summary");
}

#[test]
fn flags_without_meaning_get_a_notice_each() {
    let idle = "-l linux.tar -R 60 --keep-reports --clear-reports --systemd-timeout 2M --skip-shadow-inode-prot-test \
                --force-shadow-inode-prot-test -D sda -M off --iocost-from-sys --iocost-qos min=50,colour=red";
    let meaningful =
        "-d work -m 8G --mem-margin 20% --hashd-size 1G --hashd-cpu-load fake --swappiness 60 --test";
    let scratch = Scratch::with_result();
    let outcome = scratch.succeed(&format!("{idle} {meaningful} --logfile log --lab -r r.json.gz summary"));
    assert_eq!(outcome.stderr.matches("has no effect").count(), 11, "{}", outcome.stderr);
    assert_eq!(outcome.stdout, scratch.succeed("-r r.json.gz summary").stdout);
    assert_eq!(scratch.bytes("log"), outcome.stderr.as_bytes());
}

#[test]
fn an_argument_file_is_loaded_then_updated() {
    let scratch = Scratch::with_result();
    scratch.write("a.json", "\u{feff}// mine\r\n{\"mode\": \"Summary\",\r\n  # note\r\n\"extra\": 1, \"job_specs\": [{\"kind\": \"storage\", \"props\": []}]}");
    let before = scratch.bytes("a.json");
    assert_eq!(scratch.json("-a a.json -r r.json.gz")["jobs"][0]["kind"], "storage");
    scratch.fail("-a a.json -r r.json.gz summary iocost-tune:hwbd", 2, "hwbd");
    assert_eq!(scratch.bytes("a.json"), before);

    let flags = "--swappiness 90 -M off --iocost-qos rlat=500,max=80 --hashd-cpu-load real -R 5";
    scratch.succeed(&format!("-a a.json {flags} -r r.json.gz format iocost-tune:hwdb"));
    let again = scratch.succeed("-a a.json -r r.json.gz");
    assert!(again.stdout.starts_with("# ") && again.stderr.contains("--rep-retention"), "{again:?}");
    let text = String::from_utf8(scratch.bytes("a.json")).unwrap();
    for kept in [
        "// mine",
        "# note",
        "\"extra\": 1",
        "\"swappiness_ovr\": 90",
        "\"mem_profile\": null",
        "\"rlat\": 500",
    ] {
        assert!(text.contains(kept), "{text}");
    }
    scratch.succeed("-a new.json -r r.json.gz summary");
    assert_eq!(scratch.read_json("new.json")["mode"], "Summary");
}

#[test]
fn a_bad_argument_file_is_named_and_left_alone() {
    let scratch = Scratch::with_result();
    let cases = [
        ("[1]", "a.json is not an argument file"),
        (r#"{"name": "a package"}"#, "a.json has none of"),
        (r#"{"swappiness_ovr": 900}"#, "a.json: swappiness_ovr"),
        (r#"{"job_specs": [{"kind": "storge", "props": []}]}"#, "did you mean \"storage\""),
    ];
    for (content, culprit) in cases {
        scratch.write("a.json", content);
        scratch.fail("-a a.json -r r.json.gz summary", 1, culprit);
        assert_eq!(scratch.bytes("a.json"), content.as_bytes());
    }
}

#[test]
fn job_files_take_their_place_among_the_jobs() {
    let scratch = Scratch::with_result();
    scratch.write(
        "jobs",
        r#"{"job_specs": [{"kind": "storage", "props": [{}]}, {"kind": "iocost-qos", "props": [{}]}]}"#,
    );
    let shown = scratch.json("-r r.json.gz summary iocost-tune -f jobs iocost-params");
    let kinds: Vec<_> = shown["jobs"].as_array().unwrap().iter().map(|job| &job["kind"]).collect();
    assert_eq!(kinds, ["iocost-tune", "storage", "iocost-qos", "iocost-params"]);
}

#[test]
fn help_comes_in_every_form() {
    let scratch = Scratch::new();
    assert!(scratch.succeed("doc storage").stdout.contains("mem-avail-err-max"));
    assert_eq!(scratch.json("doc merge")["subjects"][0]["name"], "merge");
    for shell in ["bash", "zsh", "fish"] {
        let script = scratch.succeed(&format!("completions {shell}")).stdout;
        assert!(script.contains("pool-firmware") && !script.contains("isobench_rig"), "{shell}");
    }
    assert!(scratch.succeed("man").stdout.contains(".TH isobench"));
    scratch.succeed("man pages");
    assert!(String::from_utf8(scratch.bytes("pages/isobench-merge.1")).unwrap().contains("firmware"));
    scratch.fail("-r r.json upload --my-github me", 1, "db add");
}

#[test]
fn values_are_understood_as_people_type_them() {
    let scratch = Scratch::with_result();
    let plain = scratch.succeed("-r r.json.gz summary").stdout;
    for args in
        ["summary r.json.gz", "summary --solver Classic -M 16G r.json.gz", "-m 8GiB summary r.json.gz"]
    {
        assert_eq!(scratch.succeed(args).stdout, plain, "{args}");
    }
    assert_eq!(
        scratch.json("summary r.json.gz iocost-tune"),
        scratch.json("-r r.json.gz summary iocost-tune")
    );
    assert_eq!(scratch.json("report -o page.html r.json.gz")["report"], "page.html");
    scratch.fail("summary absent.json", 1, "cannot read absent.json");
    scratch.fail("apply r.json.gz --dry-run", 1, "--allow-emulated");
    // The file is of the default disk, so another reading of these would be refused.
    for disk in ["iops=0.6k,bps=10MB", "bps=10MiB"] {
        scratch.succeed(&format!("-r r.json.gz --lab --lab-disk {disk} verify --dry-run"));
    }
    scratch.fail("-r r.json.gz --lab --lab-disk iops=1k verify --dry-run", 1, "its lab disk was");
    let hour = scratch.command("--json tune --lab --dry-run --budget").arg("1 hour").output().unwrap().stdout;
    assert_eq!(
        serde_json::from_slice::<Value>(&hour).unwrap(),
        scratch.json("tune --lab --dry-run --budget 60m")
    );
}

#[test]
fn an_argument_file_is_read_as_people_write_one() {
    let scratch = Scratch::with_result();
    scratch.write(
        "a.json",
        r#"{"mode": "summary", "job_specs": [{"kind": "storage"}], "swappiness": 10, "mem-margin": 0.5}"#,
    );
    let outcome = scratch.succeed("-a a.json -r r.json.gz");
    assert_eq!(outcome.stdout, scratch.succeed("-r r.json.gz summary storage").stdout);
    assert!(
        ["\"swappiness_ovr\"?", "\"mem_margin\"?"].iter().all(|key| outcome.stderr.contains(key)),
        "{outcome:?}"
    );
    scratch.write("a.json", r#"{"mode": "sumary"}"#);
    scratch.fail("-a a.json -r r.json.gz", 2, "mode \"sumary\" is not");
}

#[test]
fn resctl_benchs_own_bench_json_is_left_alone() {
    let scratch = Scratch::with_result();
    let theirs = "// its comment\n{\"hashd_seq\": 1, \"iocost_seq\": 1}";
    fs::create_dir(scratch.path("work")).unwrap();
    scratch.write("work/bench.json", theirs);
    scratch.succeed("-d work --lab -r new.json run protection --dry-run");
    let origin = scratch.jobs("r.json.gz")[0].origin().cloned().unwrap();
    let mut ours = isobench_store::bench_file::BenchFile::open(&scratch.path("work"), &origin).unwrap();
    ours.commit(&Default::default()).unwrap();
    assert!(scratch.bytes("work/bench.json") == theirs.as_bytes() && ours.path().is_file());
}
