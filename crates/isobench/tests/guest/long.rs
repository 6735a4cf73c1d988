//! Too long for `make test`; `make test-host` runs them.

use super::*;

#[test]
#[ignore = "needs a guest; make test-host"]
fn the_model_follows_the_disk_on_the_older_kernel() {
    let _turn = turn();
    let scratch = Scratch::new();
    let outcome =
        scratch.run("--lab --quick --lab-kernel 6.1 --lab-disk iops=300,bps=6M -r r.json run iocost-params");

    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    let job = &scratch.jobs("r.json")[0];
    assert!(job.system().unwrap().kernel_version.starts_with("6.1."));
    let IocostParamsRecord { model, extension, .. } = job.model_record().cloned().unwrap();
    let bps = f64::from(6 << 20);
    for (found, limit) in
        [(model.rbps, bps), (model.wbps, bps), (model.rrandiops, 300.0), (model.wseqiops, 300.0)]
    {
        assert!((0.6..1.4).contains(&(found as f64 / limit)), "{model}");
    }
    assert!(extension.unwrap().samples.iter().map(|sample| sample.io_latency.0.count()).sum::<u64>() > 500);
    assert!(scratch.path("state/isobench/lab/bench.json").exists());
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn verify_sees_the_weights_hold_and_stores_its_figures() {
    let _turn = turn();
    let scratch = Scratch::with_result();
    scratch.succeed("-r r.json.gz solve iocost-tune::name=half,vrate=50-50");
    let outcome = scratch.succeed("--lab --quick -r r.json.gz verify half");
    let result: TuneResult = scratch.jobs("r.json.gz").last().unwrap().tuned().cloned().unwrap();
    let [verification] = &result.verifications[..] else { panic!("{outcome:?}") };
    assert!(verification.passed(), "{outcome:?}");
    assert!((1.4..2.8).contains(&verification.weights.ratio.on), "{outcome:?}");
    assert!((0.25..0.75).contains(&verification.peaks[0].cost()), "{outcome:?}");
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn a_sweep_that_is_killed_resumes_and_repeats_no_probe() {
    let _turn = turn();
    let scratch = Scratch::new();
    // Windows just long enough to go through every step.
    scratch.copy_in(&common::test_data("hasty.json"), "hasty.json");
    let args = "--lab --quick --profile-changes hasty.json -r r.json run iocost-qos::vrate=70";

    let (mut child, qemu) = start_until(&scratch, args, "probe 2/2");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_gone(qemu);
    let before = scratch.jobs("r.json")[1].sweep_record().cloned().unwrap().inc_runs;
    assert_eq!(before.len(), 1);

    let log = scratch.succeed(&format!("{args} -v")).stderr;
    assert!(!log.contains("probe 1/2") && !log.contains("measuring wbps"), "{log}");
    let runs = scratch.jobs("r.json")[1].sweep_record().cloned().unwrap().runs;
    assert_eq!(runs[0].as_ref(), before.first());
    assert_eq!(
        runs[1].as_ref().unwrap().prot.extension.as_ref().unwrap().samples.last().unwrap().vrate,
        Some(70.0)
    );
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn the_file_cache_is_found_where_the_memory_ends() {
    let _turn = turn();
    let document = Scratch::new().json("micro file-cache tcp-rtt --lab --lab-disk iops=5000,bps=60M");
    let result: MicroResult = serde_json::from_value(document).unwrap();
    print!("{}", isobench_micro::render::full(&result));
    assert_eq!(result.origin.provenance, Provenance::Emulated);
    let size = result.figure(Bench::FileCache, "size").unwrap();
    let share = size.estimate.median / size.nominal.unwrap();
    assert!((0.75..1.15).contains(&share) && size.estimate.median < result.conditions.memory.as_f64());
    let beyond = result.figure(Bench::FileCache, "reread-beyond").unwrap();
    assert!(beyond.size.unwrap().as_f64() > size.estimate.median);
    assert!(result.figure(Bench::TcpRtt, "loopback-round-trip").is_some());
}
