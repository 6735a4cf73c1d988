//! A probe that something else got into is measured again, and never stored.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "this file uses a part of it")]
mod toy;

use isobench_model::kernel_stats::IO_STAT;
use isobench_model::profile::Profile;
use isobench_model::sample::{CgroupSample, Death, Sample};
use isobench_model::sample::{Group, OutsideIo};
use isobench_model::scenario::Name;
use isobench_model::units::Bytes;
use toy::{Disk, Toy};

/// Meddles for `seconds` of a protected probe's hog. Returns the probe's aMOF and the warnings.
fn probe(
    mut seconds: u32,
    meddle: impl Fn(&mut Sample, u32) + 'static,
) -> Result<(Option<f64>, String), String> {
    let (mut disk, mut toy) = (Disk::default(), Toy::with_memory(Bytes::gib(15)));
    toy.meddler = Some(Box::new(move |sample| {
        if seconds > 0 && sample.hog.is_some() && sample.rps() > 1900.0 {
            seconds -= 1;
            meddle(sample, seconds);
        }
    }));
    disk.run("iocost-qos::vrate=50", &mut toy, &Profile::new(false, true))
        .map_err(|error| error.to_string())?;
    let warnings =
        disk.jobs[1].extension().cloned().unwrap().warnings.into_iter().map(|warning| warning.text);
    let probe = disk.jobs[1].sweep().unwrap().1.clone().runs.remove(1).unwrap();
    Ok((probe.adjusted_mem_offload_factor, warnings.collect()))
}

fn kill(workload: Name) -> impl Fn(&mut Sample, u32) {
    move |sample, _| {
        sample.deaths.push(Death {
            workload: workload.clone(),
            cause: "signal 9".to_owned(),
            by_watchdog: false,
        })
    }
}

fn write(cgroup: &mut CgroupSample, amount: Bytes) {
    cgroup.io_stat = IO_STAT.map(|name| (name == "wbytes").then_some(amount.0)).to_vec();
}

#[test]
fn each_disturbance_voids_the_probe_and_leaves_its_figure_alone() {
    let (undisturbed, _) = probe(0, |_, _| {}).unwrap();
    assert!(undisturbed.is_some());
    let cases = [
        (probe(1, kill(Name::BALLOON)), "the balloon died"),
        (probe(1, kill(Name::SERVICE)), "the service died"),
        (probe(1, |sample, _| sample.disturbances.push("the machine slept".to_owned())), "slept"),
        (probe(10, |sample, _| sample.vrate = Some(80.0)), "vrate stayed at 80%"),
        (
            probe(10, |sample, _| sample.groups[Group::WORKLOAD].memory = Bytes::gib(2)),
            "protection did not hold",
        ),
        (
            probe(6, |sample, _| write(&mut sample.groups[Group::ROOT], Bytes::mib(500))),
            "other work did 100%",
        ),
    ];
    for (outcome, cause) in cases {
        let (amof, warnings) = outcome.unwrap();
        assert!(
            warnings.contains("void") && warnings.contains(cause) && amof == undisturbed,
            "{cause}: {amof:?} {warnings}"
        );
    }
}

#[test]
fn our_own_writes_are_not_foreign_however_late_they_complete() {
    let late = |sample: &mut Sample, left| {
        write(
            if left >= 10 { &mut sample.groups[Group::SYSTEM] } else { &mut sample.groups[Group::ROOT] },
            Bytes::gib(1),
        )
    };
    assert!(!probe(20, late).unwrap().1.contains("void"));
}

#[test]
fn writes_count_as_other_work_only_in_another_cgroup_which_is_then_named() {
    let by = |outside: OutsideIo| {
        move |sample: &mut Sample, _| {
            write(&mut sample.groups[Group::ROOT], Bytes::mib(500));
            sample.outside = Some(outside.clone());
        }
    };
    let kernel = OutsideIo { written: Some(Bytes(0)), busiest: None };
    assert!(!probe(20, by(kernel)).unwrap().1.contains("void"));
    let backup =
        OutsideIo { written: Some(Bytes::mib(500)), busiest: Some(("backup.slice".into(), Bytes::mib(500))) };
    let error = probe(u32::MAX, by(backup)).unwrap_err();
    assert!(error.contains("gave up on \"") && error.contains("in backup.slice; stop that"), "{error}");
}

#[test]
fn a_disturbance_that_never_ends_stops_the_run() {
    assert!(probe(u32::MAX, kill(Name::BALLOON)).unwrap_err().contains("after 4 attempts"));
}
