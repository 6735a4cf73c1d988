//! Which disk a result is for.

use isobench_analysis::trust::{Guard, IntendedUse, MeasuredOn, Params, Testbed, Waivers, judge};
use isobench_model::job::Job;
use isobench_model::sysinfo::{Drive, UdevNames};
use serde_json::json;

use crate::support::Run;
use crate::{good, holding, tuned};

const EBS: &str = "Amazon Elastic Block Store";

fn job(run: &Run) -> Job {
    holding(run).jobs("r.json").remove(0)
}

/// Whether `apply` takes the disk, and whether `verify` does.
fn takes(job: &Job, disk: &Drive) -> [bool; 2] {
    let measured_on = MeasuredOn::of(job);
    [IntendedUse::Disk(&measured_on, Some(disk)), IntendedUse::Test(&measured_on, Testbed::Host(Some(disk)))]
        .map(|intended_use| {
            intended_use.safety_report().objections.iter().all(|objection| objection.guard != Guard::Drive)
        })
}

#[test]
fn apply_and_verify_go_by_one_rule() {
    let sata = good()
        .with_system("scr_dev", "sda")
        .with_system("scr_dev_model", "Samsung SSD 860")
        .with_system("scr_dev_size", 1_u64 << 40);
    let evo =
        job(&sata.with_system("scr_dev_udev", json!({"model": "Samsung_SSD_860_EVO_1TB", "firmware": "R1"})));
    let own = evo.drive().unwrap();
    let qvo = Drive { udev: Some(UdevNames::of_ata("Samsung SSD 860 QVO 1TB", "R1")), ..own.clone() };
    assert_eq!(takes(&evo, &own), [true, true]);
    assert_eq!(takes(&evo, &qvo), [false, false]);
    assert_eq!(takes(&evo, &Drive { size: own.size.scaled(4.0), ..own }), [false, false]);
}

#[test]
fn a_name_that_tells_nothing_needs_the_very_disk_or_one_that_proved_as_fast() {
    for name in ["", "<UNKNOWN>", EBS] {
        let run = good().with_system("scr_dev_model", name).with_system("scr_dev_fingerprint", "a");
        let own = job(&run).drive().unwrap();
        let twin = Drive { fingerprint: Some("b".to_owned()), ..own.clone() };
        assert_eq!(
            [&own, &twin].map(|disk| takes(&job(&run), disk)),
            [[true, true], [false, true]],
            "{name}"
        );

        let mut tested =
            run.tested("isolation", "protected").with("/result/verifications/0/drive", json!(twin));
        assert_eq!(takes(&job(&tested), &twin), [true, true]);
        let reads = &mut tested.0["result"]["verifications"][0]["peaks"][0]["rate"]["off"];
        *reads = json!(reads.as_f64().unwrap() / 4.0);
        assert_eq!(takes(&job(&tested), &twin), [false, true]);
    }
}

#[test]
fn force_names_each_guard_that_it_overrode_and_leaves_the_others() {
    let job =
        job(&good().tested("isolation", "disturbed").with("/record/isobench/origin/provenance", "emulated"));
    let (result, other) =
        (job.tuned().unwrap(), Drive { sysfs_model: "Brick".into(), ..job.drive().unwrap() });
    let params = Params::Solved(result, &result.solved.solutions["bandwidth"]);
    let safety_report = judge(params, IntendedUse::Disk(&MeasuredOn::of(&job), Some(&other)));
    let outcome =
        |force, allow_emulated| safety_report.overridden("bandwidth", Waivers::new(force, allow_emulated));
    assert!(outcome(false, false).unwrap_err().to_string().starts_with("3 guards stop it"));
    assert_eq!(
        outcome(true, false).unwrap_err().to_string(),
        "its disk was emulated; --allow-emulated takes it all the same"
    );
    let lines = outcome(true, true).unwrap().join("\n");
    assert!(
        ["verification", "origin", "drive"].iter().all(|guard| lines.contains(&format!("the {guard} guard")))
    );
}

#[test]
fn a_virtual_or_nameless_disk_gets_no_entry_by_name_and_is_not_filed() {
    let cases =
        [("nvme1n1", EBS, "virtual"), ("vda", "", "virtual"), ("nvme0n1", "<UNKNOWN>", "no model name")];
    for (device, model, reason) in cases {
        let run = good().with_system("scr_dev", device).with_system("scr_dev_model", model);
        for run in [run.clone(), run.by_resctl_bench("2.2.6")] {
            let scratch = holding(&run);
            let entry = scratch.succeed("-r r.json format iocost-tune:hwdb --force");
            assert!(!entry.stdout.contains("block:") && entry.stderr.contains(reason), "{entry:?}");
            scratch.fail("db add db r.json --force --allow-emulated", 1, reason);
            run.save(&scratch, "db/by-hand.json");
            scratch.fail("db build db -o out", 1, reason);
            assert_eq!(scratch.succeed("-r r.json summary").stdout.contains("virtual"), reason == "virtual");
        }
    }
    let labelled = tuned(&holding(&good().with_system("scr_dev_model", EBS)), "r.json");
    assert_eq!(labelled["origin"]["provenance"], "virtual");
}

#[test]
fn volumes_of_one_name_are_told_apart_by_their_speed() {
    let scratch = holding(&Run::new(EBS, "1.0", 1.0));
    for (speed, runs) in [(1.05, 2), (1.4, 1), (4.0, 1)] {
        Run::new(EBS, "1.0", speed).save(&scratch, "other.json");
        let shown = scratch.succeed("-r m.json merge --force r.json other.json").stdout;
        assert!(shown.contains(&format!("Merged: runs={runs} ")), "{speed}: {shown}");
    }
}
