//! Turns the kernel's counters into each disk's [`Tick`].

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use isobench_deploy::Machine;
use isobench_deploy::follow::Sides;
use isobench_governor::{Load, Party, Tick};
use isobench_model::dist::ReadWrite;
use isobench_model::units::{Micros, Seconds};
use isobench_telemetry::block::{DeviceNumber, Disk, DiskCounters};
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::cgroup_tree::lineage;
use isobench_telemetry::pseudo_file::KeptOpen;

/// The cgroups at the top hold all IO but the root's own, which no control reaches. What is not the services' is a neighbour's.
pub(crate) struct Meter {
    cgroups: BTreeMap<String, Counted>,
    disks: Vec<(DeviceNumber, DiskCounters)>,
    read_at: Instant,
    /// The cgroups of the background units that run.
    pub background: Vec<String>,
}

struct Counted {
    file: KeptOpen,
    earlier: Option<Vec<(DeviceNumber, IoCounters)>>,
    /// How many times its IO counts for the services, and for the neighbours. A cgroup within another takes its IO from that one.
    signs: [f64; 2],
}

impl Meter {
    pub fn new() -> Self {
        Self { cgroups: BTreeMap::new(), disks: Vec::new(), read_at: Instant::now(), background: Vec::new() }
    }

    /// Finds the cgroups that have come since the last call.
    pub fn find_cgroups(
        &mut self,
        machine: &Machine,
        Sides { services, background, is_rest_service }: Sides,
    ) {
        let listed = fs::read_dir(machine.cgroup("").path()).into_iter().flatten().flatten();
        let top = listed.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        self.background = background;
        // Later entries replace earlier ones.
        let mut sides: BTreeMap<String, bool> =
            top.map(|entry| (entry.file_name().to_string_lossy().into_owned(), is_rest_service)).collect();
        sides.extend(self.background.iter().map(|path| (path.clone(), false)));
        sides.extend(services.into_iter().map(|path| (path, true)));

        let mut known = std::mem::take(&mut self.cgroups);
        for (path, is_service) in &sides {
            let outer =
                lineage(path).filter(|above| above != path).filter_map(|above| sides.get(above)).last();
            let sign = |side: bool| {
                f64::from(*is_service == side) - f64::from(outer.is_some_and(|outer| *outer == side))
            };
            let (signs, file) = ([true, false].map(sign), machine.cgroup(path).file("io.stat"));
            let opened = || Some(Counted { file: KeptOpen::open(file).ok()?, earlier: None, signs });
            if let Some(counted) = (signs != [0.0; 2]).then(|| known.remove(path).or_else(opened)).flatten() {
                self.cgroups.insert(path.clone(), Counted { signs, ..counted });
            }
        }
    }

    /// Whether the kernel counts the IO of any service apart from the rest.
    pub fn sees_services(&self) -> bool {
        self.cgroups.values().any(|counted| counted.signs[0] > 0.0)
    }

    /// What each disk did since the last call. One that is new, gone or reset has no tick.
    pub fn read(&mut self, disks: &[&Disk]) -> Vec<Option<Tick>> {
        let (now, numbers): (_, Vec<_>) = (Instant::now(), disks.iter().map(|disk| disk.number).collect());
        let length = Seconds::from(now - std::mem::replace(&mut self.read_at, now));
        let counters = disks.iter().filter_map(|disk| Some((disk.number, disk.counters()?))).collect();
        let earlier = std::mem::replace(&mut self.disks, counters);
        let mut parties = vec![[Party::default(); 2]; disks.len()];
        self.cgroups.retain(|_, Counted { file, earlier, signs }| {
            let Ok(text) = file.read() else { return false };
            let present = IoCounters::parse(text, &numbers);
            for (number, sides) in numbers.iter().zip(&mut parties) {
                let on_disk = |all: &[_]| of(all, *number).unwrap_or_default();
                let Some(grown) = earlier
                    .as_ref()
                    .and_then(|earlier| IoCounters::since(&on_disk(&present), &on_disk(earlier)))
                else {
                    continue;
                };
                for (party, sign) in sides.iter_mut().zip(*signs) {
                    party.load = party
                        .load
                        .combined(load(grown.ios, grown.bytes).scaled(sign / length.0), |a, b| a + b);
                    party.wait += sign * grown.wait.unwrap_or_default().seconds().0 / length.0;
                    party.debt += sign * grown.in_debt.unwrap_or_default().seconds().0 / length.0;
                }
            }
            *earlier = Some(present);
            true
        });
        let tick = |(number, parties): (&DeviceNumber, [Party; 2])| {
            let (now, then) = (of(&self.disks, *number)?, of(&earlier, *number)?);
            let grown = |pair: fn(&DiskCounters) -> ReadWrite<u64>| {
                Some(ReadWrite(
                    pair(&now).0.checked_sub(pair(&then).0)?,
                    pair(&now).1.checked_sub(pair(&then).1)?,
                ))
            };
            let times = grown(|all| ReadWrite(all.times.0.0, all.times.1.0))?;
            // A cgroup and the one around it are read one after the other, so their difference can be under zero.
            let [services, neighbours] = parties.map(|Party { load, wait, debt }| Party {
                load: load.combined(Load::default(), f64::max),
                wait: wait.max(0.0),
                debt: debt.max(0.0),
            });
            Some(Tick {
                length,
                disk: load(grown(|all| all.ios)?, grown(|all| all.bytes)?).scaled(length.0.recip()),
                read_time: Micros(times.0).seconds(),
                write_time: Micros(times.1).seconds(),
                in_flight: now.in_flight as f64,
                services,
                neighbours,
            })
        };
        numbers.iter().zip(parties).map(tick).collect()
    }
}

fn of<T: Copy>(all: &[(DeviceNumber, T)], disk: DeviceNumber) -> Option<T> {
    all.iter().find(|(number, _)| *number == disk).map(|(_, counters)| *counters)
}

fn load(ios: ReadWrite<u64>, bytes: ReadWrite<u64>) -> Load {
    Load::from_terms([ios.0, bytes.0, ios.1, bytes.1].map(|count| count as f64))
}

#[cfg(test)]
mod tests {
    use isobench_deploy::Request;

    use super::*;

    /// The services' and the neighbours' shares of 100 reads: 10 are the database's, 30 the backup's, 20 more are in their
    /// slice, and 40 a user's.
    fn shares(services: &[&str], background: &[&str]) -> [f64; 2] {
        let root = tempfile::tempdir().unwrap();
        let write = |name: String, text: String| {
            fs::create_dir_all(root.path().join(&name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        };
        let files =
            [("dev", "8:0"), ("size", "8"), ("queue/logical_block_size", "512"), ("queue/rotational", "0")];
        files.iter().for_each(|(name, text)| write(format!("sda/{name}"), (*text).to_owned()));
        let count = |times: u64| {
            write("sda/stat".to_owned(), format!("{} {}", 100 * times, "0 ".repeat(16)));
            for (cgroup, reads) in [
                ("system.slice", 60),
                ("system.slice/db.service", 10),
                ("system.slice/backup.service", 30),
                ("user.slice", 40),
            ] {
                write(format!("sys/fs/cgroup/{cgroup}/io.stat"), format!("8:0 rios={}", reads * times));
            }
        };
        let paths = |names: &[&str]| names.iter().map(|name| name.parse().unwrap()).collect();
        let request =
            Request { services: paths(services), background: paths(background), ..Request::default() };
        let (mut meter, machine) = (Meter::new(), Machine::bare(root.path()));
        let disk = Disk::at(&root.path().join("sda")).unwrap();
        count(1);
        meter.find_cgroups(&machine, Sides::of(&request, &machine));
        assert_eq!(meter.read(&[&disk]), [None]);
        count(2);
        let tick = meter.read(&[&disk])[0].unwrap();
        [tick.services, tick.neighbours].map(|party| (100.0 * party.load.iops() / tick.disk.iops()).round())
    }

    #[test]
    fn each_io_counts_once_for_the_innermost_named_unit_or_else_for_the_side_that_is_not_named() {
        assert_eq!(shares(&["db"], &["backup"]), [10.0, 90.0]);
        assert_eq!(shares(&[], &["backup"]), [70.0, 30.0]);
        assert_eq!(shares(&["system.slice"], &["backup"]), [30.0, 70.0]);
        assert_eq!(shares(&["system.slice", "db"], &[]), [60.0, 40.0]);
        assert_eq!(shares(&["user.slice"], &["system.slice"]), [40.0, 60.0]);
    }
}
