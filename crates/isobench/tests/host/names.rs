//! The names that a run records are those by which the real udev looks a drive up.

use std::fs;

use serde_json::Value;

use crate::database::{build_with, disks_with};
use crate::guest::Disks;
use crate::{boot_small, mkfs};

#[test]
#[ignore = "needs a guest; make test-host"]
fn a_sata_run_gives_an_entry_that_systemd_applies_to_that_drive_alone() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndSata);
    let disk = "/dev/disk/by-id/ata-Acme_SSD_860_EVO_250GB_blank";
    guest.sh(&format!("until [[ -e {disk} ]]; do sleep 1; done; {} {disk}; mount {disk} /mnt", mkfs("ext4")));
    guest.sh(r#"echo '{"iogen": {"file_size": 33554432, "jobs": 1, "duration": 0.5}, "slices": {"most": 1}}' >small.json"#);
    guest.sh("isobench --profile-changes small.json -d /mnt/work -r r.json run iocost-params:commit=false");
    let mut run: Value = serde_json::from_str(&guest.sh("cat r.json")).unwrap();
    let system = run[0]["sysinfo"]["sysreqs_report"].take();
    assert_eq!(system["scr_dev_model"].as_str().unwrap().trim(), "Acme SSD 860 EVO");
    assert_eq!(system["scr_dev_udev"]["model"], "Acme_SSD_860_EVO_250GB");
    assert_eq!(system["scr_dev_udev"]["firmware"], "RVT04B6Q");
    let without_udev =
        "unshare --mount sh -c 'mount -t tmpfs none /run/udev; isobench --json doctor -d /mnt'";
    assert!(guest.run(without_udev).1.contains(r#""model": "Acme_SSD_860_EVO_250GB""#));

    let folder = tempfile::tempdir().unwrap();
    let entry = build_with(system, folder.path());
    let hwdb = fs::read_to_string(folder.path().join("site/90-iocost-tune.hwdb")).unwrap();
    guest.sh(&format!(
        "cat >/etc/udev/hwdb.d/90-iocost-tune.hwdb <<'HWDB'\n{hwdb}HWDB
        printf '[IOCost]\\nTargetSolution=isolation\\n' >/etc/udev/iocost.conf
        systemd-hwdb --strict update; udevadm control --reload; udevadm trigger --settle --subsystem-match=block"
    ));
    assert_eq!(disks_with(guest, &entry, "isolation"), 1);
    guest.sh("grep \"^$(</sys/block/sda/dev) enable=1\" /sys/fs/cgroup/io.cost.qos");
}
