//! Turns what a party waited for into causes and culprits.

use isobench_model::dist::ReadWrite;

use crate::finding::{Cause, Culprit, Finding, Resource};
use crate::load::{self, Users};
use crate::observation::{DiskLoad, Limit, LimitKind, Observation, Tally, Wait};
use crate::party::Party;

/// A party with this share of all that is known of a resource's use is slowed by itself.
const OWN: f64 = 2.0 / 3.0;
/// A smaller share of a resource makes nobody a culprit.
const LEAST_CULPRIT: f64 = 0.1;
/// Everything uses some CPU, so on a crowded machine only a larger share stands out.
const LEAST_CPU_CULPRIT: f64 = 1.0 / 3.0;
/// IOs wait for each other on a disk that is busy for `FULL` of the time, or has `QUEUED` in flight while it is.
const FULL: f64 = 0.8;
const QUEUED: f64 = 1.5;
/// A queue does no harm while the mean IO takes less than this.
const QUICK_IO: f64 = 0.0005;
/// A party takes memory if it grows by this share of the machine's in a second, and holds it if it has `LARGE` of it.
const GROWING: f64 = 0.0005;
const LARGE: f64 = 0.25;

pub(crate) struct Judge<'a> {
    pub seen: &'a Observation,
    users: Vec<Users<'a>>,
}

/// Shares of the time.
struct Waited {
    disk: f64,
    journal: f64,
    iocost: f64,
    dirty_pages: f64,
    memory: f64,
    unknown: f64,
}

impl<'a> Judge<'a> {
    pub fn of(seen: &'a Observation) -> Self {
        Self { seen, users: load::users(seen) }
    }

    /// Each cause once, the largest first.
    pub fn findings(&self, party: &Party, tally: &Tally) -> Vec<Finding> {
        let memory = self.memory(party, tally);
        let waited = self.waited(tally, memory.cause != Cause::Unknown);
        let disk = self.disk_of(party, tally);
        let on_disk = |cause, share| Finding { share, ..self.on_disk(cause, disk, party, tally, &memory) };
        let mut parts = vec![
            on_disk(Cause::DiskQueue, waited.disk),
            on_disk(Cause::Journal, waited.journal),
            on_disk(Cause::Iocost, waited.iocost),
            on_disk(Cause::DirtyPages, waited.dirty_pages),
            Finding {
                cause: if memory.cause == Cause::Unknown { Cause::Memory } else { memory.cause },
                share: waited.memory,
                ..memory.clone()
            },
            self.cpu(party, tally),
            Finding { share: waited.unknown, ..bare(Cause::Unknown, Resource::Unknown) },
        ];
        parts.sort_by(|one, other| other.share.total_cmp(&one.share));
        let mut all: Vec<Finding> = Vec::new();
        for part in parts.into_iter().filter(|part| part.share > 0.0) {
            match all.iter_mut().find(|found| found.cause == part.cause) {
                Some(found) => found.share += part.share,
                None => all.push(part),
            }
        }
        all.sort_by(|one, other| other.share.total_cmp(&one.share));
        all
    }

    /// Sampling misses processes that live only briefly, and IO that no thread blocks on. The cgroup's counters make up for both.
    fn waited(&self, tally: &Tally, is_memory_short: bool) -> Waited {
        let sampled =
            |wait| tally.waits.get(&wait).map_or(0.0, |time| time / self.seen.sampled.max(f64::EPSILON));
        let mut waited = Waited {
            disk: sampled(Wait::Disk),
            journal: sampled(Wait::Journal),
            iocost: sampled(Wait::Iocost),
            dirty_pages: sampled(Wait::DirtyPages),
            memory: sampled(Wait::Memory),
            unknown: sampled(Wait::Unknown),
        };
        let Some(counters) = &tally.counters else { return waited };
        let counted = |time: Option<f64>| (time.unwrap_or_default() / self.seen.seconds).min(1.0);
        let io_pressure = counted(counters.io_pressure);
        if !self.seen.is_privileged {
            waited.unknown = (waited.unknown - io_pressure).max(0.0);
        }
        let Waited { disk, journal, iocost, dirty_pages, memory, unknown } = waited;
        waited.disk += (io_pressure
            - disk
            - journal
            - iocost
            - dirty_pages
            - memory
            - if self.seen.is_privileged { unknown } else { 0.0 })
        .max(0.0);
        let by_iocost = (counted(Some(counters.iocost_wait)) - iocost).clamp(0.0, waited.disk);
        // The pressure of memory also counts reads of pages that any large copy has pushed out of the cache.
        let by_memory =
            if is_memory_short { (counted(counters.memory_pressure) - memory).max(0.0) } else { 0.0 };
        Waited {
            disk: (waited.disk - by_iocost - by_memory).max(0.0),
            iocost: iocost + by_iocost,
            memory: memory + by_memory,
            ..waited
        }
    }

    /// The disk that a party waited for most. Without sightings, that is the one on which its bytes took longest.
    fn disk_of(&self, party: &Party, tally: &Tally) -> Option<usize> {
        let evidence = |place: &usize| {
            let (disk, bytes) =
                (&self.seen.disks[*place], self.users[*place].get(party).copied().unwrap_or_default());
            let is_open = tally.opened.0.contains(&disk.name) || tally.opened.1.contains(&disk.name);
            (
                tally.awaited.get(&disk.name).copied().unwrap_or(0),
                (bytes.0 + bytes.1) * disk.latency(),
                is_open,
                disk.io_time,
            )
        };
        (0..self.seen.disks.len()).max_by(|one, other| {
            evidence(one).partial_cmp(&evidence(other)).unwrap_or(std::cmp::Ordering::Equal)
        })
    }

    fn is_contended(&self, disk: &DiskLoad) -> bool {
        (disk.busy >= FULL * self.seen.seconds || disk.io_time >= QUEUED * disk.busy)
            && disk.latency() >= QUICK_IO
    }

    fn on_disk(
        &self,
        cause: Cause,
        place: Option<usize>,
        party: &Party,
        tally: &Tally,
        memory: &Finding,
    ) -> Finding {
        let Some(place) = place else { return bare(Cause::Unknown, Resource::Unknown) };
        let (disk, users) = (&self.seen.disks[place], &self.users[place]);
        let shares = |among: &dyn Fn(&Party) -> bool, only_writes: bool| {
            let whole = users.values().map(|bytes| bytes.1).sum::<f64>().max(1.0);
            let share = |bytes: ReadWrite<f64>| {
                if only_writes { bytes.1 / whole } else { load::share_of(bytes, disk, users) }
            };
            users
                .iter()
                .filter(|(user, _)| among(user))
                .map(|(user, bytes)| (*user, share(*bytes)))
                .collect::<Vec<_>>()
        };
        let cap = tally.limits.iter().find(
            |limit| matches!(&limit.kind, LimitKind::IoMax { disk: capped, .. } if *capped == disk.name),
        );
        if let Some(limit) = cap.filter(|_| cause != Cause::Iocost) {
            let within = shares(&|user| user.lies_in(&limit.cgroup), false);
            return Finding {
                cause: Cause::IoMax,
                limit: Some(limit.clone()),
                ..blame(cause, Resource::Disk(place), party, &within)
            };
        }
        let swap = if disk.has_swap { self.seen.swapped.0 + self.seen.swapped.1 } else { 0.0 };
        if swap > disk.all_bytes() / 2.0 && memory.cause != Cause::Unknown {
            return memory.clone();
        }
        let by_load = blame(cause, Resource::Disk(place), party, &shares(&|_| true, false));
        let by_writes = blame(cause, Resource::Writes(place), party, &shares(&|_| true, true));
        // A neighbour that is held back while it writes keeps the journal waiting, however idle the disk is.
        let is_held_back = |culprit: &Culprit| {
            let writer = culprit.party.as_ref().and_then(|party| self.seen.parties.get(party));
            writer.is_some_and(|writer| {
                !writer.limits.is_empty()
                    || writer.counters.as_ref().is_some_and(|counters| counters.iocost_wait > 0.0)
            })
        };
        let is_a_writer = |culprit: &Culprit| {
            by_load.culprits.iter().any(|each| each.party == culprit.party)
                && (self.is_contended(disk) || is_held_back(culprit))
        };
        match cause {
            Cause::Iocost => Finding { cause, ..by_load },
            Cause::DirtyPages => by_writes,
            Cause::Journal if by_writes.culprits.first().is_some_and(is_a_writer) => by_writes,
            _ if !self.is_contended(disk) => {
                Finding { cause: Cause::OwnLoad, culprits: Vec::new(), ..by_load }
            }
            _ => self.with_the_kernels_part(
                Finding {
                    cause: if by_load.cause == Cause::OwnLoad { Cause::OwnLoad } else { Cause::DiskQueue },
                    ..by_load
                },
                swap / disk.all_bytes(),
            ),
        }
    }

    /// Most of a contended disk's load may be that of no process in sight. A journal's writes are no process's either, so
    /// that counts only where a party's own share is slight.
    fn with_the_kernels_part(&self, mut finding: Finding, swap_share: f64) -> Finding {
        let unexplained =
            1.0 - finding.own_share - finding.culprits.iter().map(|culprit| culprit.share).sum::<f64>();
        if finding.own_share < LEAST_CULPRIT && unexplained > 0.5 {
            let name = self.seen.kernel_work.as_ref().filter(|_| self.seen.is_privileged && swap_share < 0.5);
            finding.culprits.splice(
                ..0,
                name.map(|name| Culprit {
                    name: format!("the kernel's {name}"),
                    share: unexplained,
                    party: None,
                }),
            );
            finding.cause = Cause::DiskQueue;
        }
        finding
    }

    /// The cause is `Unknown` if nothing shows that memory is short.
    fn memory(&self, party: &Party, tally: &Tally) -> Finding {
        let (seen, limit) = (self.seen, tally.limits.iter().find(|limit| limit.kind == LimitKind::Memory));
        let rivals = || {
            seen.parties.iter().filter(|(rival, _)| limit.is_none_or(|limit| rival.lies_in(&limit.cgroup)))
        };
        let growing: Vec<_> = rivals()
            .map(|(rival, tally)| (rival, tally.grown))
            .filter(|(_, grown)| *grown > GROWING * seen.memory.as_f64() * seen.seconds)
            .collect();
        let large = || {
            rivals()
                .map(|(rival, tally)| (rival, tally.anonymous))
                .filter(|(_, size)| *size > LARGE * seen.memory.as_f64())
                .collect()
        };
        let (is_growing, is_swapping) = (!growing.is_empty(), seen.swapped != ReadWrite(0.0, 0.0));
        let takers: Vec<_> = if is_growing { growing } else { large() };
        let found = blame(Cause::Memory, Resource::Memory { is_growing }, party, &normalized(takers.clone()));
        match limit {
            Some(limit) => Finding { cause: Cause::Memory, limit: Some(limit.clone()), ..found },
            None if takers.is_empty()
                || !(is_growing
                    || is_swapping
                    || tally.waits.contains_key(&Wait::Memory)
                    || self.is_memory_taken()) =>
            {
                Finding { cause: Cause::Unknown, ..found }
            }
            None => found,
        }
    }

    /// Without swap, a machine is short of memory once anonymous pages leave little for the cache.
    fn is_memory_taken(&self) -> bool {
        self.seen.parties.values().map(|tally| tally.anonymous).sum::<f64>() > OWN * self.seen.memory.as_f64()
    }

    fn cpu(&self, party: &Party, tally: &Tally) -> Finding {
        let pressure = tally.counters.as_ref().and_then(|counters| counters.cpu_pressure);
        let waited = pressure.unwrap_or(tally.runnable);
        let held = |limit: &&Limit| if let LimitKind::CpuQuota(time) = limit.kind { time } else { 0.0 };
        let quota = tally
            .limits
            .iter()
            .filter(|limit| held(limit) > waited / 2.0)
            .max_by(|one, other| held(one).total_cmp(&held(other)));
        let is_rival = |(rival, theirs): &(&Party, &Tally)| match quota {
            Some(limit) => rival.lies_in(&limit.cgroup),
            None => theirs.cpus.is_empty() || tally.cpus.is_empty() || !theirs.cpus.is_disjoint(&tally.cpus),
        };
        let users =
            self.seen.parties.iter().filter(is_rival).map(|(rival, tally)| (rival, tally.cpu)).collect();
        let mut found = blame(Cause::Cpu, Resource::Cpu, party, &normalized(users));
        found.culprits.retain(|culprit| culprit.share >= LEAST_CPU_CULPRIT);
        // Since Linux 6.18, a throttled thread leaves the run queue, and so its wait may be in the cgroup's count alone.
        let own_quota = quota
            .filter(|limit| limit.cgroup == party.cgroup && party.program.is_none())
            .map_or(0.0, |limit| held(&limit));
        let share = (waited.max(own_quota) / self.seen.seconds).min(1.0);
        Finding {
            cause: if quota.is_some() { Cause::CpuQuota } else { found.cause },
            share,
            limit: quota.cloned(),
            ..found
        }
    }
}

fn bare(cause: Cause, resource: Resource) -> Finding {
    Finding { cause, share: 0.0, resource, own_share: 0.0, culprits: Vec::new(), limit: None }
}

fn normalized(amounts: Vec<(&Party, f64)>) -> Vec<(&Party, f64)> {
    let all = amounts.iter().map(|(_, amount)| amount).sum::<f64>().max(f64::EPSILON);
    amounts.into_iter().map(|(party, amount)| (party, amount / all)).collect()
}

/// A victim that has most of the `shares` itself has no culprit.
fn blame(cause: Cause, resource: Resource, victim: &Party, shares: &[(&Party, f64)]) -> Finding {
    let own_share = shares.iter().filter(|(party, _)| *party == victim).map(|(_, share)| share).sum::<f64>();
    if own_share > OWN * shares.iter().map(|(_, share)| share).sum::<f64>() {
        return Finding { own_share, ..bare(Cause::OwnLoad, resource) };
    }
    let others = shares.iter().filter(|(party, share)| *party != victim && *share >= LEAST_CULPRIT);
    let mut culprits: Vec<Culprit> = others
        .map(|(party, share)| Culprit { name: party.name(), share: *share, party: Some((*party).clone()) })
        .collect();
    culprits.sort_by(|one, other| other.share.total_cmp(&one.share));
    Finding { own_share, culprits, ..bare(cause, resource) }
}
