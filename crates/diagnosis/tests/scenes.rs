//! Diagnoses of made-up observations.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

use isobench_diagnosis::observation::{Counters, DiskLoad, Limit, LimitKind, Tally, Wait};
use isobench_diagnosis::{Cause, Diagnosis, Observation, Outcome, Party, document};
use isobench_model::dist::ReadWrite;
use isobench_model::units::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MB: f64 = 1e6;

fn unit(name: &str) -> Party {
    Party::of(&format!("system.slice/{name}.service"), name)
}

fn tally<'a>(seen: &'a mut Observation, name: &str) -> &'a mut Tally {
    seen.parties
        .entry(unit(name))
        .or_insert_with(|| Tally { counters: Some(Counters::default()), ..Tally::default() })
}

/// Has a unit read and write so many megabytes on a disk, and wait in one way for so many seconds.
fn work(
    seen: &mut Observation,
    name: &str,
    place: usize,
    [read, written]: [f64; 2],
    (wait, time): (Wait, f64),
) {
    let disk = &mut seen.disks[place];
    disk.bytes = ReadWrite(disk.bytes.0 + read * MB, disk.bytes.1 + written * MB);
    disk.ios = ReadWrite(disk.bytes.0 / 1e5, disk.bytes.1 / 1e5);
    let (disk, tally) = (disk.name.clone(), tally(seen, name));
    tally.bytes = ReadWrite(read * MB, written * MB);
    tally.opened = ReadWrite([disk.clone()].into(), [disk].into());
    tally.waits.insert(wait, time);
}

/// Both disks are full, and a writer on the second is busier than anything on the first.
fn machine() -> Observation {
    let disks = ["sda", "sdb"].map(|name| DiskLoad {
        name: name.to_owned(),
        busy: 10.0,
        io_time: 80.0,
        ..DiskLoad::default()
    });
    let mut seen = Observation {
        seconds: 10.0,
        sampled: 10.0,
        is_privileged: true,
        memory: Bytes::gib(1),
        disks: disks.into(),
        ..Observation::default()
    };
    work(&mut seen, "innocent", 1, [0.0, 900.0], (Wait::Disk, 9.0));
    seen
}

fn beside_a_backup(wait: Wait) -> Observation {
    let mut seen = machine();
    work(&mut seen, "db", 0, [2.0, 1.0], (wait, 6.0));
    work(&mut seen, "backup", 0, [40.0, 40.0], (Wait::Disk, 9.5));
    seen
}

fn first(seen: &Observation, target: Option<&str>) -> (String, Cause, Vec<String>) {
    let victim = Diagnosis::of(seen, target, false).unwrap().victims.remove(0);
    (victim.name, victim.cause, victim.culprits.into_iter().map(|culprit| culprit.name).collect())
}

fn db(cause: Cause, culprits: &[&str]) -> (String, Cause, Vec<String>) {
    ("db.service".to_owned(), cause, culprits.iter().map(|name| format!("{name}.service")).collect())
}

#[test]
fn a_backup_that_is_held_back_hides_no_victim() {
    let mut seen = machine();
    seen.parties.clear();
    work(&mut seen, "backup", 1, [40.0, 40.0], (Wait::Iocost, 9.5));
    tally(&mut seen, "backup").counters = Some(Counters { io_weight: Some(50), ..Counters::default() });
    let text = |seen: &Observation| Diagnosis::of(seen, None, true).unwrap().text(seen);
    assert!(text(&seen).starts_with("Nothing is stalling but what is meant to wait."), "{}", text(&seen));

    work(&mut seen, "db", 0, [2.0, 1.0], (Wait::Disk, 6.0));
    assert_eq!(first(&seen, None), db(Cause::OwnLoad, &[]));
    work(&mut seen, "export", 0, [40.0, 40.0], (Wait::Disk, 9.5));
    assert_eq!(first(&seen, None), db(Cause::DiskQueue, &["export"]));
    assert!(!text(&seen).contains("nothing needs doing"), "{}", text(&seen));
}

#[test]
fn each_wait_is_blamed_on_the_neighbour_on_the_same_disk() {
    for (wait, cause) in [
        (Wait::Disk, Cause::DiskQueue),
        (Wait::Journal, Cause::Journal),
        (Wait::Iocost, Cause::Iocost),
        (Wait::DirtyPages, Cause::DirtyPages),
    ] {
        assert_eq!(first(&beside_a_backup(wait), None), db(cause, &["backup"]));
    }
    assert_eq!(first(&beside_a_backup(Wait::Unknown), Some("db")), db(Cause::Unknown, &[]));
    let seen = beside_a_backup(Wait::Disk);
    let text = Diagnosis::of(&seen, None, true).unwrap().text(&seen);
    assert!(
        text.ends_with("    sudo isobench protect --add --service db --background backup")
            && !text.contains("innocent"),
        "{text}"
    );
}

#[test]
fn a_flush_is_blamed_on_whoever_dirtied_the_pages() {
    let mut seen = beside_a_backup(Wait::Disk);
    let backup = tally(&mut seen, "backup");
    (backup.bytes, backup.waits) = Default::default();
    backup.counters.as_mut().unwrap().flushed = 40.0 * MB;
    assert_eq!(first(&seen, None), db(Cause::DiskQueue, &["backup"]));
}

#[test]
fn a_service_that_fills_the_disk_or_meets_its_own_limit_has_no_culprit() {
    let mut seen = machine();
    work(&mut seen, "db", 0, [80.0, 0.0], (Wait::Disk, 9.0));
    work(&mut seen, "logger", 0, [0.0, 3.0], (Wait::Disk, 0.1));
    assert_eq!(first(&seen, Some("db")), db(Cause::OwnLoad, &[]));

    let limit = |kind| vec![Limit { cgroup: unit("db").cgroup, kind }];
    tally(&mut seen, "db").limits =
        limit(LimitKind::IoMax { disk: "sda".into(), key: "riops".into(), value: 80 });
    assert_eq!(first(&seen, None), db(Cause::IoMax, &[]));
    *tally(&mut seen, "db") =
        Tally { limits: limit(LimitKind::CpuQuota(7.0)), runnable: 7.0, cpu: 1.0, ..Tally::default() };
    tally(&mut seen, "logger").cpu = 9.0;
    assert_eq!(first(&seen, None), db(Cause::CpuQuota, &[]));
}

#[test]
fn a_leak_is_blamed_for_the_swapping_and_a_spinner_only_on_its_own_cpu() {
    let mut seen = machine();
    work(&mut seen, "db", 0, [2.0, 0.0], (Wait::Disk, 6.0));
    (seen.disks[0].bytes.1, seen.disks[0].has_swap, seen.swapped) =
        (70.0 * MB, true, ReadWrite(0.0, 70.0 * MB));
    tally(&mut seen, "leak").grown = 70.0 * MB;
    assert_eq!(first(&seen, None), db(Cause::Memory, &["leak"]));

    for (name, cpu, time, runnable) in [("db", 0, 1.0, 6.0), ("build", 0, 9.0, 1.0), ("pinned", 1, 10.0, 0.0)]
    {
        *tally(&mut seen, name) = Tally { cpus: [cpu].into(), cpu: time, runnable, ..Tally::default() };
    }
    assert_eq!(first(&seen, None), db(Cause::Cpu, &["build"]));
}

#[test]
fn light_io_on_a_disk_with_room_is_calm_and_blindness_is_not() {
    let mut seen = Observation { parties: [].into(), ..machine() };
    (seen.disks[0].busy, seen.disks[0].io_time) = (4.0, 4.4);
    work(&mut seen, "db", 0, [1.0, 1.0], (Wait::Journal, 1.5));
    work(&mut seen, "logger", 0, [0.0, 9.0], (Wait::Disk, 2.5));
    assert_eq!(Diagnosis::of(&seen, None, false).unwrap().outcome, Outcome::Calm);
    assert!(
        Diagnosis::of(&seen, Some("loger"), false).unwrap_err().to_string().contains("did you mean logger?")
    );
    seen.is_blind = true;
    assert_eq!(Diagnosis::of(&seen, None, false).unwrap().outcome, Outcome::CouldNotTell);
}

#[test]
fn without_root_pressure_tells_the_disk_but_not_whose_io_it_is() {
    let mut seen = Observation { is_privileged: false, ..beside_a_backup(Wait::Unknown) };
    seen.parties.retain(|party, _| *party == unit("db"));
    let service = tally(&mut seen, "db");
    (service.bytes, service.opened, service.counters.as_mut().unwrap().io_pressure) =
        (ReadWrite::default(), ReadWrite::default(), Some(6.0));
    assert_eq!(first(&seen, None), db(Cause::DiskQueue, &[]));
    assert!(Diagnosis::of(&seen, None, false).unwrap().text(&seen).ends_with("sudo isobench why"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nobody_is_blamed_across_disks_and_names_stay_text(
        units in prop::collection::vec(("[a<\u{1b}]{1,3}", 0usize..2, [0.0..99.0, 0.0..99.0], 0usize..4, 0.0..10.0), 1..6),
    ) {
        let mut seen = machine();
        for (name, place, bytes, wait, time) in units {
            work(&mut seen, &format!("{place}{name}"), place, bytes, ([Wait::Disk, Wait::Journal, Wait::Iocost, Wait::DirtyPages][wait], time));
        }
        let diagnosis = Diagnosis::of(&seen, None, false).unwrap();
        prop_assert!(diagnosis.victims.is_sorted_by(|one, other| one.stalled >= other.stalled));
        for victim in &diagnosis.victims {
            prop_assert!(victim.culprits.iter().map(|culprit| culprit.share).sum::<f64>() <= 1.0 + 1e-9 && victim.stalled <= 1.0);
            prop_assert!(victim.culprits.iter().all(|culprit| culprit.name != victim.name && culprit.name.starts_with('0') == victim.name.starts_with('0')));
        }
        prop_assert!(!diagnosis.text(&seen).contains(char::from(27)) && !document(&diagnosis, &seen).html().contains("<a."));
    }
}
