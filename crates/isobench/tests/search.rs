//! The commands that work from the result of a search, and from files that are older than it.

mod common;

use common::{Scratch, test_data};
use isobench_jobs::Approach;
use isobench_model::tune::{CAUTIOUS, FASTEST};
use isobench_sim::Drive;
use serde_json::{Value, json};

/// A whole `tune --lab --lab-disk flash --quick`.
const FORMAT_2: &str = "result-format-2.json.gz";
/// A `tune --lab --quick` of method 1, interrupted after its first probe.
const UNFINISHED_FORMAT_1: &str = "unfinished-format-1.json.gz";

fn with_search() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_in(&test_data(FORMAT_2), "r.json.gz");
    scratch
}

fn tuned(scratch: &Scratch, file: &str, command: &str) -> Value {
    scratch.json(&format!("-r {file} {command} iocost-tune"))["jobs"][0].take()
}

fn scale(tuned: &Value, solution: &str) -> f64 {
    tuned["solutions"][solution]["scale"].as_f64().unwrap_or_else(|| panic!("no {solution} in {tuned}"))
}

#[test]
fn a_stored_search_shows_its_bracket_and_four_solutions_everywhere() {
    let scratch = with_search();
    let result = tuned(&scratch, "r.json.gz", "summary");
    let [pass, failure] = ["pass", "failure"].map(|key| result["search"][key].as_f64().unwrap());
    let [cautious, fastest, bandwidth, _] =
        [CAUTIOUS, FASTEST, "bandwidth", "naive"].map(|name| scale(&result, name));
    assert!(cautious < fastest && fastest <= bandwidth && pass < failure, "{result}");
    assert_eq!(
        (&result["recommended"], &result["solutions"][FASTEST]["verified"]),
        (&json!(FASTEST), &json!(true))
    );

    let bracket = format!("a pass at {:.1}% and a failure at {:.1}%", 100.0 * pass, 100.0 * failure);
    scratch.succeed("-r r.json.gz report -o r.html");
    let page = String::from_utf8(scratch.bytes("r.html")).unwrap();
    for shown in
        [scratch.succeed("-r r.json.gz summary").stdout, scratch.succeed("-r r.json.gz format").stdout, page]
    {
        assert!(shown.contains(&bracket) && shown.contains("emulated"), "{shown}");
    }
    let hwdb = scratch.succeed("-r r.json.gz format iocost-tune:hwdb").stdout;
    assert!(hwdb.contains("IOCOST_MODEL_ISOLATED_BANDWIDTH="), "{hwdb}");
    scratch.succeed("-r r.json.gz report -o r.pdf");
    assert!(scratch.bytes("r.pdf").starts_with(b"%PDF"));
}

#[test]
fn solving_a_search_again_gives_what_it_confirmed() {
    let scratch = with_search();
    // The stored intervals allow only for a sharp edge.
    let solutions = || {
        let mut all = tuned(&scratch, "r.json.gz", "summary")["solutions"].take();
        all.as_object_mut().unwrap().values_mut().for_each(|each| drop(each["scale_interval"].take()));
        all
    };
    let before = solutions();
    assert_eq!(before[FASTEST]["read_scale"], before[FASTEST]["scale"], "method 2 had one scale");
    for command in ["solve", "study", "run"] {
        scratch.succeed(&format!("-r r.json.gz {command} iocost-tune"));
        assert_eq!(solutions(), before, "{command}");
    }
    let capped = scratch.json("-r r.json.gz solve iocost-tune:scale-max=0.2")["jobs"][0].take();
    assert_eq!(scale(&capped, FASTEST), 0.2);
}

#[test]
fn a_search_that_saw_no_write_alone_still_has_a_naive_solution() {
    let scratch = with_search();
    let mut jobs = scratch.read_json("r.json.gz");
    let series = &mut jobs[2]["result"]["data"]["wlat-99-mean"];
    series["data"].as_array_mut().unwrap().iter_mut().for_each(|point| point["y"] = 0.0.into());
    scratch.write("r.json", json!([jobs[2]]).to_string());
    let solved = tuned(&scratch, "r.json", "solve");
    assert!(solved["solutions"]["naive"]["qos"]["wlat"].as_u64() >= Some(20_000), "{solved}");
}

#[test]
fn what_needs_curves_is_refused_and_changes_nothing() {
    let scratch = with_search();
    let before = scratch.bytes("r.json.gz");
    scratch.fail("-r r.json.gz --solver classic solve iocost-tune", 1, "tune --sweep");
    scratch.fail("-r r.json.gz --lab --lab-disk flash --quick tune --sweep", 2, "holds a search");
    assert!(scratch.bytes("r.json.gz") == before);
}

#[test]
fn searches_are_merged_compared_and_published() {
    let scratch = Scratch::new();
    for (name, cliff, seed) in [("a.json", 60.0, 1), ("b.json", 60.0, 2), ("weak.json", 20.0, 3)] {
        scratch.simulate(name, &Drive::made_up(cliff), Approach::Search, seed);
    }
    scratch.succeed("-r m.json merge a.json b.json");
    let [one, merged] = ["a.json", "m.json"].map(|file| tuned(&scratch, file, "summary"));
    assert_eq!(merged["search"]["runs"], 2);
    assert!((0.75..1.33).contains(&(scale(&merged, FASTEST) / scale(&one, FASTEST))), "{merged}");

    scratch.succeed("compare a.json b.json --fail-on-regression");
    let worse = scratch.run("compare a.json weak.json --fail-on-regression");
    assert!(worse.code == Some(1) && worse.stdout.contains("isolated-bandwidth: "), "{worse:?}");

    scratch.succeed("db add db a.json b.json --allow-emulated");
    scratch.succeed("db build db -o site --allow-emulated");
    let entry = &scratch.read_json("site/index.json")["drives"][0];
    assert_eq!((&entry["recommended"], &entry["runs"]), (&json!(FASTEST), &json!(2)));
    assert_eq!(entry["solutions"][FASTEST]["scale_factor"], scale(&merged, FASTEST));
}

#[test]
fn both_scales_reach_a_merge_the_database_and_the_hwdb() {
    let scratch = Scratch::new();
    for (name, seed) in [("a.json", 1), ("b.json", 2)] {
        scratch.simulate(name, &Drive::made_up(40.0), Approach::Search, seed);
    }
    scratch.succeed("-r m.json merge a.json b.json");
    let [_, model] = ["a.json", "m.json"].map(|file| {
        let result = tuned(&scratch, file, "summary");
        let solution = &result["solutions"][FASTEST];
        let (reads, writes) = (solution["read_scale"].as_f64().unwrap(), scale(&result, FASTEST));
        assert!(reads > 0.85 && writes < 0.6, "{solution}");
        for (key, wanted) in [("rbps", reads), ("rrandiops", reads), ("wbps", writes), ("wrandiops", writes)]
        {
            let share =
                solution["model"][key].as_f64().unwrap() / result["base_model"][key].as_f64().unwrap();
            assert!((share - wanted).abs() < 1e-3, "{key} of {file}: {share}");
        }
        solution["model"].clone()
    });
    scratch.succeed("db add db a.json b.json --allow-emulated");
    scratch.succeed("db build db -o site --allow-emulated --allow-doubtful");
    assert_eq!(scratch.read_json("site/index.json")["drives"][0]["solutions"][FASTEST]["model"], model);
    let exported = &scratch.json("summary -r site/90-iocost-tune.hwdb")["parameters"][0];
    assert_eq!(exported["solutions"][FASTEST]["model"], model);
}

#[test]
fn no_solution_of_a_merge_is_over_the_scale_at_which_a_writer_outran_one_of_its_disks() {
    let scratch = Scratch::new();
    for (name, seed) in [("a.json", 1), ("b.json", 2)] {
        scratch.simulate(name, &Drive::made_up(40.0), Approach::Search, seed);
    }
    let mut jobs = scratch.read_json("a.json");
    jobs[2]["result"]["search"]["write_ceiling"] = 20.0.into();
    scratch.write("a.json", jobs.to_string());
    scratch.succeed("-r m.json merge a.json b.json");
    let merged = tuned(&scratch, "m.json", "summary");
    for name in [CAUTIOUS, FASTEST, "bandwidth"] {
        assert!((0.19..0.21).contains(&scale(&merged, name)), "{name} in {merged}");
    }
    let interval = &merged["solutions"][FASTEST]["scale_interval"];
    assert!(interval[0].as_f64() < Some(0.19) && interval[1].as_f64() > Some(0.21), "{interval}");
}

#[test]
fn a_high_p99_rules_a_solution_out_and_lowers_only_the_neighbours_direction() {
    let scratch = Scratch::new();
    scratch.simulate("r.json", &Drive::made_up(40.0), Approach::Search, 1);
    let scales = |file: &str| {
        let result = tuned(&scratch, file, "summary");
        ["read_scale", "scale"].map(|key| result["solutions"][FASTEST][key].as_f64().unwrap())
    };
    // The reader's check comes first.
    for (check, factors) in [[0.85, 1.0], [1.0, 0.85]].into_iter().enumerate() {
        let mut jobs = scratch.read_json("r.json");
        jobs[2]["result"]["verifications"][0]["latency"][check]["passed"] = false.into();
        scratch.write("slow.json", jobs.to_string());
        assert_eq!(tuned(&scratch, "slow.json", "summary")["recommended"], Value::Null);
        scratch.succeed("-r slow.json solve iocost-tune");
        for ((now, before), factor) in scales("slow.json").into_iter().zip(scales("r.json")).zip(factors) {
            assert!((now - factor * before).abs() < 1e-3, "check {check}: {before} became {now}");
        }
    }
    // Beside reads, this disk keeps a seventh of its write speed.
    let mut jobs = scratch.read_json("slow.json");
    jobs[2]["result"]["model_checks"] = json!([{"load": "random 4 KiB reads beside writes", "ratio": 0.25}]);
    jobs[0]["record"]["isobench"]["baseline"]["checks"] = jobs[2]["result"]["model_checks"].clone();
    scratch.write("slow.json", jobs.to_string());
    scratch.succeed("-r slow.json solve iocost-tune");
    assert!((scales("slow.json")[1] - 0.8 / 7.0).abs() < 1e-3, "{:?}", scales("slow.json"));
}

#[test]
fn an_older_file_keeps_its_recommendation_until_it_is_solved_again() {
    let scratch = Scratch::with_result();
    assert_eq!(tuned(&scratch, "r.json.gz", "summary")["recommended"], CAUTIOUS);
    scratch.succeed("-r r.json.gz solve iocost-tune");
    assert_eq!(tuned(&scratch, "r.json.gz", "summary")["recommended"], FASTEST);
}

#[test]
fn the_two_methods_are_not_comparable() {
    let scratch = with_search();
    scratch.copy_in(&test_data(common::FORMAT_1), "old.json.gz");
    let shown = scratch.succeed("compare old.json.gz r.json.gz").stdout;
    assert!(["not comparable", "method 1", "method 2"].iter().all(|text| shown.contains(text)), "{shown}");
}

#[test]
fn an_unfinished_file_of_method_1_opens_and_says_to_start_anew() {
    let scratch = Scratch::new();
    scratch.copy_in(&test_data(UNFINISHED_FORMAT_1), "r.json.gz");
    let (before, shown) = (scratch.bytes("r.json.gz"), scratch.succeed("-r r.json.gz format"));
    assert!(shown.stdout.contains("rbps=") && shown.stderr.contains("start anew"), "{shown:?}");
    scratch.fail("-r r.json.gz tune --lab --quick", 1, "start anew");
    assert!(scratch.bytes("r.json.gz") == before);
}

#[test]
fn a_changed_default_strands_no_file_but_another_load_does() {
    let scratch = Scratch::new();
    scratch.copy_in(&test_data(FORMAT_2), "r.json.gz");
    scratch.give_current_method("r.json.gz");
    let changed = |key: &str, factor: u64| {
        let mut jobs = scratch.read_json("r.json.gz");
        for job in jobs.as_array_mut().unwrap() {
            let value = job.pointer_mut(&format!("/record/isobench/origin/profile/{key}")).unwrap();
            *value = json!(value.as_u64().unwrap() * factor);
        }
        scratch.write("other.json", jobs.to_string());
        let is_comparable = scratch.json("compare r.json.gz other.json")["comparable"] == true;
        let resumed = scratch.run("-r other.json --lab --lab-disk flash --quick --dry-run tune");
        (is_comparable, resumed.code == Some(0))
    };
    assert_eq!(changed("sizing/window_seconds", 2), (true, true));
    assert_eq!(changed("service/rps_max", 2), (false, false));
}
