//! Notices a stall by a few cheap counters, diagnoses it, and keeps its episodes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use isobench_model::units::{Seconds, UnixTime};
use isobench_telemetry::counters::{keyed, pressure};
use isobench_telemetry::pseudo_file;

use crate::diagnosis::{Diagnosis, Victim};
use crate::finding::Cause;
use crate::history::{Episode, History};
use crate::watch::watch;

const GLANCE: Duration = Duration::from_secs(2);
const WINDOW: Seconds = Seconds(10.0);
/// A machine that is only busy looks like one that stalls, so a watch that finds no victim is followed by this rest.
const REST: Duration = Duration::from_secs(30);
/// The machine's pressure is a mean over its CPUs, so one stalled service shows as a small share.
const SUSPICIOUS: f64 = 0.02;
/// The worst victims of a window are kept, so that one bad night does not fill the history.
const MOST_VICTIMS: usize = 5;
/// The most cgroups that get series of their own. Later ones share that of the empty name.
const MOST_COUNTED: usize = 50;

/// The seconds that each victim has lost to each cause, by its cgroup.
#[derive(Default)]
pub struct StallTimes(Mutex<BTreeMap<(String, Cause), f64>>);

impl StallTimes {
    pub fn all(&self) -> BTreeMap<(String, Cause), f64> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn add(&self, victim: &Victim, seconds: f64) {
        let mut times = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut known: Vec<&String> = times.keys().map(|(cgroup, _)| cgroup).collect();
        known.dedup();
        let cgroup = if known.contains(&&victim.cgroup) || known.len() < MOST_COUNTED {
            victim.cgroup.clone()
        } else {
            String::new()
        };
        victim.causes.iter().for_each(|(cause, share)| {
            *times.entry((cgroup.clone(), *cause)).or_default() += share * seconds
        });
    }
}

/// The episodes that the last window was part of, each with its id and revision.
#[derive(Default)]
pub struct Ongoing(Vec<(Episode, Option<u64>, u64)>);

impl Ongoing {
    /// A victim's episode goes on for as long as each window has it, with the same first culprit or else the same cause.
    pub fn take_in(&mut self, diagnosis: &Diagnosis, end: UnixTime) {
        let mut earlier = std::mem::take(&mut self.0);
        for Victim { name, cgroup, stalled, cause, culprits, .. } in
            diagnosis.victims.iter().filter(|victim| victim.cause != Cause::OwnLoad).take(MOST_VICTIMS)
        {
            let (seconds, start) =
                (diagnosis.seconds, UnixTime(end.0.saturating_sub(diagnosis.seconds as u64)));
            let mut episode = Episode {
                start,
                seconds,
                name: name.clone(),
                cgroup: cgroup.clone(),
                stalled: *stalled,
                cause: *cause,
                culprits: culprits.clone(),
            };
            let first = |episode: &Episode| {
                episode.culprits.first().map(|culprit| culprit.name.clone()).ok_or(episode.cause)
            };
            let place =
                earlier.iter().position(|(known, ..)| known.name == *name && first(known) == first(&episode));
            let (id, revision) = match place.map(|place| earlier.swap_remove(place)) {
                Some((known, id, revision)) => {
                    let mean =
                        (known.stalled * known.seconds + stalled * seconds) / (known.seconds + seconds);
                    // The worse of the two parts says what it was.
                    let worse = if *stalled > known.stalled { episode } else { known.clone() };
                    episode = Episode {
                        start: known.start,
                        seconds: known.seconds + seconds,
                        stalled: mean,
                        ..worse
                    };
                    (id, revision + 1)
                }
                None => (None, 0),
            };
            self.0.push((episode, id, revision));
        }
    }

    pub fn store(&mut self, history: &mut History) -> Result<(), crate::history::HistoryError> {
        self.0.iter_mut().try_for_each(|(episode, id, revision)| {
            let id = *id.get_or_insert_with(|| history.new_id());
            history.write(id, *revision, episode)
        })
    }
}

/// The machine's time under pressure so far, and whether a thread waits right now, which is all that there is without PSI.
fn glance(root: &Path) -> (f64, bool) {
    let times = ["io", "memory", "cpu"]
        .map(|name| pressure(&pseudo_file::read(root.join("proc/pressure").join(name)).ok()?));
    if times.iter().any(Option::is_some) {
        return (times.iter().flatten().map(|stalled| stalled.some.seconds().0).sum(), false);
    }
    let stat = pseudo_file::read(root.join("proc/stat")).unwrap_or_default();
    let cpus = stat.lines().filter(|line| line.starts_with("cpu")).count() as u64;
    (0.0, keyed(&stat, "procs_blocked") > Some(0) || keyed(&stat, "procs_running") > Some(cpus))
}

/// Runs for ever. `complain` hears once of each trouble, such as a history that cannot be written, which is tried again at each stall.
pub fn record(root: &Path, path: PathBuf, times: &StallTimes, complain: impl Fn(String)) -> ! {
    let (mut ongoing, mut history, mut trouble) = (Ongoing::default(), None, String::new());
    let mut note = |text: String| {
        if std::mem::replace(&mut trouble, text.clone()) != text {
            complain(text);
        }
    };
    let open = |note: &mut dyn FnMut(String)| {
        History::open(&path).map_err(|error| note(format!("stalls are not kept: {error}"))).ok()
    };
    loop {
        history = history.or_else(|| open(&mut note));
        while ongoing.0.is_empty() {
            let (start, (before, _)) = (Instant::now(), glance(root));
            thread::sleep(GLANCE);
            let (after, is_waiting) = glance(root);
            if is_waiting || after - before > SUSPICIOUS * start.elapsed().as_secs_f64() {
                break;
            }
        }
        let diagnosis = watch(root, WINDOW)
            .map_err(|error| note(error.to_string()))
            .ok()
            .and_then(|seen| Diagnosis::of(&seen, None, false).ok());
        let now = UnixTime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        match &diagnosis {
            Some(diagnosis) => {
                diagnosis.victims.iter().for_each(|victim| times.add(victim, diagnosis.seconds));
                ongoing.take_in(diagnosis, now);
            }
            None => ongoing.0.clear(),
        }
        if let Some(Err(error)) = history.as_mut().map(|history| ongoing.store(history)) {
            note(format!("stalls are not kept: {error}"));
        }
        if ongoing.0.is_empty() {
            thread::sleep(REST);
        }
    }
}
