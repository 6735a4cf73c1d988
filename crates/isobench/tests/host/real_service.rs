//! The one cell of the services' benchmark that `make test` runs.

use isobench_model::lab_disk::LabDisk;

use crate::services::Cell;
use crate::whole_machine;

const SECONDS: u32 = 15;

#[test]
#[ignore = "needs a guest; make test-short"]
fn protect_keeps_redis_quick_beside_a_backup_that_goes_on() {
    let _turn = whole_machine();
    let disk = LabDisk::default();
    let mut cell = Cell {
        service: "redis",
        neighbour: "tar",
        filesystem: "ext4",
        stack: "bare",
        runtime: "units",
        disk,
    }
    .boot(&[]);
    let unprotected = cell.row(SECONDS, true);
    let said = cell.protect(&cell.caps());
    assert!(said.contains("ext4 holds a journal handle"), "{said}");
    let protected = cell.row(SECONDS, true);
    println!("emulated: {unprotected:.1?}\n{protected:.1?}");
    // One stall of the host would decide the p99 of so short a row.
    assert!(protected.commits.p50 < unprotected.commits.p50 / 3.0);
    assert!(protected.moved.iter().sum::<f64>() > 0.25 * disk.bps.as_f64());
    cell.guest.sh("isobench status --check");
}
