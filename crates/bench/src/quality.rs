//! Checks that a stretch of samples measured the disk, and measured it well.

use isobench_analysis::stats::mean;
use isobench_analysis::study::Timeline;
use isobench_results::annex::{Annex, WarningKind};
use isobench_results::dist::Direction;
use isobench_results::sample::Sample;
use isobench_results::units::Span;

const MAX_MISSED_SHARE: f64 = 0.01;
const MAX_COUNT_ERROR: f64 = 0.02;
/// Below this, the IOs in flight at either end could explain a difference.
const MIN_IOS_TO_COMPARE: u64 = 2000;
const CPU_BOUND: f64 = 0.85;

type Doubt = (WarningKind, String);

pub(crate) fn doubts(annex: &Annex, cpus: u32) -> Vec<Doubt> {
    [missed_samples(&annex.samples), miscounted_ios(&annex.samples), cpu_bound(annex, cpus)]
        .into_iter()
        .flatten()
        .collect()
}

fn missed_samples(samples: &[Sample]) -> Option<Doubt> {
    let missed = Timeline::new(samples)
        .reports(&[Span(samples.first()?.at, samples.last()?.at.plus(1))])
        .missing_share();
    let text =
        format!("the sampler missed {:.1}% of seconds; keep the machine otherwise idle", 100.0 * missed);
    (missed > MAX_MISSED_SHARE).then_some((WarningKind::MissedSamples, text))
}

fn miscounted_ios(samples: &[Sample]) -> Option<Doubt> {
    let total = |count: &dyn Fn(&Sample, Direction) -> u64| -> u64 {
        samples.iter().map(|sample| count(sample, Direction::Read) + count(sample, Direction::Write)).sum()
    };
    let timed = total(&|sample, direction| sample.io_latency.get(direction).count());
    let done = total(&|sample, direction| *sample.disk_ios.get(direction));
    let differ = done >= MIN_IOS_TO_COMPARE && timed.abs_diff(done) as f64 > MAX_COUNT_ERROR * done as f64;
    let text = format!(
        "the latency probe timed {timed} IOs but the disk did {done}; treat the IO latencies as rough"
    );
    differ.then_some((WarningKind::LatencyCount, text))
}

/// Looks at the trials that failed, or at everything where there were none. Real hashing is meant
/// to use the CPUs up, but only at the full calibrated rate.
fn cpu_bound(annex: &Annex, cpus: u32) -> Option<Doubt> {
    let timeline = Timeline::new(&annex.samples);
    let mut periods: Vec<Span> =
        annex.trials.iter().filter(|trial| !trial.passed).map(|trial| trial.period).collect();
    if annex.trials.is_empty() {
        periods.push(Span(annex.samples.first()?.at, annex.samples.last()?.at.plus(1)));
    }
    let busy = |sample: &Sample| sample.per_second(sample.root.cpu.seconds().0) / f64::from(cpus.max(1));
    let worst = periods
        .iter()
        .map(|period| mean(&timeline.within(&[*period]).into_iter().map(busy).collect::<Vec<_>>()))
        .fold(0.0, f64::max);
    let advice = match annex.origin.lab_disk {
        Some(_) => "the emulator, not the disk; use a slower --lab-disk on an otherwise idle machine",
        None => "the CPU, not the disk",
    };
    let text = format!("the CPUs were {:.0}% busy, so this may measure {advice}", 100.0 * worst);
    (worst > CPU_BOUND).then_some((WarningKind::CpuBound, text))
}
