//! A whole run: the checks beforehand, the rounds, and the result.

use std::time::{Instant, SystemTime};

use isobench_model::extension::{Provenance, Warning, WarningKind};
use isobench_model::units::UnixTime;
use serde::{Deserialize, Serialize};

use crate::error::MicroError;
use crate::machine::{self, CpuTimes};
use crate::pool::Pooled;
use crate::result::{self as micro, Bench, Entry, MicroOrigin, MicroResult, WHOLE_BENCH};
use crate::settings::Settings;
use crate::smt_contention::ContentionWatch;
use crate::worker::Stop;
use crate::worker_runner::{self, Gathered, WorkerOutcome};
use crate::{files, memory, net, os};

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub result: MicroResult,
    /// The benchmarks that crashed or passed their deadline. The result has them as skipped.
    pub broken: Vec<Bench>,
}

/// `progress` hears of each worker as it starts, with the share of them that is done.
pub fn run(settings: &Settings, progress: &mut dyn FnMut(Bench, f64)) -> Result<Run, MicroError> {
    let (started, start) = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now());
    let benches = settings.chosen();
    let uses = |test: fn(Bench) -> bool| benches.iter().copied().any(test);
    check_folder_and_peer(settings, uses(Bench::uses_files), uses(Bench::uses_tcp))?;
    let folder = Some(settings.folder()).filter(|_| uses(Bench::uses_files));
    let mut conditions = machine::conditions(settings, folder)?;
    if let Some(node) = settings.node {
        os::bind_memory(node).map_err(|cause| MicroError::Binding { node, cause })?;
    }
    let is_emulated = settings.lab_disk.is_some() || machine::is_emulated(&conditions, folder);

    let times_before = CpuTimes::now();
    let Gathered { outcomes, watch } = worker_runner::take_all(settings, &conditions, progress);
    conditions.shared_core = watch.shared_share();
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
            file_size: settings.file_size.filter(|_| uses(Bench::uses_file_size)),
        },
        warnings: machine::caveats(&conditions, is_emulated),
        conditions,
        results: Vec::new(),
        curves: Vec::new(),
    };
    result.warnings.extend(CpuTimes::now().disturbance_since(&times_before));
    let broken = outcomes.iter().filter(|(_, outcome)| matches!(outcome, Err(Stop::BrokeOff(_))));
    let broken = broken.map(|(bench, _)| *bench).collect();
    let mut caveats = Vec::new();
    for (bench, outcome) in outcomes {
        caveats.extend(add(&mut result, bench, outcome, &watch).into_iter().map(|text| (bench, text)));
    }
    result.warnings.extend(said_once(&caveats));
    Ok(Run { result, broken })
}

/// A folder or a peer that the user named and that does not work is a mistake, not a skip.
fn check_folder_and_peer(settings: &Settings, uses_files: bool, uses_tcp: bool) -> Result<(), MicroError> {
    if let Some(path) = settings.folder.as_ref().filter(|_| uses_files) {
        tempfile::tempfile_in(path).map_err(|cause| MicroError::Folder { path: path.clone(), cause })?;
    }
    if let Some(address) = settings.peer.filter(|_| uses_tcp) {
        net::tcp::check_reachable(address).map_err(|unable| MicroError::Peer { address, cause: unable.0 })?;
    }
    Ok(())
}

/// Returns the benchmark's caveats.
fn add(
    result: &mut MicroResult,
    bench: Bench,
    outcome: WorkerOutcome,
    watch: &ContentionWatch,
) -> Vec<String> {
    let mut pooled = match outcome {
        Ok(findings) => Pooled::of(bench, &findings, watch),
        Err(Stop::Unable(reason) | Stop::BrokeOff(reason)) => {
            result.results.push(Entry::skipped(bench, WHOLE_BENCH, reason));
            return Vec::new();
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
    result.results.append(&mut pooled.entries);
    result.curves.append(&mut pooled.curves);
    pooled.warnings
}

/// A busy machine earns most benchmarks the same caveat, and repeats would bury the others.
fn said_once(caveats: &[(Bench, String)]) -> Vec<Warning> {
    let mut groups: Vec<(Vec<String>, &String)> = Vec::new();
    for (bench, text) in caveats {
        match groups.iter_mut().find(|(_, known)| *known == text) {
            Some((benches, _)) => benches.push(bench.to_string()),
            None => groups.push((vec![bench.to_string()], text)),
        }
    }
    let texts = groups.into_iter().map(|(benches, text)| match &benches[..] {
        [others @ .., last] if !others.is_empty() => format!("in {} and {last}, {text}", others.join(", ")),
        _ => format!("in {}, {text}", benches.concat()),
    });
    texts.map(|text| Warning { kind: WarningKind::Caveat, text }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caveat_of_several_benchmarks_is_said_once() {
        let caveats = [(Bench::Timer, "a"), (Bench::Loop, "b"), (Bench::Loop, "a"), (Bench::Call, "a")];
        let warnings = said_once(&caveats.map(|(bench, text)| (bench, text.to_owned())));
        let texts: Vec<_> = warnings.into_iter().map(|warning| warning.text).collect();
        assert_eq!(texts, ["in timer, loop and call, a", "in loop, b"]);
    }
}
