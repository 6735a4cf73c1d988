//! Looks at the machine's threads. A scan reads every process's totals, and a tick sees what the active threads wait for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use isobench_model::dist::ReadWrite;
use isobench_model::units::Bytes;
use isobench_telemetry::KernelError;
use isobench_telemetry::open_files::{OpenFiles, Use};
use isobench_telemetry::threads::{Procfs, Scheduled, ThreadId};
use isobench_telemetry::waits::{self, Wait};

use crate::observation::{Moment, Tally};
use crate::party::Party;

/// A few of a party's blocked threads show what it waits for as well as all would.
const MOST_BLOCKED: usize = 4;
/// The most threads of one party that a tick looks at. Each tick begins where the last one ended.
const MOST_LOOKED_AT: usize = 256;
/// The most processes of one party whose files are listed in a scan.
const MOST_LISTED: usize = 8;
/// These kernel threads exist only while an array is checked or rebuilt, or where ZFS is.
const KERNEL_WORK: [&str; 4] = ["_resync", "_recovery", "_reshape", "txg_sync"];

struct Process {
    party: Party,
    name: String,
    parent: u32,
    io: ReadWrite<Bytes>,
    anonymous: Bytes,
    threads: HashMap<u32, Scheduled>,
}

#[derive(Default)]
struct Active {
    threads: Vec<ThreadId>,
    next: usize,
    /// The waits since the last scan.
    waits: BTreeMap<Wait, f64>,
}

pub(crate) struct Sampler {
    procfs: Procfs,
    files: OpenFiles,
    processes: HashMap<u32, Process>,
    kernel_threads: BTreeSet<u32>,
    active: BTreeMap<Party, Active>,
    is_first_scan: bool,
    pub tallies: BTreeMap<Party, Tally>,
    pub kernel_work: Option<String>,
}

impl Sampler {
    pub fn open(root: &Path) -> Result<Self, KernelError> {
        Ok(Self {
            procfs: Procfs::open(root)?,
            files: OpenFiles::under(root),
            processes: HashMap::new(),
            kernel_threads: BTreeSet::new(),
            active: BTreeMap::new(),
            is_first_scan: true,
            tallies: BTreeMap::new(),
            kernel_work: None,
        })
    }

    /// Returns whether stacks can be read, or `None` if other users' processes cannot even be seen.
    pub fn privilege(&mut self) -> Option<bool> {
        let [init, own] = [1, std::process::id()].map(|id| ThreadId { process: id, thread: id });
        self.procfs.state(init).map(|_| self.procfs.stack(own).is_some())
    }

    /// Counts `length` seconds for each party with a blocked thread. Returns how many threads it looked at.
    pub fn tick(&mut self, length: f64) -> usize {
        let mut looked_at = 0;
        for (party, active) in &mut self.active {
            let (mut waits, count) = (Vec::new(), active.threads.len());
            let Some(tally) = self.tallies.get_mut(party) else { continue };
            for _ in 0..count.min(MOST_LOOKED_AT) {
                active.next = (active.next + 1) % count;
                let id = active.threads[active.next];
                looked_at += 1;
                let Some(state) = self.procfs.state(id) else { continue };
                tally.cpus.insert(state.cpu);
                if !state.is_blocked {
                    continue;
                }
                let stack = self.procfs.stack(id);
                let wait = stack.as_deref().map_or(Some(Wait::Unknown), Wait::in_stack);
                if wait == Some(Wait::Unknown) && stack.is_some() {
                    // A thread that has woken meanwhile shows the stack of whatever it did next.
                    if !self.procfs.state(id).is_some_and(|again| again.is_blocked)
                        || self.procfs.stack(id) != stack
                    {
                        continue;
                    }
                    tally.strange_function =
                        stack.iter().flat_map(|stack| waits::functions(stack)).next().map(str::to_owned);
                } else if waits.is_empty() {
                    let file = self
                        .procfs
                        .awaited_file(id)
                        .and_then(|descriptor| self.files.one(id.process, descriptor));
                    file.iter()
                        .flat_map(|file| file.storage.disks())
                        .for_each(|disk| *tally.awaited.entry(disk.name.clone()).or_default() += 1);
                }
                waits.extend(wait);
                if waits.len() == MOST_BLOCKED {
                    break;
                }
            }
            // A thread that waits for a lock waits for whatever its holder does.
            if waits.iter().any(|wait| *wait != Wait::Unknown) {
                waits.retain(|wait| *wait != Wait::Unknown);
            }
            waits
                .iter()
                .for_each(|wait| *active.waits.entry(*wait).or_default() += length / waits.len() as f64);
        }
        looked_at
    }

    /// Ends a moment of this `length` at the time `end`. The first scan only notes the totals.
    pub fn scan(&mut self, end: f64, length: f64) {
        let (mut gone, mut moments) = (std::mem::take(&mut self.processes), BTreeMap::<Party, Moment>::new());
        let ids: BTreeSet<u32> =
            self.procfs.processes().into_iter().filter(|id| *id != std::process::id()).collect();
        let mut kept: HashMap<u32, Process> = gone.extract_if(|id, _| ids.contains(id)).collect();
        let mut heirs = inherited(&gone, &mut kept);
        let mut listed = BTreeMap::<Party, usize>::new();
        for id in ids.difference(&self.kernel_threads.clone()) {
            let Some(mut process) = self.look_at(*id, kept.remove(id)) else { continue };
            let moment = moments.entry(process.party.clone()).or_default();
            let (ran, is_new) =
                (self.time_threads(*id, &mut process, moment, length), process.anonymous == Bytes(0));
            if ran || is_new {
                let anonymous = self.procfs.anonymous(*id).unwrap_or_default();
                moment.grown +=
                    anonymous.as_f64() - std::mem::replace(&mut process.anonymous, anonymous).as_f64();
                let io = self.procfs.io(*id).unwrap_or_default();
                let done = ReadWrite::from_fn(|way| (*io.get(way) - *process.io.get(way)).as_f64());
                process.io = io;
                if !self.is_first_scan && done != ReadWrite(0.0, 0.0) {
                    // A shell's new IO is that of the commands that it has reaped.
                    let party = heirs.remove(id).unwrap_or_else(|| process.party.clone());
                    moments.entry(party.clone()).or_default().bytes += done.0 + done.1;
                    let (tally, count) =
                        (self.tallies.entry(party.clone()).or_default(), listed.entry(party).or_default());
                    tally.bytes = ReadWrite(tally.bytes.0 + done.0, tally.bytes.1 + done.1);
                    *count += 1;
                    if *count <= MOST_LISTED {
                        note_files(tally, &mut self.files, *id);
                    }
                }
            }
            self.processes.insert(*id, process);
        }
        self.close(moments, end, length);
    }

    /// A process may have started another program, or moved, since the last scan.
    fn look_at(&mut self, id: u32, known: Option<Process>) -> Option<Process> {
        let first = ThreadId { process: id, thread: id };
        let state = self.procfs.state(first)?;
        if state.is_kernel {
            self.kernel_threads.insert(id);
            self.kernel_work = KERNEL_WORK
                .iter()
                .any(|end| state.name.ends_with(end))
                .then_some(state.name)
                .or(self.kernel_work.take());
            return None;
        }
        let (name, parent) = (state.name, state.parent);
        Some(match known {
            Some(known) if known.name == name => Process { parent, ..known },
            _ => {
                let party = Party::of(&self.procfs.cgroup(id)?, &name);
                self.tallies.entry(party.clone()).or_default().processes.insert(id);
                let (io, anonymous) = known.map(|known| (known.io, known.anonymous)).unwrap_or_default();
                Process { party, name, parent, io, anonymous, threads: HashMap::new() }
            }
        })
    }

    /// Adds the threads' times to the moment, and watches those that have run or are blocked. Returns whether there are any.
    fn time_threads(&mut self, id: u32, process: &mut Process, moment: &mut Moment, length: f64) -> bool {
        let (earlier, mut ran) = (std::mem::take(&mut process.threads), None);
        let active = self.active.entry(process.party.clone()).or_default();
        let known: BTreeSet<u32> =
            active.threads.iter().filter(|known| known.process == id).map(|known| known.thread).collect();
        for thread in self.procfs.threads(id) {
            let now = self.procfs.scheduled(thread).unwrap_or_default();
            let then = if self.is_first_scan {
                now
            } else {
                earlier.get(&thread.thread).copied().unwrap_or_default()
            };
            process.threads.insert(thread.thread, now);
            // A kernel without scheduler statistics gives zeros, and so every thread is watched.
            let is_active = now != then
                || now == Scheduled::default()
                || (self.is_first_scan && self.procfs.state(thread).is_some_and(|state| state.is_blocked));
            if is_active {
                *ran.get_or_insert(0.0) += (now.ran.0 - then.ran.0).clamp(0.0, length);
                moment.runnable += (now.waited.0 - then.waited.0).clamp(0.0, length)
                    * (1.0 - moment.runnable / length.max(f64::EPSILON));
                active.threads.extend((!known.contains(&thread.thread)).then_some(thread));
            }
        }
        moment.cpu += ran.unwrap_or_default();
        *self
            .tallies
            .entry(process.party.clone())
            .or_default()
            .programs
            .entry(process.name.clone())
            .or_default() += ran.unwrap_or_default();
        ran.is_some()
    }

    fn close(&mut self, mut moments: BTreeMap<Party, Moment>, end: f64, length: f64) {
        self.tallies.values_mut().for_each(|tally| tally.anonymous = 0.0);
        for process in self.processes.values() {
            self.tallies.entry(process.party.clone()).or_default().anonymous += process.anonymous.as_f64();
        }
        for (party, active) in &mut self.active {
            active.threads.retain(|id| {
                self.processes.get(&id.process).is_some_and(|process| {
                    process.party == *party && process.threads.contains_key(&id.thread)
                })
            });
            moments.entry(party.clone()).or_default().waits = std::mem::take(&mut active.waits);
        }
        if std::mem::take(&mut self.is_first_scan) {
            return;
        }
        for (party, moment) in moments {
            let tally = self.tallies.entry(party).or_default();
            moment.waits.iter().for_each(|(wait, time)| *tally.waits.entry(*wait).or_default() += time);
            (tally.cpu, tally.runnable, tally.grown) =
                (tally.cpu + moment.cpu, tally.runnable + moment.runnable, tally.grown + moment.grown);
            if moment.cpu + moment.bytes > 0.0 || !moment.waits.is_empty() {
                tally.timeline.push(Moment { end, length, ..moment });
            }
        }
    }
}

/// The kernel adds an ended process's IO to its parent's, and what was seen of it has been counted. Returns the party
/// of an ended child for each such parent.
fn inherited(gone: &HashMap<u32, Process>, kept: &mut HashMap<u32, Process>) -> HashMap<u32, Party> {
    let mut heirs = HashMap::new();
    for process in gone.values() {
        let mut ancestors =
            std::iter::successors(Some(process.parent), |id| Some(gone.get(id)?.parent)).take(gone.len() + 1);
        let Some(id) = ancestors.find(|id| kept.contains_key(id)).filter(|id| *id != 1) else { continue };
        kept.entry(id)
            .and_modify(|heir| heir.io = ReadWrite::from_fn(|way| *heir.io.get(way) + *process.io.get(way)));
        heirs.extend((process.io != ReadWrite::default()).then(|| (id, process.party.clone())));
    }
    heirs
}

fn note_files(tally: &mut Tally, files: &mut OpenFiles, process: u32) {
    for file in files.all_of(process) {
        let disks = || file.storage.disks().iter().map(|disk| disk.name.clone());
        match file.use_ {
            Use::Read => tally.opened.0.extend(disks()),
            Use::Append => tally.logs.extend(disks()),
            Use::Write => tally.opened.1.extend(disks()),
            Use::Both => [&mut tally.opened.0, &mut tally.opened.1]
                .into_iter()
                .for_each(|opened| opened.extend(disks())),
        }
    }
}
