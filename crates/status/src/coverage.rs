//! The disks on which nothing protects a service.

use isobench_report::quoted;

use crate::activity::Activity;
use crate::mistake::{Kind, Mistake, Reach, mistake};
use crate::service::Service;
use crate::snapshot::{DiskReading, Snapshot};

/// A service depends on a disk that has this share of its IOs.
const SHARE: f64 = 0.1;
/// Programs and logs cause a few IOs on the root disk, so a disk that was not known to hold data needs this many a second.
const LEAST_IOPS: f64 = 10.0;

pub(crate) fn find(machine: &Snapshot, activity: &Activity, services: &[Service]) -> Vec<Mistake> {
    let absent: Vec<String> = machine
        .deployed
        .iter()
        .flat_map(|deployed| &deployed.absent_disks)
        .map(ToString::to_string)
        .collect();
    let removals: String = absent.iter().map(|disk| format!(" --remove-disk {}", quoted(disk))).collect();
    let (mut all, mut replacement) = (Vec::new(), None);
    for service in services.iter().filter(|service| service.index.is_some()) {
        let (name, reach) = (service.name(), Reach::Cgroup(service.path.clone()));
        // A disk that was set up and has lost its control has drifted.
        let is_covered = |reading: &DiskReading| {
            reading.policy.is_some() || service.control_on(reading, machine).is_some()
        };
        let can_amend = machine.protection().is_some_and(|protection| !protection.is_exported);
        let protect = |reading: &DiskReading| match can_amend {
            true => machine.again_with(&format!(" -D {}{removals}", quoted(&reading.disk.name))),
            false => format!(
                "sudo isobench protect --adapt --service {} -D {}",
                quoted(&service.path),
                quoted(&reading.disk.name)
            ),
        };
        if !machine.all_disks().any(is_covered) && absent.is_empty() {
            let Some(busiest) = machine.all_disks().max_by_key(|reading| service.ios_on(reading, machine))
            else {
                continue;
            };
            let text = format!(
                "nothing enforces the IO weight of {name}, since iocost is off for {}",
                busiest.disk.name
            );
            all.push(mistake(Kind::Unenforced, reach, text, protect(busiest)));
            continue;
        }
        for reading in machine
            .disks
            .iter()
            .filter(|reading| !is_covered(reading) && depends_on(service, reading, machine, activity))
        {
            let text = format!(
                "{name} uses {}, on which iocost is off, so its weight does not count there",
                reading.disk.name
            );
            replacement.get_or_insert_with(|| protect(reading));
            all.push(mistake(Kind::UncoveredDisk, reach.clone(), text, protect(reading)));
        }
    }
    let has_others = machine.all_disks().any(|reading| reading.policy.is_some());
    let fix = replacement.unwrap_or_else(|| {
        machine.again_with(&format!("{}{removals}", if has_others { "" } else { " -D NEW-DISK" }))
    });
    let missing = |disk| {
        format!(
            "the disk {disk} was set up, and is absent; attach it again, or use the fix if it is gone for good"
        )
    };
    all.extend(absent.iter().map(|disk| mistake(Kind::AbsentDisk, Reach::All, missing(disk), fix.clone())));
    all
}

fn depends_on(service: &Service, disk: &DiskReading, machine: &Snapshot, activity: &Activity) -> bool {
    let recent = |reading: &DiskReading| {
        service.index.and_then(|index| activity.io(index, reading)).map_or(0, |io| io.all_ios())
    };
    let has_share = |count: &dyn Fn(&DiskReading) -> u64| {
        count(disk) as f64 > SHARE * machine.all_disks().map(|each| count(each) as f64).sum::<f64>()
    };
    (service.has_data_on(disk, machine) && has_share(&|reading| service.ios_on(reading, machine)))
        || (has_share(&recent) && activity.rate(Some(recent(disk))) >= Some(LEAST_IOPS))
}
