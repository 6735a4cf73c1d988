//! Merging runs of a made-up drive whose knee is known.

#![allow(clippy::unwrap_used)]

use isobench_analysis::merge::{MergeError, MergeOptions, Merger};
use isobench_model::extension::{Extension, Origin, Provenance};
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::job::{Job, JobData};
use isobench_model::percentile::Percentile;
use isobench_model::profile::Profile;
use isobench_model::records::{Fate, SourceFate, TuneRecord};
use isobench_model::series::{Point, SeriesName, sorted};
use isobench_model::spec::{JobSpec, Kind, parse_group};
use isobench_model::sysinfo::{Requirement, Sysinfo, SystemReport, UdevNames};
use isobench_model::tune::{Measurements, TuneResult};
use isobench_model::units::{Bytes, Span, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MODEL: Model = Model {
    rbps: 2_000_000_000,
    rseqiops: 300_000,
    rrandiops: 250_000,
    wbps: 1_000_000_000,
    wseqiops: 80_000,
    wrandiops: 60_000,
};
/// The vrate of [`MODEL`] beyond which the drive protects less than it can carry.
const KNEE: f64 = 50.0;

#[derive(Clone)]
struct Run {
    name: String,
    id: Option<String>,
    sysinfo: Sysinfo,
    extension: Option<Extension>,
    result: TuneResult,
    at: u64,
}

/// A run that took the drive to be `speed` times as fast as [`MODEL`]. `number` shifts its sweep.
fn run(number: u32, speed: f64) -> Run {
    let series = |y: fn(f64) -> f64| {
        let vrates = (2..25).map(|step| 5.0 * f64::from(step) + (f64::from(number) * 1.618).rem_euclid(5.0));
        sorted(vrates.map(|x| Point { x, y: y(x * speed) }))
    };
    let data = [
        ("MOF", series(|x| 1.2 + x / 200.0)),
        ("aMOF", series(|x| 1.19 + x.min(KNEE) / 200.0)),
        ("aMOF-delta", series(|x| 0.01 + (x - KNEE).max(0.0) / 200.0)),
        ("isol", series(|_| 0.97)),
    ];
    let system =
        SystemReport { scr_dev_model: "Drive".into(), scr_dev_fwrev: "A1".into(), ..SystemReport::default() };
    Run {
        name: format!("run-{number}"),
        id: None,
        sysinfo: Sysinfo {
            bench_version: "2.2.6".into(),
            sysreqs_report: Some(system),
            ..Sysinfo::default()
        },
        extension: None,
        result: Measurements {
            base: IocostParams { model: MODEL.scaled(speed), ..IocostParams::default() },
            mem_profile: Some(16),
            samples: data.map(|(name, samples)| (SeriesName::parse(name).unwrap(), samples)).into(),
            ..Measurements::default()
        }
        .into(),
        at: number.into(),
    }
}

impl Run {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn job(&self) -> Job {
        let record = TuneRecord { qos_props: Vec::new(), dfl_qos: true, extension: self.extension.clone() };
        let spec = JobSpec { id: self.id.clone(), ..JobSpec::new(Kind::IocostTune) };
        let (period, data) =
            (Span(UnixTime(self.at), UnixTime(self.at)), JobData::Tune(record, self.result.clone()));
        Job { spec, period, sysinfo: self.sysinfo.clone(), data }
    }
}

fn merger(runs: &[Run], options: MergeOptions) -> Merger {
    let mut merger = Merger::new(options);
    runs.iter().for_each(|run| merger.add(&run.name, &[run.job()]));
    merger
}

fn merge(runs: &[Run]) -> Vec<Job> {
    merger(runs, MergeOptions::default()).finish(isobench_analysis::tune::solve).unwrap()
}

fn tuned(merged: &[Job]) -> TuneResult {
    merged[1].tuned().cloned().unwrap()
}

fn verdicts(merged: &[Job]) -> Vec<SourceFate> {
    let JobData::MergeInfo(record) = &merged[0].data else { panic!("no merge") };
    record.verdicts.clone()
}

fn left_out(merged: &[Job]) -> Vec<SourceFate> {
    verdicts(merged).into_iter().filter(|verdict| verdict.fate != Fate::Kept).collect()
}

fn assert_left_out(merged: &[Job], file: &str, fate: Fate, reason: &str) {
    let verdicts = left_out(merged);
    let found = matches!(&verdicts[..], [only] if only.file == file && only.fate == fate && only.reason.contains(reason));
    assert!(found, "expected {file}: {reason}, got {verdicts:?}");
}

fn assert_finds_the_knee(merged: &[Job]) {
    let share = tuned(merged).solved.solutions["isolation"].model.wbps as f64 / MODEL.wbps as f64;
    assert!((100.0 * share - KNEE).abs() < 2.5, "{share}");
}

#[test]
fn runs_with_different_models_agree_once_rescaled() {
    let merged = merge(&[run(1, 0.9), run(2, 1.3)]);
    assert_eq!(tuned(&merged).measured.base.model, MODEL.scaled(1.1));
    assert_finds_the_knee(&merged);
    assert!(
        tuned(&merged).solved.series[&SeriesName::Mof].error < 1e-9
            && tuned(&merged).measured.pool.unwrap().warnings.is_empty()
    );
}

#[test]
fn ratios_that_disagree_get_a_warning() {
    let lopsided = run(3, 1.0).with(|run| run.result.measured.base.model.wbps /= 2);
    let merged = merge(&[run(1, 1.0), run(2, 1.0), lopsided]);
    let warnings = tuned(&merged).measured.pool.unwrap().warnings;
    assert!(
        matches!(&warnings[..], [only] if only.contains("run-3") && only.contains("0.50 times the median (wbps)"))
    );
    let factor = verdicts(&merged)[2].vrate_factor.unwrap();
    assert!((factor - 0.5f64.powf(1.0 / 6.0)).abs() < 1e-12);
}

#[test]
fn slow_and_fast_outliers_are_rejected_and_ordinary_spread_is_not() {
    let usual = [run(1, 0.95), run(2, 1.0), run(3, 1.02), run(4, 1.2)];
    assert_eq!(left_out(&merge(&usual)), []);
    let slow_writes = run(5, 1.0).with(|run| run.result.measured.base.model.wbps /= 4);
    for (odd, reason) in
        [(run(5, 0.1), "slow"), (run(5, 0.5), "slow"), (run(5, 2.0), "fast"), (slow_writes, "wbps")]
    {
        let merged = merge(&[usual.as_slice(), &[odd]].concat());
        assert_left_out(&merged, "run-5", Fate::Rejected, reason);
        assert_eq!(tuned(&merged), tuned(&merge(&usual)));
    }
}

#[test]
fn no_run_counts_twice() {
    let runs = [run(1, 1.0), run(2, 1.1), run(3, 0.9)];
    let copy = runs[0].clone().with(|run| (run.name, run.at) = ("same".into(), 99));
    let merged = merge(&[runs.as_slice(), &[copy]].concat());
    assert_left_out(&merged, "same", Fate::Dropped, "duplicate of the run in run-1");
    assert_eq!(tuned(&merged), tuned(&merge(&runs)));

    let mut again = merger(&[runs[1].clone(), run(4, 1.0)], MergeOptions::default());
    again.add("earlier", &merged);
    let again = again.finish(isobench_analysis::tune::solve).unwrap();
    assert_left_out(&again, "run-2", Fate::Dropped, "already merged into earlier");
    assert_eq!(
        (tuned(&again).measured.points(), tuned(&again).measured.pool.unwrap().runs.len()),
        (4 * 23, 4)
    );
}

#[test]
fn a_run_within_one_of_resctl_benchs_merges_is_a_duplicate() {
    let concatenated = run(1, 1.0).with(|merged| {
        let mut measured = run(2, 1.1).result.measured;
        for (name, samples) in &mut measured.samples {
            *samples = sorted([&samples[..], merged.result.measured.samples_of(*name)].concat());
        }
        merged.result = measured.into();
    });
    assert_left_out(
        &merge(&[concatenated, run(2, 1.1)]),
        "run-2",
        Fate::Dropped,
        "already merged into run-1",
    );
}

#[test]
fn what_is_not_comparable_stays_apart() {
    let everything = MergeOptions { ignore_versions: true, pool_firmware: true, ..MergeOptions::default() };
    let ours = |provenance, quick| {
        Some(Extension::new(Origin {
            host: None,
            provenance,
            lab_disk: None,
            method_version: 1,
            profile: Profile::new(false, quick),
        }))
    };
    let odd = || run(3, 1.0);
    let cases = [
        (
            odd().with(|run| run.result.measured.criterion.percentile = Percentile::P01),
            "isolation criterion",
            false,
        ),
        (odd().with(|run| run.result.measured.criterion.threshold = 0.8), "isolation criterion", false),
        (odd().with(|run| run.result.measured.mem_profile = Some(32)), "memory profile", false),
        (odd().with(|run| run.extension = ours(Provenance::Emulated, false)), "origin", false),
        (odd().with(|run| run.extension = ours(Provenance::Hardware, true)), "origin", false),
        (odd().with(|run| run.extension = ours(Provenance::Hardware, false)), "version", true),
        (odd().with(|run| run.sysinfo.bench_version = "2.1.2 x".into()), "version", true),
        (
            odd().with(|run| run.sysinfo.sysreqs_report.as_mut().unwrap().scr_dev_fwrev = "B2".into()),
            "firmware",
            true,
        ),
    ];
    for (odd, reason, can_be_pooled) in cases {
        let runs = [run(1, 1.0), run(2, 1.0), odd];
        assert_left_out(&merge(&runs), "run-3", Fate::Dropped, reason);
        assert_eq!(
            left_out(&merger(&runs, everything).finish(isobench_analysis::tune::solve).unwrap()).is_empty(),
            can_be_pooled,
            "{reason}"
        );
        let multiple = MergeOptions { multiple: true, ..MergeOptions::default() };
        assert_eq!(merger(&runs, multiple).finish(isobench_analysis::tune::solve).unwrap().len(), 3);
    }
}

#[test]
fn sweeps_that_chose_their_own_vrates_are_pooled() {
    let mut merger = Merger::new(MergeOptions::default());
    for (number, sweep) in [(1, ":vrate=80:vrate=40"), (2, ":vrate=71.5")] {
        let (run, qos_props) = (run(number, 1.0), sweep.split(':').map(parse_group).collect());
        let record = TuneRecord { qos_props, dfl_qos: false, extension: None };
        let job = Job { data: JobData::Tune(record, run.result.clone()), ..run.job() };
        merger.add(&run.name, &[job]);
    }
    assert_eq!(tuned(&merger.finish(isobench_analysis::tune::solve).unwrap()).measured.points(), 2 * 23);
}

#[test]
fn sata_drives_that_share_a_short_name_stay_apart() {
    let sata = |number, gib, whole_model: Option<&str>| {
        run(number, 1.0).with(|run| {
            let system = run.sysinfo.sysreqs_report.as_mut().unwrap();
            (system.scr_dev, system.scr_dev_model) = ("sda".into(), "Samsung SSD 860".into());
            system.scr_dev_size = Bytes::gib(gib);
            system.scr_dev_udev = whole_model.map(|model| UdevNames::of_ata(model, "RVT04B6Q"));
        })
    };
    assert_left_out(&merge(&[sata(1, 931, None), sata(2, 232, None)]), "run-1", Fate::Dropped, "size");
    let [evo, qvo] = ["Samsung SSD 860 EVO 1TB", "Samsung SSD 860 QVO 1TB"].map(Some);
    assert_left_out(&merge(&[sata(1, 931, evo), sata(2, 931, qvo)]), "run-1", Fate::Dropped, "860_EVO");
}

#[test]
fn ids_count_only_on_request() {
    let runs = [run(1, 1.0), run(2, 1.0).with(|run| run.id = Some("b".into()))];
    assert_eq!(merge(&runs).len(), 2);
    let merged = merger(&runs, MergeOptions { by_id: true, ..MergeOptions::default() })
        .finish(isobench_analysis::tune::solve)
        .unwrap();
    assert_eq!([1, 2].map(|job| merged[job].spec.id.as_deref()), [None, Some("b")]);
}

#[test]
fn an_unsound_source_is_rejected_without_stopping_the_rest() {
    let missed =
        run(2, 1.0).with(|run| run.sysinfo.sysreqs_missed = [(Requirement::Swap, Vec::new())].into());
    let cases = [
        (missed.clone(), "Swap"),
        (run(2, 1.0).with(|run| run.sysinfo.sysreqs_report = None), "drive"),
        (
            run(2, 1.0).with(|run| {
                run.result =
                    Measurements { samples: Default::default(), ..run.result.measured.clone() }.into()
            }),
            "no points",
        ),
        (run(2, 1.0).with(|run| run.result.measured.base.model.wbps = 0), "is 0"),
    ];
    for (unsound, reason) in cases {
        let runs = [run(1, 1.0), unsound];
        assert_left_out(&merge(&runs), "run-2", Fate::Rejected, reason);
        assert!(matches!(
            merger(&runs[1..], MergeOptions::default()).finish(isobench_analysis::tune::solve),
            Err(MergeError::NothingLeft(_))
        ));
    }
    let lenient = merger(&[missed], MergeOptions { ignore_sysreqs: true, ..MergeOptions::default() });
    assert_eq!(lenient.finish(isobench_analysis::tune::solve).unwrap()[1].sysinfo.sysreqs_missed.len(), 1);
}

#[test]
fn thirty_runs_find_the_knee_too() {
    let merged =
        merge(&(0..30).map(|number| run(number, 0.85 + f64::from(number) / 100.0)).collect::<Vec<_>>());
    assert_eq!(tuned(&merged).measured.points(), 30 * 23);
    assert_finds_the_knee(&merged);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_order_of_the_sources_changes_no_byte(order in Just(vec![0usize, 1, 2, 3, 4, 5]).prop_shuffle()) {
        let simultaneous = run(2, 1.1).with(|run| run.at = 1);
        let other = run(5, 1.0).with(|run| run.result.measured.mem_profile = Some(8));
        let runs = [run(1, 1.0), run(1, 1.0).with(|run| run.name = "copy".into()), simultaneous, run(3, 0.1), run(4, 0.9), other];
        let shuffled: Vec<Run> = order.iter().map(|index| runs[*index].clone()).collect();
        let text = |runs: &[Run]| format!("{:?}", merge(runs));
        prop_assert_eq!(text(&shuffled), text(&runs));
    }
}
