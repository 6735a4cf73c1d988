//! `db lookup`.

use isobench_db::{Directory, Query};
use isobench_model::sysinfo::{Drive, UdevNames};
use isobench_model::units::Bytes;
use serde_json::json;

use crate::support::{Run, database, items};

#[test]
fn a_database_and_its_build_give_the_same_answer() {
    let scratch = database(&[Run::new("Acme 1TB", " F1", 1.0), Run::new("Acme 1TB", "F2", 0.5)]);
    scratch.succeed("db build db -o out");
    let answer = scratch.json("db lookup db acme_1tb --firmware F1 -r a.json");
    assert_eq!(answer["answers"], scratch.json("db lookup out acme_1tb --firmware F1 -r b.json")["answers"]);
    assert!(scratch.bytes("a.json") == scratch.bytes("b.json"));
    let saved = &scratch.read_json("a.json")[1]["result"]["solutions"]["isolation"]["model"];
    assert_eq!(*saved, answer["answers"][0]["entry"]["solutions"]["isolation"]["model"]);
    assert_eq!(*saved, scratch.read_json("db/0.json")[0]["result"]["solutions"]["isolation"]["model"]);

    assert_eq!(items(&scratch.json("db lookup out Acme_1TB -r a.json")["answers"]).len(), 2);
    scratch.succeed("-r a.json summary");
    scratch.fail("db lookup out Acme_1TB -r db/0.json", 1, "not an earlier merge");
}

#[test]
fn a_near_miss_is_no_answer() {
    let scratch = database(&[Run::new("Acme 1TB", "F1", 1.0)]);
    for (asked, advice) in [("Acme", "which has \"Acme 1TB\""), ("Acme_1TB --firmware F3", "--any-firmware")]
    {
        let outcome = scratch.run(&format!("db lookup db {asked} -r a.json"));
        assert!(outcome.code == Some(1) && outcome.stdout.contains(advice), "{outcome:?}");
    }
    scratch.fail("db lookup db -r a.json", 1, "no entry for any disk here");
    assert!(!scratch.path("a.json").exists());
    let answer = scratch.json("db lookup db Acme_1TB --firmware F3 --any-firmware");
    assert_eq!(answer["answers"][0]["notes"], json!(["this entry is for another firmware"]));
    scratch.fail("db lookup db Acme -D sda", 2, "not both");
}

#[test]
fn a_sata_disk_takes_its_own_entry_or_an_old_one_of_its_size() {
    let sata = |speed| {
        let run = Run::new("Samsung SSD 860", "4B6Q", speed).with_system("scr_dev", "sda");
        run.with_system("scr_dev_size", Bytes::gib(232).0)
    };
    let names = json!({"model": "Samsung_SSD_860_EVO_250GB", "firmware": "RVT04B6Q"});
    let scratch =
        database(&[sata(1.0).by_resctl_bench("2.2.6"), sata(1.1).with_system("scr_dev_udev", names)]);
    let directory = Directory::open(&scratch.path("db"), isobench_analysis::tune::solve).unwrap();
    let method_for = |model: &str, gib| {
        let disk = Drive {
            device: "sdb".into(),
            sysfs_model: model[..16].trim().into(),
            sysfs_firmware: "4B6Q".into(),
            size: Bytes::gib(gib),
            udev: Some(UdevNames::of_ata(model, "RVT04B6Q")),
        };
        directory.find(&Query::Disk(&disk), true)[0].entry.map(|entry| entry.method.as_str())
    };
    assert_eq!(method_for("Samsung SSD 860 EVO 250GB", 232), Some("isobench method 2"));
    assert_eq!(method_for("Samsung SSD 860 EVO M.2 250GB", 232), Some("resctl-bench 2.2"));
    assert_eq!(method_for("Samsung SSD 860 EVO 1TB", 931), None);
}

#[test]
fn a_disk_gets_parameters_unattended_only_from_an_entry_that_surely_fits() {
    let sized = |run: Run| run.with_system("scr_dev_size", Bytes::gib(931).0);
    let scratch = database(&[
        sized(Run::new("Acme", "F1", 1.0)),
        sized(Run::new("Brick", "F1", 1.1).unprotected()),
        sized(
            Run::new("Samsung SSD 860", "4B6Q", 1.2).with_system("scr_dev", "sda").by_resctl_bench("2.2.6"),
        ),
    ]);
    let index = scratch.json("db build db -o out");
    let directory = Directory::open(&scratch.path("out/index.json"), isobench_analysis::tune::solve).unwrap();
    let params = |device: &str, model: &str, gib, any_size| {
        let (device, sysfs_model, size) = (device.into(), model.into(), Bytes::gib(gib));
        let disk = Drive { device, sysfs_model, sysfs_firmware: "F1".into(), size, udev: None };
        directory.find(&Query::Disk(&disk), true)[0]
            .offer(Some("isolation"), false, any_size)
            .map(|(_, offer)| offer.model)
    };
    let offered = &index["drives"][0]["solutions"]["isolation"];
    assert_eq!(json!(params("nvme0n1", "Acme", 931, false).unwrap()), offered["model"]);
    assert!(params("nvme0n1", "Acme", 100, false).unwrap_err().contains("--force"));
    assert!(params("nvme0n1", "Acme", 100, true).is_ok());
    assert!(params("nvme0n1", "Brick", 931, false).unwrap_err().contains("no safe solution"));
    // It may be another drive of the same short name and size.
    assert!(params("sda", "Samsung SSD 860", 931, false).is_err());

    scratch.fail("apply isolatoin --database out --dry-run", 1, "no drive in out has a safe solution");
    scratch.fail("apply --database db/0.json --dry-run", 1, "not an index");
    scratch.fail("apply --database out -r db/0.json --dry-run", 2, "not both");
}
