//! `memory-bandwidth`: passes over more memory than the caches hold, by one thread and by all.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::Instant;

use isobench_model::units::Bytes;

use super::kernels::{self, BLOCK, Kernel, PATTERN};
use crate::error::{Attempt, Unable};
use crate::harness::{Harness, sample};
use crate::os::{self, Mapping};
use crate::pool::Pooled;
use crate::reading::RoundSamples;
use crate::result::{EntryState, Unit};

const WINDOW_MILLIS: u64 = 40;
/// After the first round, a kernel that has never won is tried again once in this many.
const RETRIAL_ROUNDS: usize = 4;

pub fn measure(harness: &mut Harness) -> Result<(), Unable> {
    let teams = [
        ("one-thread", vec![harness.conditions.pinned_cpu]),
        ("all-threads", harness.conditions.cpus.clone()),
    ];
    for (name, cpus) in teams {
        let footprint = super::footprint(harness, &cpus);
        thread::scope(|scope| measure_team(harness, name, &Team::start(scope, &cpus, footprint)?))?;
    }
    Ok(())
}

/// The passes that choose the kernel are not reported, since the best of several tries flatters.
fn measure_team(harness: &mut Harness, name: &str, team: &Team) -> Result<(), Unable> {
    for operation in ["read", "write", "copy"] {
        let (metric, round) = (format!("{operation}-{name}"), harness.rounds.start as usize);
        let kernels = kernels::available().into_iter().filter(|kernel| kernel.operation() == operation);
        let candidates = kernels.enumerate().filter(|(index, kernel)| {
            round == 0
                || harness.has_noted(&metric, kernel.name)
                || (index + round).is_multiple_of(RETRIAL_ROUNDS)
        });
        let trials = candidates
            .map(|(_, kernel)| Ok((team.pass(kernel)?, kernel)))
            .collect::<Result<Vec<_>, Unable>>()?;
        let Some((_, best)) = trials.into_iter().max_by(|one, other| one.0.total_cmp(&other.0)) else {
            continue;
        };
        let rates = sample(harness.window(WINDOW_MILLIS), usize::MAX, || team.pass(best))?;
        harness.record(RoundSamples::new(metric, Unit::BytesPerSecond, rates).noting(best.name));
    }
    Ok(())
}

/// A thread on each CPU, with memory that it touched first and that therefore lies on its own node.
struct Team {
    members: Vec<Member>,
    bytes_each: usize,
}

struct Member {
    orders: Sender<Kernel>,
    /// When each pass began and ended.
    passes: Receiver<(Instant, Instant)>,
}

impl Team {
    fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        cpus: &[usize],
        footprint: Bytes,
    ) -> Result<Self, Unable> {
        let bytes_each = (footprint.0 as usize / cpus.len() + 1).next_multiple_of(2 * BLOCK);
        let (arrivals, size) = (Arc::new(AtomicUsize::new(0)), cpus.len());
        let (readiness, reports) = mpsc::channel();
        let mut members = Vec::new();
        for &cpu in cpus {
            let ((orders, to_do), (done, passes)) = (mpsc::channel::<Kernel>(), mpsc::channel());
            let (arrivals, readiness) = (Arc::clone(&arrivals), readiness.clone());
            let work = move || match local_memory(cpu, Bytes(bytes_each as u64)) {
                Err(unable) => _ = readiness.send(Err(unable)),
                Ok(mut memory) => {
                    _ = readiness.send(Ok(()));
                    for kernel in to_do {
                        meet(&arrivals, size);
                        let start = Instant::now();
                        kernel.pass_over(memory.bytes());
                        _ = done.send((start, Instant::now()));
                    }
                }
            };
            thread::Builder::new().spawn_scoped(scope, work).trying_to("start a thread")?;
            members.push(Member { orders, passes });
        }
        reports.iter().take(cpus.len()).collect::<Result<(), Unable>>()?;
        Ok(Self { members, bytes_each })
    }

    /// Bytes per second, from the first thread's start to the last one's end.
    fn pass(&self, kernel: Kernel) -> Result<f64, Unable> {
        self.members.iter().try_for_each(|member| member.orders.send(kernel)).trying_to("reach a thread")?;
        let passes = self.members.iter().map(|member| member.passes.recv()).collect::<Result<Vec<_>, _>>();
        let whole =
            passes.trying_to("hear from a thread")?.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let bytes = (self.members.len() * self.bytes_each) as f64;
        Ok(whole.map_or(0.0, |(start, end)| bytes / (end - start).as_secs_f64()))
    }
}

/// Returns once the whole team is here. It does not sleep, since waking a CPU would be timed as a pass.
fn meet(arrivals: &AtomicUsize, team_size: usize) {
    let complete = (arrivals.fetch_add(1, Ordering::Relaxed) + 1).next_multiple_of(team_size);
    while arrivals.load(Ordering::Relaxed) < complete {
        thread::yield_now();
    }
}

/// The memory is filled, since unwritten pages would all be the one zero page.
fn local_memory(cpu: usize, size: Bytes) -> Result<Mapping, Unable> {
    os::pin_to(cpu)?;
    let mut memory = Mapping::huge_pages(size)?;
    memory.bytes().fill(PATTERN);
    Ok(memory)
}

/// Sets the theoretical peak beside each figure.
pub fn conclude(pooled: &mut Pooled, peak: Option<Bytes>) {
    let Some(peak) = peak.map(Bytes::as_f64) else { return };
    let mut fastest = 0.0f64;
    for entry in &mut pooled.entries {
        if let EntryState::Measured(figure) = &mut entry.outcome {
            figure.nominal = Some(peak);
            fastest = fastest.max(figure.estimate.median);
        }
    }
    if fastest > peak {
        pooled.warn(
            "a figure exceeds the theoretical peak, so either DMI is wrong or a cache served it".to_owned(),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reading::RoundResult;
    use crate::result::Bench;

    #[test]
    fn a_figure_above_the_peak_is_doubted() {
        for (peak, warnings) in [(119, 1), (134, 0)] {
            let reading = RoundSamples::new("write-all-threads", Unit::BytesPerSecond, vec![133.0]);
            let mut pooled =
                Pooled::of(Bench::MemoryBandwidth, &[RoundResult::Round(reading)], &Default::default());
            conclude(&mut pooled, Some(Bytes(peak)));
            assert_eq!(pooled.entries[0].figure().unwrap().nominal, Some(peak as f64));
            assert_eq!(pooled.warnings.len(), warnings);
        }
    }
}
