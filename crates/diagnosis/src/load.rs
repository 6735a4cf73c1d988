//! Whose IO each disk did. A cgroup's counters say that exactly. Without them, a process's totals go to the disks of its files.

use std::collections::BTreeMap;

use isobench_model::dist::{Direction, ReadWrite};

use crate::observation::{DiskLoad, Observation, Tally};
use crate::party::Party;

/// Each party's bytes on one disk.
pub(crate) type Users<'a> = BTreeMap<&'a Party, ReadWrite<f64>>;

/// The lists are in the order of the observation's disks.
pub(crate) fn users(seen: &Observation) -> Vec<Users<'_>> {
    let [reads, writes] = [Direction::Read, Direction::Write].map(|way| in_one_direction(seen, way));
    let both = |(reads, writes): (BTreeMap<_, f64>, BTreeMap<_, f64>)| {
        let of = |party| {
            (
                party,
                ReadWrite(
                    reads.get(party).copied().unwrap_or(0.0),
                    writes.get(party).copied().unwrap_or(0.0),
                ),
            )
        };
        reads.keys().chain(writes.keys()).copied().map(of).collect()
    };
    reads.into_iter().zip(writes).map(both).collect()
}

/// A party whose files are on several disks, or on none that is known, gets what the others leave unexplained there.
fn in_one_direction(seen: &Observation, way: Direction) -> Vec<BTreeMap<&Party, f64>> {
    let (mut found, mut unsure) = (vec![BTreeMap::new(); seen.disks.len()], Vec::new());
    for (party, tally) in &seen.parties {
        if let Some(io) = tally.counters.as_ref().and_then(|counters| counters.io.as_ref()) {
            let exact = seen.disks.iter().map(|disk| io.get(&disk.name).map_or(0.0, |bytes| *bytes.get(way)));
            found
                .iter_mut()
                .zip(exact)
                .filter(|(_, bytes)| *bytes > 0.0)
                .for_each(|(users, bytes)| _ = users.insert(party, bytes));
            continue;
        }
        let flushed = tally
            .counters
            .as_ref()
            .filter(|_| way == Direction::Write)
            .map_or(0.0, |counters| counters.flushed);
        let (bytes, places) = (tally.bytes.get(way) + flushed, candidates(tally, way, &seen.disks));
        if bytes > 0.0 {
            unsure.push((party, bytes, places));
        }
    }
    unsure.sort_by_key(|(.., places)| places.len());
    for (party, bytes, places) in unsure {
        let left =
            |place: usize| (seen.disks[place].bytes.get(way) - found[place].values().sum::<f64>()).max(0.0);
        let room: Vec<f64> =
            places.iter().map(|place| if places.len() == 1 { 1.0 } else { left(*place) }).collect();
        let all: f64 = room.iter().sum();
        for (place, room) in places.iter().zip(room).filter(|(_, room)| *room > 0.0) {
            // Pages may be dirtied far faster than the disk takes them.
            found[*place].insert(party, (bytes * room / all).min(*seen.disks[*place].bytes.get(way)));
        }
    }
    found
}

/// The disks that a party's IO may have gone to, by the best evidence that there is.
fn candidates(tally: &Tally, way: Direction, disks: &[DiskLoad]) -> Vec<usize> {
    let those = |test: &dyn Fn(&String) -> bool| {
        Some((0..disks.len()).filter(|place| test(&disks[*place].name)).collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
    };
    let (is_open, is_awaited) = (
        |name: &String| tally.opened.get(way).contains(name),
        |name: &String| tally.awaited.contains_key(name),
    );
    (those(&|name| is_open(name) && is_awaited(name)).or_else(|| those(&is_open)))
        .or_else(|| those(&is_awaited))
        .or_else(|| those(&|name| way == Direction::Write && tally.logs.contains(name)))
        .unwrap_or_else(|| (0..disks.len()).collect())
}

/// A party's share of a disk's work. Reads and writes each weigh as the mean of their shares of the bytes and of the IOs,
/// since a disk may be limited by either.
pub(crate) fn share_of(bytes: ReadWrite<f64>, disk: &DiskLoad, users: &Users<'_>) -> f64 {
    let of = |way| {
        let weight =
            (disk.bytes.get(way) / disk.all_bytes() + disk.ios.get(way) / (disk.ios.0 + disk.ios.1)) / 2.0;
        let whole = users.values().map(|each| each.get(way)).sum::<f64>().max(*disk.bytes.get(way));
        Some(weight * bytes.get(way) / whole).filter(|share| share.is_finite()).unwrap_or(0.0)
    };
    of(Direction::Read) + of(Direction::Write)
}

/// A row of `top`.
pub struct UnitLoad {
    pub path: String,
    pub name: Option<String>,
    pub disk: String,
    pub bytes_per_second: ReadWrite<f64>,
    /// The share of the time in which a thread was blocked.
    pub stalled: f64,
}

pub fn unit_loads(seen: &Observation) -> Vec<UnitLoad> {
    let mut all = Vec::new();
    for (disk, users) in seen.disks.iter().zip(users(seen)) {
        for (party, tally) in seen
            .parties
            .iter()
            .filter(|(party, tally)| users.contains_key(party) || tally.awaited.contains_key(&disk.name))
        {
            let pressure =
                tally.counters.as_ref().and_then(|counters| counters.io_pressure).unwrap_or_default()
                    / seen.seconds;
            all.push(UnitLoad {
                path: party.program.as_ref().map_or_else(
                    || party.cgroup.clone(),
                    |program| format!("{}/({program})", party.cgroup).trim_start_matches('/').to_owned(),
                ),
                name: party.label().map(str::to_owned),
                disk: disk.name.clone(),
                bytes_per_second: ReadWrite::from_fn(|way| {
                    users.get(party).map_or(0.0, |bytes| bytes.get(way) / seen.seconds)
                }),
                stalled: (tally.waits.values().fold(0.0, |sum, time| sum + time)
                    / seen.sampled.max(f64::EPSILON))
                .max(pressure)
                .min(1.0),
            });
        }
    }
    all
}
