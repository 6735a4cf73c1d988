//! The solver against resctl-bench's public results, in the folder that `ISOBENCH_DATA` names.

#![allow(clippy::unwrap_used)]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use isobench_analysis::tune::{Rules, collect, solve};
use isobench_model::iocost::{Model, Qos};
use isobench_model::records::{QosRecord, QosResult};
use isobench_model::series::{Point, Series, SeriesName};
use isobench_model::spec::Kind;
use isobench_model::tune::{Measurements, Solution, Solutions, TuneResult};
use isobench_resctl::{file, grammar};

struct Run {
    path: PathBuf,
    stored: TuneResult,
    sweep: (QosRecord, QosResult),
}

static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
    let root = env::var_os("ISOBENCH_DATA").expect("set ISOBENCH_DATA");
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries(PathBuf::from(root).join("2.2")).filter(|path| path.is_dir()).flat_map(entries);
    let is_result = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("result-") && name.ends_with(".json.gz")
    };
    let load = |path: PathBuf| {
        let jobs = file::load(&path).unwrap();
        let job = |kind| jobs.iter().find(|job| job.spec.kind == kind).unwrap();
        let sweep =
            job(Kind::IocostQos).sweep().map(|(record, result)| (record.clone(), result.clone())).unwrap();
        Run { stored: job(Kind::IocostTune).tuned().cloned().unwrap(), sweep, path }
    };
    let runs: Vec<Run> = files.filter(is_result).map(load).collect();
    assert!(!runs.is_empty(), "ISOBENCH_DATA holds no 2.2 results");
    runs
});

fn request(spec: &str) -> Rules {
    isobench_resctl::grammar::rules(&grammar::job_spec(spec).unwrap()).unwrap()
}

fn solved_from_samples(run: &Run) -> Solutions {
    isobench_resctl::classic::solve(&run.stored.measured, &[], &request("iocost-tune")).unwrap()
}

fn same_parameters(got: &Solution, want: &Solution) -> bool {
    let whole = |Solution { model, qos, .. }: &Solution| {
        let Model { rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops } = *model;
        [rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops, qos.rlat.0, qos.wlat.0]
    };
    let percents = |Qos { rpct, wpct, min, max, .. }: Qos| [rpct, wpct, min, max];
    whole(got).iter().zip(whole(want)).all(|(a, b)| a.abs_diff(b) <= 1)
        && percents(got.qos).iter().zip(percents(want.qos)).all(|(a, b)| (a - b).abs() <= 0.011)
}

fn close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(b.abs()) + 1e-15
}

fn same_points(got: &[Point], want: &[Point]) -> bool {
    got.len() == want.len() && got.iter().zip(want).all(|(a, b)| close(a.x, b.x) && close(a.y, b.y))
}

#[test]
#[ignore = "needs the public results"]
fn every_public_parameter_comes_back() {
    for run in RUNS.iter() {
        let (got, want) = (solved_from_samples(run), &run.stored.solved.solutions);
        assert!(got.solutions.keys().eq(want.keys()), "{:?}: {:?}", run.path, got.unsolved);
        assert_eq!(got.solutions.len() + got.unsolved.len(), 8);
        for (name, want) in want {
            let got = &got.solutions[name];
            assert!(same_parameters(got, want), "{:?} {name}:\n{got:?}\n{want:?}", run.path);
            assert_eq!(got.target, want.target);
        }
    }
    println!("parity on {} runs", RUNS.len());
}

#[test]
#[ignore = "needs the public results"]
fn every_public_curve_comes_back() {
    let mut differences = Vec::new();
    for run in RUNS.iter() {
        for (name, got) in solved_from_samples(run).series {
            let want = &run.stored.solved.series[&name];
            let same = same_points(&got.lines.points, &want.lines.points)
                && got.data == want.data
                && close(got.error, want.error);
            if !same {
                let fit = |series: &Series| (series.lines.points.clone(), series.data.len(), series.error);
                differences.push(format!("{:?} {name}:\n{:?}\n{:?}", run.path, fit(&got), fit(want)));
            }
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}

#[test]
#[ignore = "needs the public results"]
fn the_robust_solver_offers_no_public_drive_what_misses_its_threshold() {
    for Run { path, stored, .. } in RUNS.iter() {
        let result =
            TuneResult { solved: solve(&stored.measured, &[], &Rules::default()).unwrap(), ..stored.clone() };
        assert_eq!(result.solved.solutions.len() + result.solved.unsolved.len(), 8, "{path:?}");
        assert!(
            result.solved.solutions.values().all(|solution| !result.measured.misses_threshold(solution)),
            "{path:?}"
        );
    }
}

#[test]
#[ignore = "needs the public results"]
fn collecting_gives_the_public_samples() {
    for Run { path, stored, sweep } in RUNS.iter() {
        let (got, stored) = (collect(&request("iocost-tune"), &sweep.0, &sweep.1), &stored.measured);
        let head = |measured: &Measurements| (measured.base, measured.mem_profile, measured.criterion);
        assert_eq!(head(&got), head(stored), "{path:?}");
        assert!(got.samples.keys().eq(stored.samples.keys()), "{path:?}");
        for (name, samples) in &got.samples {
            let want = stored.samples_of(*name);
            assert!(same_points(samples, want), "{path:?} {name}:\n{samples:?}\n{want:?}");
        }
    }
}

#[test]
#[ignore = "needs the public results"]
fn series_that_are_asked_for_or_needed_are_collected_from_public_runs() {
    let request =
        request("iocost-tune:missing,isol-mean,isol-50:name=a,wlat-90=q1:name=b,vrate=50-80,rpct=95");
    for Run { path, sweep, .. } in RUNS.iter() {
        let got = collect(&request, &sweep.0, &sweep.1);
        let count = |name| got.samples[&SeriesName::parse(name).unwrap()].len();
        for name in ["missing", "isol-mean", "wlat-90-mean", "rlat-95-mean"] {
            assert_eq!(count(name), count("MOF"), "{path:?} {name}");
        }
        assert_eq!(count("isol-50"), count("isol"));
        assert_eq!(
            isobench_resctl::classic::solve(&got, &[], &request).unwrap().solutions["b"].qos.rpct,
            95.0
        );
    }
}
