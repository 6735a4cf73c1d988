//! `context-switch`: two tasks pass a byte to and fro through pipes.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::thread;

use crate::error::{Attempt, Unable};
use crate::harness::{Harness, excess};
use crate::os::{self, Usage};
use crate::reading::{Check, RoundSamples};

const WINDOW_MILLIS: u64 = 16;
/// Across cores, the answer now and then arrives before the asker has gone to sleep.
const SWITCH_TOLERANCE: f64 = 0.1;

/// One end of each of two pipes, or both ends of one.
struct Ends(PipeReader, PipeWriter);

impl Ends {
    fn exchange(&mut self, count: u64) -> Result<(), Unable> {
        let mut byte = [0];
        let mut once = || self.1.write_all(&byte).and_then(|()| self.0.read_exact(&mut byte));
        (0..count).try_for_each(|_| once()).trying_to("pass a byte through a pipe")
    }

    /// Sends each byte back until the other side closes.
    fn echo_on(mut self, cpu: usize) {
        let mut byte = [0];
        if os::pin_to(cpu).is_ok() {
            while self.0.read_exact(&mut byte).is_ok() && self.1.write_all(&byte).is_ok() {}
        }
    }
}

fn pipe() -> Result<Ends, Unable> {
    io::pipe().map(|(reader, writer)| Ends(reader, writer)).trying_to("make a pipe")
}

fn crossed_pipes() -> Result<(Ends, Ends), Unable> {
    let (there, back) = (pipe()?, pipe()?);
    Ok((Ends(back.0, there.1), Ends(there.0, back.1)))
}

pub fn context_switch(harness: &mut Harness) -> Result<(), Unable> {
    let mut alone = pipe()?;
    let [pipe_cost] =
        harness.batches(harness.window(WINDOW_MILLIS / 2), [&mut |count| alone.exchange(count)])?;
    harness.record(RoundSamples::times("pipe", pipe_cost).noting("a write and a read, with no switch"));

    let partners =
        [("same-core", Some(harness.conditions.pinned_cpu)), ("cross-core", harness.conditions.partner_cpu)];
    type Variant = fn(&mut Harness, &str, usize) -> Result<(), Unable>;
    // Processes come first, while there is no other thread.
    for (task, variant) in [("process", with_process as Variant), ("thread", with_thread)] {
        for (placement, cpu) in partners {
            let metric = format!("{task}-{placement}");
            match cpu {
                Some(cpu) => variant(harness, &metric, cpu)?,
                None => harness.skip(metric, Unable("this process is allowed only one core".to_owned())),
            }
        }
    }
    Ok(())
}

fn with_process(harness: &mut Harness, metric: &str, cpu: usize) -> Result<(), Unable> {
    let (ours, theirs) = crossed_pipes()?;
    let mut ours = Some(ours);
    let partner = || {
        // The child would never see the pipes close while it held a copy of our ends.
        ours = None;
        theirs.echo_on(cpu);
        0
    };
    // SAFETY: this worker has started no thread yet.
    let child = unsafe { os::fork(partner) }?;
    let outcome = ours.map_or(Ok(()), |ours| measure(harness, metric, ours));
    os::reap(child).and(outcome)
}

fn with_thread(harness: &mut Harness, metric: &str, cpu: usize) -> Result<(), Unable> {
    let (ours, theirs) = crossed_pipes()?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || theirs.echo_on(cpu)).trying_to("start a thread")?;
        measure(harness, metric, ours)
    })
}

/// A round trip is two writes, two reads and two switches, one of which is ours to count.
fn measure(harness: &mut Harness, metric: &str, mut partner: Ends) -> Result<(), Unable> {
    let mut alone = pipe()?;
    let (mut trips, before) = (0, Usage::now());
    let mut with_partner = |count| {
        trips += count;
        partner.exchange(count)
    };
    let [round_trips, pipe_costs] = harness
        .batches(harness.window(WINDOW_MILLIS), [&mut with_partner, &mut |count| alone.exchange(count)])?;
    let check = Check::within(SWITCH_TOLERANCE, "switches", trips, before.growth().switches);
    let one_ways: Vec<f64> = round_trips.iter().map(|time| time / 2.0).collect();
    harness.record(excess(metric, &one_ways, &pipe_costs).checked(check.clone()));
    harness.record(RoundSamples::times(format!("{metric}-round-trip"), round_trips).checked(check));
    Ok(())
}
