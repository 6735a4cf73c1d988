//! Whatever is done to a result, no output offers parameters that the judge refuses.

use std::cell::Cell;

use isobench_analysis::trust::{IntendedUse, Judged, MeasuredOn, Params, Waivers, judge};
use isobench_db::{Catalog, HwdbOptions, Output};
use isobench_model::job::Job;
use isobench_report::{Invocation, JobsDocument, Layout};
use isobench_resctl::file;
use isobench_resctl::text::render;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::common::Scratch;
use crate::support::Run;
use crate::{good, holding};

const NAMES: [&str; 5] = ["isolation", "isolated-bandwidth", "bandwidth", "naive", "rlat-99-q3"];

#[derive(Clone, Debug)]
enum Mutation {
    Test(&'static str, &'static str),
    OfSolution(&'static str, (&'static str, Value)),
    OfRun(&'static str, Value),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let (name, outcomes) =
        (|| select(NAMES.to_vec()), vec!["protected", "disturbed", "starved", "could-not-tell"]);
    let of_solution = vec![
        ("isol", json!(0.6)),
        ("qos/rlat", json!(0)),
        ("qos/min", json!(0.5)),
        ("qos/max", json!(400)),
        ("model/wbps", json!(0)),
    ];
    let of_run = vec![
        ("/result/isol_thr", json!(0.0)),
        ("/result/isol_thr", json!(0.999)),
        ("/result/recommendation", json!("bandwidth")),
        ("/sysinfo/sysreqs_missed", json!({"Swap": []})),
        ("/sysinfo/sysreqs_report/scr_dev", json!("vda")),
        ("/sysinfo/sysreqs_report/scr_dev_model", json!("<UNKNOWN>")),
    ];
    prop_oneof![
        3 => (name(), select(outcomes)).prop_map(|(name, outcome)| Mutation::Test(name, outcome)),
        2 => (name(), select(of_solution)).prop_map(|(name, change)| Mutation::OfSolution(name, change)),
        1 => select(of_run).prop_map(|(pointer, value)| Mutation::OfRun(pointer, value)),
    ]
}

fn mutated(run: Run, mutation: &Mutation) -> Run {
    match mutation.clone() {
        Mutation::Test(name, outcome) => run.tested(name, outcome),
        Mutation::OfSolution(name, (key, value)) => {
            run.with(&format!("/result/solutions/{name}/{key}"), value)
        }
        Mutation::OfRun(pointer, value) => run.with(pointer, value),
    }
}

/// Returns how many solutions the judge refused.
fn check_outputs(job: &Job) -> usize {
    let (result, measured_on, jobs) = (job.tuned().unwrap(), MeasuredOn::of(job), std::slice::from_ref(job));
    let hwdb = render(job, Layout::Hwdb { by_firmware: true, force: false }).unwrap();
    let figures = json!(JobsDocument::of(&[(job, Layout::SUMMARY)]).unwrap())["jobs"][0].take();
    let (summary, page) =
        (render(job, Layout::SUMMARY).unwrap(), isobench_report::document(jobs, None).html());
    let closing = isobench_report::recommendation(job, result, &Invocation::of(job, None));
    let mut refused = 0;
    for (name, solution) in &result.solved.solutions {
        let by_hwdb = judge(Params::Solved(result, solution), IntendedUse::Hwdb(&measured_on))
            .overridden(name, Waivers::default());
        let property = format!("IOCOST_MODEL_{}=", name.to_uppercase().replace('-', "_"));
        assert_eq!(hwdb.contains(&property), by_hwdb.is_ok(), "{name}: {hwdb}");
        let Some(defect) = result.defect(solution) else { continue };
        refused += 1;
        assert!(figures["solutions"][name]["unsafe"] == defect && figures["recommended"] != *name);
        assert!(summary.contains(&format!("  qos: {}\n  UNSAFE: {defect}\n", solution.qos)), "{summary}");
        assert!(page.contains(&format!(". {name} (unsafe)")), "{name}");
        if name == result.default_solution() {
            for text in [&page, &closing] {
                assert!(!text.contains("model=linear") && !text.contains(" protect --persist"), "{text}");
            }
        }
    }
    refused
}

/// The database solves again, so its own result is what the judge is asked about.
fn check_database(scratch: &Scratch) -> bool {
    let Ok(catalog) = Catalog::read(&scratch.path(""), isobench_analysis::tune::solve, None) else {
        return false;
    };
    let folder = scratch.path("out");
    let index = Output::claim(&folder, &catalog, false)
        .unwrap()
        .write(&catalog, HwdbOptions { takes_doubtful: true, ..HwdbOptions::default() })
        .unwrap();
    let (entry, hwdb) =
        (&index.drives[0], String::from_utf8(scratch.bytes("out/90-iocost-tune.hwdb")).unwrap());
    let job = file::load(&folder.join(entry.result_file())).unwrap().pop().unwrap();
    let (result, submitted) = (job.tuned().unwrap(), scratch.read_json("r.json")[0]["result"].take());
    assert_eq!(result.verifications.len(), submitted["verifications"].as_array().unwrap().len());
    assert!(
        IntendedUse::Database(&MeasuredOn::of(&job), result.measured.base.model)
            .safety_report()
            .objections
            .is_empty()
    );
    for (name, solution) in &result.solved.solutions {
        let property = format!("IOCOST_MODEL_{}=", name.to_uppercase().replace('-', "_"));
        let is_safe = result.defect(solution).is_none();
        assert_eq!(
            (entry.solutions.contains_key(name), hwdb.contains(&property)),
            (is_safe, is_safe),
            "{name}"
        );
    }
    check_outputs(&job);
    true
}

#[test]
fn no_output_offers_what_the_judge_refuses() {
    let config = ProptestConfig {
        cases: 80,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let (refused, built) = (Cell::new(0), Cell::new(0));
    let outcome = TestRunner::new(config).run(&prop::collection::vec(mutation(), 1..4), |mutations| {
        let scratch = holding(&mutations.iter().fold(good(), mutated));
        if let Ok(jobs) = file::load(&scratch.path("r.json")) {
            refused.set(refused.get() + check_outputs(&jobs[0]));
        }
        built.set(built.get() + usize::from(check_database(&scratch)));
        Ok(())
    });
    outcome.unwrap();
    assert!(refused.get() > 80 && built.get() > 40, "{refused:?} {built:?}");
}
