//! Every rendering of jobs as isobench writes them.

#![allow(clippy::unwrap_used)]

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{Rules, Solve, collect};
use isobench_model::dist::{Dist, LatencyTable, ReadWrite, Reports, Table};
use isobench_model::extension::{AdaptiveSweep, Extension, Origin, Provenance, Warning, WarningKind};
use isobench_model::iocost::{Model, Qos, QosOverride};
use isobench_model::job::{Job, JobData};
use isobench_model::lab_disk::{LabDisk, Preset};
use isobench_model::percentile::Percentile::{P05, P50, P99, P100};
use isobench_model::percentile::Statistic::{At, Mean};
use isobench_model::profile::Profile;
use isobench_model::records::*;
use isobench_model::service::HashdParams;
use isobench_model::sysinfo::{Sysinfo, SystemReport};
use isobench_model::tune::{OffProbe, TuneResult};
use isobench_model::units::{Bytes, Seconds, Span, UnixTime};
use isobench_report::{Invocation, JobsDocument, Layout, demo_comparison};
use isobench_resctl::grammar;
use isobench_resctl::text::render;
use serde_json::{Value, json};

const MODEL: Model = Model {
    rbps: 10_000_000,
    rseqiops: 600,
    rrandiops: 600,
    wbps: 10_000_000,
    wseqiops: 500,
    wrandiops: 500,
};
const PERIOD: Span = Span(UnixTime(1_710_475_280), UnixTime(1_710_475_816));
const ORIGIN: &str = "Origin: emulated, profile lab-quick, lab disk iops=600,bps=10M\n";
const HASHD: HashdParams = HashdParams {
    hash_size: Bytes::kib(16),
    rps_max: 100,
    mem_size: Bytes::mib(400),
    mem_frac: 0.5,
    chunk_pages: 2,
    fake_cpu_load: true,
};

fn extension(warning: &str) -> Option<Extension> {
    let (lab_disk, profile) = (Some(LabDisk::default()), Profile::new(true, true));
    let mut extension = Extension::new(Origin {
        host: None,
        provenance: Provenance::Emulated,
        lab_disk,
        method_version: 1,
        profile,
    });
    extension.warnings.push(Warning { kind: WarningKind::CpuBound, text: warning.to_owned() });
    Some(extension)
}

fn job(spec: &str, data: JobData) -> Job {
    let report =
        SystemReport { scr_devnr: (254, 0), scr_dev: "vda\x1b[2J".into(), ..SystemReport::default() };
    let sysinfo = Sysinfo {
        bench_version: "0.1.0 isobench".into(),
        sysreqs_report: Some(report),
        ..Sysinfo::default()
    };
    Job { spec: grammar::job_spec(spec).unwrap(), period: PERIOD, sysinfo, data }
}

fn summary(job: &Job) -> String {
    render(job, Layout::SUMMARY).unwrap()
}

fn json(jobs: &[&Job]) -> Value {
    let shown: Vec<_> = jobs.iter().map(|job| (*job, Layout::SUMMARY)).collect();
    serde_json::to_value(JobsDocument::of(&shown).unwrap()).unwrap()
}

fn recommendation(job: &Job) -> String {
    isobench_report::recommendation(job, job.tuned().unwrap(), &Invocation::of(job, None))
}

fn dist(value: f64) -> Dist {
    Table([At(P05), At(P99), At(P100), Mean].map(|key| (key, value)).into())
}

fn latencies() -> ReadWrite<LatencyTable> {
    ReadWrite::from_fn(|_| Table([P50, P99, P100].map(|key| (key, dist(0.002))).into()))
}

fn hog(isol: f64) -> HogResult {
    HogResult {
        isol: dist(isol),
        lat_imp: dist(0.08),
        work_csv: 0.5,
        iolat: latencies(),
        ..HogResult::default()
    }
}

fn storage() -> (StorageRecord, StorageResult) {
    let record = StorageRecord {
        period: PERIOD,
        final_mem_probe_periods: vec![PERIOD],
        base_hashd_knobs: HASHD,
        mem: Default::default(),
        mem_usages: Vec::new(),
        mem_sizes: Vec::new(),
        extension: extension("slow\nCPU"),
    };
    let result = StorageResult {
        mem_offload_factor: 1.25,
        mem_usage: Bytes::mib(160),
        mem_usage_stdev: Bytes(0),
        mem_size: Bytes::mib(200),
        mem_size_stdev: Bytes(0),
        all_rstat: Default::default(),
        final_rstat: Default::default(),
        iolat: latencies(),
        nr_reports: Reports(99, 1),
    };
    (record, result)
}

fn hog_tuning(isol: f64) -> (ProtectionRecord, ProtectionResult) {
    let tuning = HogTuneRecord {
        period: PERIOD,
        base_period: PERIOD,
        isol_pct: P05,
        isol_thr: 0.9,
        final_run: None,
        final_size: (isol >= 0.9).then_some(Bytes::mib(180)),
    };
    let scenarios = vec![ScenarioResult::MemHogTune(HogTuneResult { final_run: Some(hog(isol)) })];
    (
        ProtectionRecord {
            scenarios: vec![ScenarioRecord::MemHogTune(tuning)],
            extension: extension("slow\nCPU"),
        },
        ProtectionResult { scenarios, combined_mem_hog: None },
    )
}

fn protection(id: &str, isol: f64) -> Job {
    let record = ProtectionRecord { scenarios: Vec::new(), extension: extension("slow\nCPU") };
    let result = ProtectionResult { scenarios: Vec::new(), combined_mem_hog: Some(hog(isol)) };
    job(&format!("protection:id={id}"), JobData::Protection(record, result))
}

/// Probes at falling vrates with the given isolation, and a skipped one.
fn sweep(isols: &[f64]) -> (QosRecord, QosResult) {
    let probe = |(&isol, vrate): (&f64, f64)| {
        let (ovr, stor, prot) = (QosOverride::pinned(vrate), storage(), hog_tuning(isol));
        let result = QosRunResult {
            stor: stor.1,
            prot: prot.1,
            adjusted_mem_size: None,
            adjusted_mem_offload_factor: (isol >= 0.9).then_some(1.125),
            adjusted_mem_offload_delta: (isol >= 0.9).then_some(0.125),
            vrate: dist(vrate),
            iolat: latencies(),
            nr_reports: Reports(100, 0),
        };
        (
            Some(QosRun { period: PERIOD, ovr, qos: ovr.apply(Qos::default()), stor: stor.0, prot: prot.0 }),
            Some(result),
        )
    };
    let (runs, results) = isols.iter().zip([80.0, 60.0, 40.0, 20.0]).map(probe).chain([(None, None)]).unzip();
    let record = QosRecord {
        base_model: MODEL,
        base_qos: Qos::default(),
        mem_profile: None,
        dither_dist: None,
        runs,
        inc_runs: Vec::new(),
        extension: extension("a probe was retried"),
    };
    (record, QosResult { runs: results })
}

fn tune(isols: &[f64]) -> Job {
    tune_with(isobench_resctl::classic::solve, isols)
}

fn tune_with(solver: Solve, isols: &[f64]) -> Job {
    let (request, sweep) = (Rules::default(), sweep(isols));
    let measured = collect(&request, &sweep.0, &sweep.1);
    let result = TuneResult { solved: solver(&measured, &[], &request).unwrap(), ..measured.into() };
    job(
        "iocost-tune",
        JobData::Tune(
            TuneRecord { qos_props: Vec::new(), dfl_qos: false, extension: extension("slow\nCPU") },
            result,
        ),
    )
}

fn one_of_each() -> [Job; 7] {
    let params = IocostParamsRecord {
        devnr: "254:0".into(),
        model: MODEL,
        qos: Qos::default(),
        extension: extension("slow\nCPU"),
    };
    let (storage, tuning, sweep) = (storage(), hog_tuning(0.95), sweep(&[0.5, 0.95]));
    [
        job("iocost-params", JobData::IocostParams(params)),
        job(
            "hashd-params:log-bps=2M",
            JobData::HashdParams(HashdRecord { params: HASHD, extension: extension("slow\nCPU") }),
        ),
        job("storage", JobData::Storage(storage.0, storage.1)),
        protection("on", 0.95),
        job("protection::scenario=mem-hog-tune,size-max=200M", JobData::Protection(tuning.0, tuning.1)),
        job("iocost-qos", JobData::Sweep(sweep.0, Some(sweep.1))),
        tune(&[0.9375; 4]),
    ]
}

#[track_caller]
fn assert_shows(text: &str, parts: &[&str]) {
    println!("{text}");
    for part in parts {
        assert!(text.contains(part), "no {part:?} in the text above");
    }
}

#[test]
fn every_summary_shows_its_origin_warnings_and_figures_with_nothing_unescaped() {
    let figures: [&[&str]; 7] = [
        &["[iocost-params 0.1.0 result] 2024-03-15 04:01:20 - 04:10:16", "iocost model: rbps=10000000"],
        &["log_bps=2.0M", "Result: hash_size=16.0K rps_max=100 mem_actual=200M chunk_pages=2 fake_cpu_load"],
        &["factor=1.250@0 usage/stdev=160M/0 size/stdev=200M/0 missing=1.00%", "R p50=2.0m:0/2.0m"],
        &["result] \"on\" ", "Result: isol=95.00:0% lat_imp=8.00%:0 work_csv=50.00% missing=0%"],
        &["size=0-200M", "hashd memory size 180M/200M can be protected at isol-05 >= 90.00%"],
        &[
            "[min=80.00] [max=80.00]",
            "[00]   1.250     FAIL      50.0",
            "[02]  SKIP",
            "Warning: a probe was retried",
        ],
        &[
            "Solver: classic",
            "[isolation] aMOF-delta=min",
            "[rlat-99-q1] no solution: rlat-99-mean does not rise",
        ],
    ];
    for (job, figures) in one_of_each().iter().zip(figures) {
        let text = summary(job);
        assert_shows(&text, &[figures, &[ORIGIN]].concat());
        assert_eq!(text.matches("Warning: slow\\nCPU\n").count(), 1);
        assert!(text.chars().all(|c| c == '\n' || !c.is_control()));
    }
}

#[test]
fn an_unfinished_job_has_no_summary_and_no_figures() {
    let job = job("storage", JobData::Unfinished(None));
    assert_eq!(summary(&job), "");
    let document: Value = json(&[&job]);
    assert_eq!((&document["jobs"][0]["finished"], document["jobs"][0].get("mof")), (&json!(false), None));
}

#[test]
fn a_lab_recommendation_gives_the_lines_and_forbids_their_use() {
    let model = "rbps=8000000 rseqiops=480 rrandiops=480 wbps=8000000 wseqiops=400 wrandiops=400";
    let parts = [
        ORIGIN,
        "Warning: slow\\nCPU",
        "80.00%  1.250  1.125  93.75%  recommended",
        &format!("'254:0 ctrl=user model=linear {model}' > /sys/fs/cgroup/io.cost.model"),
        "'254:0 enable=1 ctrl=user rpct=0.00 rlat=2000 wpct=0.00 wlat=25000 min=100.00 max=100.00'",
        "Do not apply them to a real one",
        "without --quick",
    ];
    assert_shows(&recommendation(&tune(&[0.9375; 4])), &parts);
}

#[test]
fn the_end_of_tune_has_the_benefit_the_price_and_commands_with_the_same_flags() {
    let mut job = tune(&[0.9375; 4]);
    job.extension_mut().unwrap().origin.method_version = isobench_model::extension::METHOD_VERSION;
    job.extension_mut().unwrap().adaptive =
        Some(AdaptiveSweep { budget: Seconds(600.0), spent: Seconds(1.0), shard: None });
    job.extension_mut().unwrap().origin.lab_disk = Some(Preset::Flash.into());
    job.tuned_mut().unwrap().measured.off = Some(OffProbe { amof: None, isol: Some(0.25) });
    let flags = [("-M", "8".to_owned()), ("--mem-margin", "0.3".to_owned())];
    let invocation = Invocation::of(&job, Some("my run.json")).with(flags);
    let parts = [
        "Request rate kept (isol-05)         25.0%      93.8%",
        "Throughput given up                  none      20.0%",
        "isobench --lab --lab-disk flash -M 8 --mem-margin 0.3 --quick -r 'my run.json' tune --budget 20m\n",
    ];
    assert_shows(&isobench_report::recommendation(&job, job.tuned().unwrap(), &invocation), &parts);
}

#[test]
fn a_robust_solution_shows_its_interval_and_verdict_wherever_it_is() {
    let job = tune_with(isobench_analysis::tune::solve, &[0.9375; 4]);
    let result: TuneResult = job.tuned().cloned().unwrap();
    let (low, high) = result.recommended().unwrap().scale_interval.unwrap();
    let interval = format!("{:.1}-{:.1}%", 100.0 * low, 100.0 * high);
    assert_shows(&summary(&job), &["Solver: robust", &interval, "needs more data"]);
    assert_shows(&recommendation(&job), &[&interval, "needs more data"]);
    assert_shows(&json(&[&job]).to_string(), &["scale_interval", "verdict"]);
}

#[test]
fn nothing_is_recommended_without_a_safe_solution() {
    // The isolation curve has a plateau under the threshold, which the cutoff goes past.
    let unsafe_job = tune(&[0.5, 0.9375, 0.625]);
    assert_shows(&summary(&unsafe_job), &["UNSAFE: misses its threshold"]);
    for (job, reason) in [(unsafe_job, "misses its threshold"), (tune(&[0.95]), "too few points")] {
        let text = recommendation(&job);
        assert_shows(&text, &["No solution is recommended: ", reason, "Next, "]);
        assert!(!text.contains("io.cost") && !text.contains("\nOr "));
    }
}

#[test]
fn the_demo_sets_both_sides_in_one_table() {
    let text = demo_comparison(&protection("off", 0.455), &protection("on", 0.952)).unwrap();
    assert_shows(&text, &[ORIGIN, "Warning (iocost on): slow", "isol          45.50%      95.20%"]);
    let error = demo_comparison(&protection("off", 0.4), &one_of_each()[4]).unwrap_err();
    assert!(error.to_string().contains("no mem-hog scenario"));
}

#[test]
fn the_json_holds_the_headline_figures() {
    let document: Value = json(&one_of_each().each_ref());
    let lab_disk = json!({"iops": 600, "bps": 10 << 20});
    let expected = [
        (
            "/0/origin",
            json!({"provenance": "emulated", "profile": "lab-quick", "lab_disk": lab_disk, "host": null}),
        ),
        ("/0/model/rseqiops", json!(600)),
        ("/1/footprint", json!(200 << 20)),
        ("/2/mof", json!(1.25)),
        ("/3/mem_hog/isol/mean", json!(0.95)),
        ("/4/mem_hog_tune/0/footprint", json!(180 << 20)),
        ("/5/probes/0/amof", Value::Null),
        ("/5/probes/1/vrate", json!(60.0)),
        ("/5/skipped", json!(1)),
        ("/6/recommended", json!("isolation")),
        ("/6/solutions/isolation/scale", json!(0.8)),
    ];
    for (pointer, value) in expected {
        assert_eq!(document["jobs"].pointer(pointer), Some(&value), "{pointer}");
    }
}
