//! A whole run: the checks beforehand, the rounds, and the result.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use isobench_results::annex::{Provenance, Warning, WarningKind};
use isobench_results::micro::{self, Bench, Conditions, Entry, MicroOrigin, MicroResult, WHOLE_BENCH};
use isobench_results::units::UnixTime;
use serde::{Deserialize, Serialize};

use crate::error::MicroError;
use crate::machine::{self, CpuTimes};
use crate::pool::{self, Pooled};
use crate::reading::Finding;
use crate::schedule::{self, Turn};
use crate::settings::Settings;
use crate::sibling::Sibling;
use crate::worker::{self, Stop};
use crate::{files, memory, net};

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub result: MicroResult,
    /// Those that crashed or passed their deadline. The result has them as skipped.
    pub broken: Vec<Bench>,
}

/// `progress` hears of each worker as it starts, with the share of them that is done.
pub fn run(settings: &Settings, progress: &mut dyn FnMut(Bench, f64)) -> Result<Run, MicroError> {
    let (started, start) = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now());
    let benches = settings.chosen();
    let uses = |test: fn(Bench) -> bool| benches.iter().copied().any(test);
    check_places(settings, uses(Bench::uses_files), uses(Bench::uses_tcp))?;
    let folder = Some(settings.folder()).filter(|_| uses(Bench::uses_files));
    let mut conditions = machine::conditions(settings.cpu, folder)?;
    let is_emulated = settings.lab_disk.is_some() || machine::is_emulated(&conditions, folder);

    let times_before = CpuTimes::now();
    let Gathered { outcomes, sibling } = take_turns(settings, &conditions, progress);
    conditions.shared_core = sibling.busy_share();
    let mut result = MicroResult {
        format: micro::FORMAT.to_owned(),
        format_version: micro::FORMAT_VERSION,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started: UnixTime(started.as_secs()),
        duration: start.elapsed().into(),
        origin: MicroOrigin {
            provenance: if is_emulated { Provenance::Emulated } else { Provenance::Hardware },
            lab_disk: settings.lab_disk,
            method_version: micro::METHOD_VERSION,
            debug_build: cfg!(debug_assertions),
            quick: settings.quick,
            rounds: settings.rounds,
            peer: settings.peer.filter(|_| uses(Bench::uses_network)).map(|peer| peer.to_string()),
            file_size: settings.file_size.filter(|_| benches.contains(&Bench::FileRead)),
        },
        warnings: machine::caveats(&conditions, is_emulated),
        conditions,
        results: Vec::new(),
        curves: Vec::new(),
    };
    result.warnings.extend(CpuTimes::now().disturbance_since(&times_before));
    let broken = outcomes.iter().filter(|(_, outcome)| matches!(outcome, Err(Stop::BrokeOff(_))));
    let broken = broken.map(|(bench, _)| *bench).collect();
    outcomes.into_iter().for_each(|(bench, outcome)| add(&mut result, bench, outcome, &sibling));
    Ok(Run { result, broken })
}

/// A folder or a peer that the user named and that does not work is a mistake, not a skip.
fn check_places(settings: &Settings, uses_files: bool, uses_tcp: bool) -> Result<(), MicroError> {
    if let Some(path) = settings.folder.as_ref().filter(|_| uses_files) {
        tempfile::tempfile_in(path).map_err(|cause| MicroError::Folder { path: path.clone(), cause })?;
    }
    if let Some(address) = settings.peer.filter(|_| uses_tcp) {
        net::tcp::reach(address).map_err(|unable| MicroError::Peer { address, cause: unable.0 })?;
    }
    Ok(())
}

type Outcome = Result<Vec<Finding>, Stop>;

#[derive(Default)]
struct Gathered {
    outcomes: BTreeMap<Bench, Outcome>,
    sibling: Sibling,
}

impl Gathered {
    /// A benchmark that has stopped once gets no further turn.
    fn take(
        &mut self,
        (bench, rounds): Turn,
        settings: &Settings,
        conditions: &Conditions,
        starting: impl FnOnce(),
    ) {
        let outcome = self.outcomes.entry(bench).or_insert(Ok(Vec::new()));
        let Ok(findings) = outcome else { return };
        starting();
        match worker::delegate(bench, settings, conditions, rounds, self.sibling) {
            Ok((more, learnt)) => {
                findings.extend(more);
                self.sibling = learnt;
            }
            Err(stop) => *outcome = Err(stop),
        }
    }

    fn short_of_unshared_rounds(&self) -> Vec<Bench> {
        let is_short = |outcome: &Outcome| {
            outcome.as_ref().is_ok_and(|found| pool::wants_unshared_rounds(found, &self.sibling))
        };
        self.outcomes.iter().filter(|(_, outcome)| is_short(outcome)).map(|(bench, _)| *bench).collect()
    }
}

fn take_turns(
    settings: &Settings,
    conditions: &Conditions,
    progress: &mut dyn FnMut(Bench, f64),
) -> Gathered {
    let (turns, start, mut gathered) = (schedule::turns(settings), Instant::now(), Gathered::default());
    for (done, turn) in turns.iter().enumerate() {
        gathered
            .take(turn.clone(), settings, conditions, || progress(turn.0, done as f64 / turns.len() as f64));
    }
    let end = schedule::end_of_extra_turns(settings, start.elapsed());
    for number in 0.. {
        let short = gathered.short_of_unshared_rounds();
        if short.is_empty() || start.elapsed() >= end {
            break;
        }
        for bench in short.into_iter().take_while(|_| start.elapsed() < end) {
            gathered.take(schedule::extra_turn(settings, bench, number), settings, conditions, || {
                progress(bench, 1.0)
            });
        }
    }
    gathered
}

fn add(result: &mut MicroResult, bench: Bench, outcome: Outcome, sibling: &Sibling) {
    let mut pooled = match outcome {
        Ok(findings) => Pooled::of(bench, &findings, sibling),
        Err(Stop::Unable(reason) | Stop::BrokeOff(reason)) => {
            return result.results.push(Entry::skipped(bench, WHOLE_BENCH, reason));
        }
    };
    match bench {
        Bench::MemoryLatency => memory::levels::conclude(&mut pooled, &result.conditions.caches),
        Bench::MemoryBandwidth => memory::bandwidth::conclude(&mut pooled, result.conditions.memory_peak),
        Bench::TcpBandwidth => net::tcp::conclude(&mut pooled),
        Bench::FileCache => files::cache::conclude(&mut pooled),
        Bench::FileRead => files::read::conclude(&mut pooled),
        _ => {}
    }
    let caveat = |text| Warning { kind: WarningKind::Caveat, text: format!("in {bench}, {text}") };
    result.warnings.extend(pooled.warnings.into_iter().map(caveat));
    result.results.append(&mut pooled.entries);
    result.curves.append(&mut pooled.curves);
}
