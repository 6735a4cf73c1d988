//! The six benchmarks and their scheduling, on a rig whose right answers are known.

mod toy;

use isobench_analysis::trust::Judged;
use isobench_experiments::Overrides;
use isobench_model::extension::WarningKind;
use isobench_model::iocost::QosOverride;
use isobench_model::job::JobData;
use isobench_model::profile::Profile;
use isobench_model::records::{
    IocostParamsRecord, ProtectionRecord, QosRecord, QosResult, ScenarioRecord, StorageResult,
};
use isobench_model::rig::RigError;
use isobench_model::sample::Group;
use isobench_model::scenario::{Change, Name};
use isobench_model::sysinfo::{Enforce, Requirement};
use isobench_model::tune::TuneResult;
use isobench_model::units::{Bytes, Micros};
use toy::{Disk, Toy};

fn standard() -> Profile {
    Profile::standard()
}

fn machine() -> Toy {
    Toy::with_memory(Bytes::gib(15))
}

fn warnings(disk: &Disk, job: usize) -> Vec<WarningKind> {
    let extension = disk.jobs[job].extension().cloned();
    extension.iter().flat_map(|extension| &extension.warnings).map(|warning| warning.kind).collect()
}

#[test]
fn iocost_params_measures_latency_short_of_saturation() {
    let (mut disk, mut toy) = (Disk::default(), machine());
    disk.run("iocost-params", &mut toy, &standard()).unwrap();
    let IocostParamsRecord { model, qos, .. } = disk.jobs[0].model_record().cloned().unwrap();
    assert_eq!((model.wbps as f64, model.rrandiops as f64), (toy::BPS, toy::IOPS));
    assert_eq!((qos.rlat, qos.rpct, qos.min), (Micros(3000), 95.0, 60.0));
    assert_eq!(toy.io_jobs.iter().find_map(|job| job.iops_cap), Some(0.9 * toy::IOPS));
    assert_eq!(disk.committed.iocost.unwrap().model, model);
}

#[test]
fn the_model_is_the_sustained_rate_and_is_checked_between_its_corners() {
    let (mut disk, mut toy) = (Disk::default(), machine());
    toy.burst_runs = 11;
    disk.run("iocost-params", &mut toy, &standard()).unwrap();
    let IocostParamsRecord { model, extension, .. } = disk.jobs[0].model_record().cloned().unwrap();
    let extension = extension.unwrap();
    let baseline = extension.baseline.unwrap();
    assert_eq!(
        (model.wbps as f64, baseline.parameters[0].burst.unwrap().rate.round()),
        (toy::BPS, 3.0 * toy::BPS)
    );
    assert!(baseline.parameters[1..].iter().all(|parameter| parameter.steady && parameter.burst.is_none()));
    assert!(toy.io_jobs[1].skip > Bytes(0));

    // 16 KiB reads run at the bandwidth cap, and are charged 5.9 µs on top of their 16.4.
    assert!((baseline.checks[0].ratio - 1.36).abs() < 0.01 && (baseline.checks[4].ratio - 1.0).abs() < 1e-9);
    assert!(
        extension.warnings.iter().any(|warning| warning.text.contains("separate IOPS and bandwidth caps"))
    );
}

#[test]
fn both_searches_end_within_one_step_below_the_true_mof() {
    for (profile, memory) in [(standard(), Bytes::gib(15)), (Profile::new(true, true), Bytes::mib(160))] {
        let (mut disk, mut toy) = (Disk::default(), Toy::with_memory(memory));
        disk.run("storage", &mut toy, &profile).unwrap();
        let result: StorageResult = disk.jobs[0].storage().unwrap().1.clone();
        assert!(
            (toy::MOF * profile.sizing.refine_step..=toy::MOF).contains(&result.mem_offload_factor),
            "{}",
            result.mem_offload_factor
        );
        assert_eq!(result.mem_usage, profile.memory.target);
        assert_eq!(result.nr_reports.1, 0);
        assert!(toy.setups.iter().all(|setup| setup.enforce == Enforce::ONLY_CRITICAL));
        assert_eq!(disk.committed.hashd, None);
    }
}

#[test]
fn a_service_that_was_slow_for_a_while_does_not_move_the_balloon() {
    let (mut disk, profile) = (Disk::default(), Profile::new(true, true));
    let mut toy = Toy::with_memory(Bytes::mib(160));
    let recovery = toy.time + 100;
    toy.meddler = Some(Box::new(move |sample| {
        let is_slowed = sample.at.0 < recovery && sample.groups[Group::WORKLOAD].memory > Bytes::mib(60);
        sample.service.iter_mut().filter(|_| is_slowed).for_each(|service| service.completions /= 4);
    }));
    disk.run("storage", &mut toy, &profile).unwrap();
    assert_eq!(warnings(&disk, 0), [WarningKind::Retried]);
    let mut balloons = toy.setups.iter().map(|setup| setup.balloon).filter(|balloon| *balloon > Bytes(0));
    assert!(balloons.all(|balloon| balloon == toy.memory - profile.memory.target));
}

#[test]
fn a_wrong_estimate_of_memory_is_corrected() {
    let (mut disk, profile) = (Disk::default(), Profile::new(true, true));
    let mut toy = Toy::with_memory(Bytes::mib(160));
    toy.estimate_error = Bytes::mib(20);
    disk.run("storage", &mut toy, &profile).unwrap();
    assert_eq!(disk.jobs[0].storage().unwrap().1.mem_usage, profile.memory.target);
    assert_eq!(warnings(&disk, 0), [WarningKind::Retried]);
}

#[test]
fn hashd_params_calibrates_unless_given_a_rate() {
    for (spec, rps_max) in [
        ("hashd-params", toy::CPU_RPS as u32),
        ("hashd-params:rps-max=77", 77),
        ("hashd-params:fake-cpu-load", 2000),
    ] {
        let mut disk = Disk::default();
        disk.run(spec, &mut machine(), &standard()).unwrap();
        assert!(
            matches!(&disk.jobs[0].data, JobData::HashdParams(record) if record.params.rps_max == rps_max),
            "{spec}"
        );
    }
}

#[test]
fn the_published_example_measures_each_job_once_and_honours_passive() {
    let (mut disk, mut toy) = (Disk::default(), machine());
    let command =
        "hashd-params:passive=io,log-bps=5M protection:id=off,passive=io iocost-params protection:id=on";
    disk.run(command, &mut toy, &standard()).unwrap();
    assert_eq!(disk.labels(), ["hashd-params", "iocost-params", "protection \"off\"", "protection \"on\""]);
    assert_eq!(toy.vrates_probed(), [None, Some(100.0)]);
    assert_eq!(toy.configs.last().unwrap().log_bps, Bytes::mib(5));
    let off = disk.jobs[2].protection().unwrap().1.clone().combined_mem_hog.unwrap();
    assert!((off.isol.mean() - 0.3).abs() < 0.001);
    assert_eq!((off.hog_periods.len(), off.hog_periods[0].seconds()), (4, 299));

    let mut untouched = machine();
    disk.run(command, &mut untouched, &standard()).unwrap();
    assert!(untouched.setups.is_empty() && disk.jobs.len() == 4);
}

#[test]
fn committed_parameters_spare_the_prerequisites() {
    let mut first = Disk::default();
    first.run("iocost-params storage:commit,loops=1", &mut machine(), &standard()).unwrap();
    let mut second = Disk { committed: first.committed, ..Disk::default() };
    second.run("protection", &mut machine(), &standard()).unwrap();
    assert_eq!(second.labels(), ["protection"]);

    let mut unapplied = Disk::default();
    unapplied
        .run("iocost-params:commit=false,apply=false iocost-qos::vrate=50", &mut machine(), &standard())
        .unwrap();
    assert_eq!(unapplied.labels(), ["iocost-params", "iocost-params", "iocost-qos"]);
}

#[test]
fn tuning_finds_the_vrate_beyond_which_protection_fails() {
    let mut disk = Disk::default();
    disk.run("iocost-qos:vrate-intvs=10 iocost-tune", &mut machine(), &standard()).unwrap();
    let sweep: QosResult = disk.jobs[1].sweep().unwrap().1.clone();
    let protected: Vec<_> = sweep
        .runs
        .iter()
        .map(|run| run.as_ref().map(|run| run.adjusted_mem_offload_factor.is_some()))
        .collect();
    // Off, then 100 down to 20; 10 would leave under 125 MiB/s.
    assert_eq!(protected, [[Some(false); 5].as_slice(), &[Some(true); 5], &[None]].concat());
    let solved: TuneResult = disk.jobs[2].tuned().cloned().unwrap();
    let isolation = solved.recommended().unwrap();
    assert!(
        (50.0..=toy::SAFE_VRATE + 1.0).contains(&(100.0 * isolation.scale_factor)),
        "{}",
        isolation.scale_factor
    );
    assert!((toy::SAFE_MOF - 0.08..=toy::SAFE_MOF).contains(&isolation.adjusted_mem_offload_factor.unwrap()));
}

#[test]
fn too_few_probes_give_no_solution_with_the_reason() {
    let mut disk = Disk::default();
    disk.run("iocost-qos::vrate=50 iocost-tune", &mut machine(), &standard()).unwrap();
    let solved: TuneResult = disk.jobs[2].tuned().cloned().unwrap();
    assert!(
        solved.solved.solutions.is_empty()
            && solved.solved.unsolved["isolation"].to_string().contains("scale")
    );
}

fn failing_at(vrate: f64, mut times: u32, error: RigError) -> Toy {
    let mut toy = machine();
    toy.fault = Some(Box::new(move |command, setup| {
        let due = matches!(command, Change::Start(name, _) if *name == Name::SERVICE)
            && setup.control.iocost().is_some_and(|params| params.qos.max == vrate)
            && times > 0;
        times -= u32::from(due);
        due.then(|| error.clone())
    }));
    toy
}

#[test]
fn an_interrupted_sweep_resumes_and_repeats_no_probe() {
    let mut disk = Disk::default();
    let command = "iocost-qos:dither=-1 iocost-tune";
    disk.run(command, &mut failing_at(59.0, 1, RigError::Lost("gone".to_owned())), &standard()).unwrap_err();
    let before = disk.jobs[1].sweep_record().cloned().unwrap().inc_runs;
    assert_eq!((before.len(), disk.jobs[1].is_finished()), (3, false));

    let mut toy = machine();
    disk.run(command, &mut toy, &standard()).unwrap();
    assert_eq!((toy.vrates_probed(), toy.io_jobs.len()), (vec![Some(59.0), Some(39.0), Some(19.0)], 0));
    let after: QosRecord = disk.jobs[1].sweep_record().cloned().unwrap();
    assert!(after.inc_runs.is_empty() && after.runs.iter().flatten().take(3).eq(&before));
}

#[test]
fn a_sweep_takes_over_only_probes_that_were_measured_alike() {
    for (props, reuses) in
        [("retries=2", true), ("isol-thr=0.8", false), ("passive=cpu", false), ("storage-loops=2", false)]
    {
        let (mut disk, mut toy) = (Disk::default(), machine());
        disk.run("iocost-qos::vrate=50", &mut machine(), &standard()).unwrap();
        let before = disk.jobs[1].clone();
        disk.run(&format!("iocost-qos:{props}:vrate=50:vrate=30"), &mut toy, &standard()).unwrap();
        assert_eq!(toy.vrates_probed().contains(&Some(50.0)), !reuses, "{props}");
        assert_eq!(disk.jobs[1] == before, !reuses, "{props}");
    }
}

#[test]
fn a_failed_step_is_retried_and_allow_fail_keeps_the_probes_aligned() {
    let hiccup = || RigError::Failed("hiccup".to_owned());
    let measured = |disk: &Disk| {
        disk.jobs[1].sweep_record().cloned().unwrap().runs.iter().map(Option::is_some).collect::<Vec<_>>()
    };
    let mut disk = Disk::default();
    disk.run("iocost-qos::vrate=50:vrate=40", &mut failing_at(50.0, 1, hiccup()), &standard()).unwrap();
    assert_eq!((measured(&disk), warnings(&disk, 1)), (vec![true; 3], vec![WarningKind::Retried]));

    Disk::default().run("iocost-qos::vrate=50", &mut failing_at(50.0, 2, hiccup()), &standard()).unwrap_err();

    let mut disk = Disk::default();
    disk.run(
        "iocost-qos:allow-fail=true:vrate=50:vrate=40",
        &mut failing_at(50.0, 99, hiccup()),
        &standard(),
    )
    .unwrap();
    assert_eq!(measured(&disk), [true, false, true]);
    assert_eq!(warnings(&disk, 1), [WarningKind::Retried, WarningKind::ProbeFailed]);
}

#[test]
fn a_sweep_keeps_passive_and_leaves_the_base_qos_for_later_jobs() {
    let (mut disk, mut toy) = (Disk::default(), machine());
    disk.run(
        "storage:apply,loops=1 iocost-params iocost-qos:passive=cpu:vrate=50 protection",
        &mut toy,
        &standard(),
    )
    .unwrap();
    assert_eq!(toy.vrates_probed(), [None, Some(50.0), Some(100.0)]);
    assert!(
        toy.setups
            .iter()
            .filter(|setup| setup.control.iocost().is_some_and(|params| params.qos.max == 50.0))
            .all(|setup| !setup.enforce.cpu)
    );
}

#[test]
fn a_hog_that_dies_early_cannot_pass_a_probe_on_a_few_seconds() {
    let (mut disk, mut toy) = (Disk::default(), machine());
    toy.hog_lifetime = Some(52);
    disk.run("iocost-qos::vrate=50", &mut toy, &standard()).unwrap();
    let record: ProtectionRecord = disk.jobs[1].sweep_record().cloned().unwrap().runs.remove(1).unwrap().prot;
    let ScenarioRecord::MemHogTune(tuned) = &record.scenarios[0] else { panic!("{record:?}") };
    assert_eq!(tuned.final_run.as_ref().unwrap().runs.len(), 4);
}

#[test]
fn a_missed_requirement_stops_only_the_jobs_that_need_it() {
    let (mut disk, mut toy) = (Disk::default(), machine());
    toy.missed.insert(Requirement::Swap, vec!["no swap".to_owned()]);
    let error = disk.run("iocost-params storage", &mut toy, &standard()).unwrap_err();
    assert!(error.to_string().contains("Swap: no swap"));
    assert_eq!(disk.labels(), ["iocost-params"]);
}

#[test]
fn bad_jobs_are_refused_by_name() {
    let cases = [
        ("storage:loops=0", "loops"),
        ("storage:loops=1:loops=2", "one group"),
        ("storage:passive=disk", "passive"),
        ("hashd-params:hash-size=1Gbit", "hash-size"),
        ("protection::", "scenario="),
        ("protection:scenario=mem-hog", "later group"),
        ("protection::scenario=mem-hog,speed=3x", "speed"),
        ("protection::scenario=mem-hog-tune", "size-max"),
        ("iocost-qos:isol-pct=mean", "isol-pct"),
        ("iocost-qos:isol-pct=5", "isol-pct"),
        ("iocost-qos:vrate-min=100", "vrate-min"),
        ("iocost-qos::min=90,max=80", "min=90"),
        ("iocost-qos:storage-rps=1", "storage-rps"),
        ("iocost-qos:passive=io", "passive"),
    ];
    for (spec, culprit) in cases {
        let error = Disk::default().plan(spec, &standard()).err().unwrap_or_default();
        let cause = error.split_once("\": ").unwrap_or_default().1;
        assert!(cause.contains(culprit), "{spec}: {error}");
    }
}

#[test]
fn overrides_reach_the_rig_and_the_record() {
    let qos = QosOverride { min: Some(80.0), ..QosOverride::default() };
    let overrides =
        Overrides { footprint: Some(Bytes::gib(5)), fake_cpu_load: Some(true), qos, swappiness: Some(90) };
    let (mut disk, mut toy) = (Disk { overrides, ..Disk::default() }, machine());
    disk.run("protection::scenario=mem-hog,loops=1", &mut toy, &standard()).unwrap();
    let service = disk.jobs[2].sysinfo.hashd.unwrap();
    assert_eq!((service.footprint(), service.fake_cpu_load), (Bytes::gib(5), true));
    assert_eq!(toy.setups.last().unwrap().control.iocost().unwrap().qos.min, 80.0);
    assert!(toy.setups.iter().all(|setup| setup.swappiness == Some(90)));
    assert_eq!(disk.committed.iocost.unwrap().qos.min, 60.0);
}
