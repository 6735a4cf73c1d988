//! Renders resctl-bench's public results, in the folder that `ISOBENCH_DATA` names.

#![allow(clippy::unwrap_used)]

use std::path::PathBuf;
use std::{env, fs};

use isobench_analysis::trust::Judged;
use isobench_model::spec::Kind;
use isobench_report::{Invocation, JobsDocument, Layout, recommendation};
use isobench_resctl::file;
use isobench_resctl::text::render;

#[test]
#[ignore = "needs the public results"]
fn every_public_result_renders() {
    let root = env::var_os("ISOBENCH_DATA").expect("set ISOBENCH_DATA");
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries(PathBuf::from(root).join("2.2")).filter(|path| path.is_dir()).flat_map(entries);
    let paths: Vec<PathBuf> = files.filter(|path| path.to_string_lossy().ends_with(".json.gz")).collect();
    assert!(!paths.is_empty(), "ISOBENCH_DATA holds no 2.2 results");
    for path in paths {
        let jobs = file::load(&path).unwrap();
        let text: String = jobs.iter().map(|job| render(job, Layout::SUMMARY).unwrap() + "\n").collect();
        let tune = jobs.iter().find(|job| job.spec.kind == Kind::IocostTune).unwrap();
        let result = tune.tuned().unwrap();
        let closing = recommendation(tune, result, &Invocation::of(tune, None));
        println!("{}\n{text}{closing}", path.display());

        assert!(text.contains("[00] QoS: iocost=off") && text.contains("Solver: resctl-bench"));
        assert!(
            result
                .solved
                .solutions
                .values()
                .all(|solution| text.contains(&format!("model: {}\n", solution.model)))
        );
        assert_eq!(closing.contains("may protect"), result.recommended().is_some());
        let shown: Vec<_> = jobs.iter().map(|job| (job, Layout::SUMMARY)).collect();
        let document = serde_json::to_string_pretty(&JobsDocument::of(&shown).unwrap()).unwrap();
        assert!(document.len() < 40_000 && document.contains("\"probes\""));
    }
}
