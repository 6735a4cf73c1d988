//! Watches a machine for a set time, at a bounded cost.

use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use isobench_model::units::Seconds;
use isobench_names::Names;
use isobench_telemetry::KernelError;
use rustix::time::{ClockId, clock_gettime};

use crate::counters::Totals;
use crate::observation::Observation;
use crate::sampler::Sampler;

/// This is prime to the usual timers, so that no periodic wait is always met or always missed.
const TICK: Duration = Duration::from_millis(47);
const SCAN: Duration = Duration::from_secs(1);
/// The second scan comes soon, since only then is it known which threads are active.
const FIRST_SCAN: Duration = Duration::from_millis(200);
/// Each thread that a tick looks at lengthens the pause, so that at most 2000 are read in a second.
const PER_THREAD: Duration = Duration::from_micros(500);
/// On a slow or crowded machine, the sampler rests this many times as long as it has worked.
const REST: u32 = 4;
/// A process that is stuck in `exec` blocks those who read its files, so the sampler is given up this long after the end.
const GRACE: Duration = Duration::from_secs(2);

fn own_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

pub fn watch(root: &Path, length: Seconds) -> Result<Observation, KernelError> {
    let (start, before) = (Instant::now(), Totals::read(root));
    let ((sender, reports), end, own_root) = (mpsc::channel(), start + length.duration(), root.to_owned());
    let report = move |seen| _ = sender.send(seen);
    thread::Builder::new()
        .name("sampler".to_owned())
        .spawn(move || {
            sample(&own_root, start, end, |seen| report(Ok(seen))).unwrap_or_else(|error| report(Err(error)))
        })
        .map_err(|cause| KernelError::call("start the sampler", cause))?;
    // Docker's names are in files, which may be on the very disk that stalls.
    let ((sender, named), own_root) = (mpsc::channel(), root.to_owned());
    let find_names = move || {
        let mut names = Names::read(&own_root);
        while sender.send(names.clone()).is_ok() && Instant::now() < end {
            thread::sleep(SCAN);
            names = names.renewed(&own_root);
        }
    };
    thread::Builder::new().spawn(find_names).map_err(|cause| KernelError::call("look for names", cause))?;
    let (mut seen, mut names) = (Observation::default(), Names::default());
    while let Ok(later) = reports.recv_timeout((end + GRACE).saturating_duration_since(Instant::now())) {
        let later: Observation = later?;
        named.try_iter().for_each(|found| names.extend(found));
        let mut parties = later.parties;
        // Each report has only the newest part of a timeline.
        for (party, tally) in &mut parties {
            let mut timeline = seen.parties.remove(party).map(|earlier| earlier.timeline).unwrap_or_default();
            timeline.append(&mut tally.timeline);
            tally.timeline = timeline;
        }
        seen = Observation { parties, ..later };
    }
    seen.parties = seen.parties.into_iter().map(|(party, tally)| (party.named(&names), tally)).collect();
    seen.seconds = start.elapsed().as_secs_f64();
    Totals::read(root).add_to(&mut seen, &before, root);
    Ok(seen)
}

/// Reports all that has been seen after each scan.
fn sample(
    root: &Path,
    start: Instant,
    end: Instant,
    report: impl Fn(Observation),
) -> Result<(), KernelError> {
    let mut sampler = Sampler::open(root)?;
    let privilege = sampler.privilege();
    sampler.scan(0.0, 0.0);
    let (mut scanned, mut due, mut ticked) = (Instant::now(), Instant::now() + FIRST_SCAN, None::<Instant>);
    let (mut sampled, mut pause) = (0.0, FIRST_SCAN);
    loop {
        thread::sleep(pause.min(end.saturating_duration_since(Instant::now())));
        let now = Instant::now();
        if now >= due.min(end) {
            let worked = own_cpu_time();
            sampler.scan(
                (now - start).as_secs_f64(),
                (now - std::mem::replace(&mut scanned, now)).as_secs_f64(),
            );
            let parties = sampler.tallies.clone();
            sampler.tallies.values_mut().for_each(|tally| tally.timeline.clear());
            let (is_privileged, is_blind, kernel_work) =
                (privilege == Some(true), privilege.is_none(), sampler.kernel_work.clone());
            report(Observation {
                sampled,
                is_privileged,
                is_blind,
                kernel_work,
                parties,
                ..Observation::default()
            });
            due = Instant::now() + SCAN.max(2 * REST * (own_cpu_time() - worked));
        }
        if now >= end {
            return Ok(());
        }
        // A tick stands for the time since the last, unless the sampler itself was stalled.
        let (length, worked) =
            (ticked.replace(now).map_or(TICK, |last| now - last).min(SCAN).as_secs_f64(), own_cpu_time());
        let looked_at = sampler.tick(length) as u32;
        sampled += length;
        pause = TICK.max(PER_THREAD * looked_at).max(2 * REST * (own_cpu_time() - worked));
    }
}
