//! Checks that a stretch of samples measured the disk, and measured it well.

use isobench_analysis::stats::mean;
use isobench_analysis::study::Timeline;
use isobench_model::dist::Direction;
use isobench_model::extension::{Extension, WarningKind};
use isobench_model::sample::{Group, Sample};
use isobench_model::units::Span;

const MAX_MISSED_SHARE: f64 = 0.01;
const MAX_COUNT_ERROR: f64 = 0.02;
/// Below this, the IOs in flight at either end could explain a difference.
const MIN_IOS_TO_COMPARE: u64 = 2000;
const CPU_BOUND: f64 = 0.85;
/// The lab's disk counts as busy at this share of either limit.
const DISK_BUSY: f64 = 0.85;

const EMULATOR_ADVICE: &str =
    "the emulator, not the disk; use a slower --lab-disk on an otherwise idle machine";

type Doubt = (WarningKind, String);

pub(crate) fn doubts(extension: &Extension, cpus: u32) -> Vec<Doubt> {
    [
        missed_samples(&extension.samples),
        miscounted_ios(&extension.samples),
        cpu_bound(extension, cpus).or_else(|| emulator_bound(extension)),
    ]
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
    // A run without the service has no probe.
    let is_probed = timed > 0 || samples.iter().any(|sample| sample.service.is_some());
    let differ = is_probed
        && done >= MIN_IOS_TO_COMPARE
        && timed.abs_diff(done) as f64 > MAX_COUNT_ERROR * done as f64;
    let text = format!(
        "the latency probe timed {timed} IOs but the disk did {done}; treat the IO latencies as rough"
    );
    differ.then_some((WarningKind::LatencyCount, text))
}

/// Looks at the trials that failed, or at everything where there were no trials.
fn cpu_bound(extension: &Extension, cpus: u32) -> Option<Doubt> {
    let timeline = Timeline::new(&extension.samples);
    let mut periods: Vec<Span> =
        extension.trials.iter().filter(|trial| !trial.passed).map(|trial| trial.period).collect();
    if extension.trials.is_empty() {
        periods.push(Span(extension.samples.first()?.at, extension.samples.last()?.at.plus(1)));
    }
    let busy = |sample: &Sample| {
        sample.per_second(sample.groups[Group::ROOT].cpu.seconds().0) / f64::from(cpus.max(1))
    };
    let worst = periods
        .iter()
        .map(|period| mean(&timeline.within(&[*period]).into_iter().map(busy).collect::<Vec<_>>()))
        .fold(0.0, f64::max);
    let advice = match extension.origin.lab_disk {
        Some(_) => EMULATOR_ADVICE,
        None => "the CPU, not the disk",
    };
    let text = format!("the CPUs were {:.0}% busy, so this may measure {advice}", 100.0 * worst);
    (worst > CPU_BOUND).then_some((WarningKind::CpuBound, text))
}

/// One busy thread, in the guest or in QEMU, can be the limit while the CPUs seem to have room. In
/// the lab that shows as a disk that was left short of its known limits. A preset has no fixed ones.
fn emulator_bound(extension: &Extension) -> Option<Doubt> {
    let limits = extension.origin.lab_disk.filter(|disk| disk.preset.is_none())?;
    let is_busy =
        |iops: f64, bps: f64| (iops / f64::from(limits.iops)).max(bps / limits.bps.as_f64()) >= DISK_BUSY;
    let slow_io_run = extension.io_runs.iter().any(|run| {
        run.job.iops_cap.is_none() && !is_busy(run.outcome.iops(), run.outcome.bytes_per_second())
    });

    let was_idle = |sample: &&Sample| {
        let (ios, bytes) = (
            sample.disk_ios.0 + sample.disk_ios.1,
            sample.groups[Group::ROOT].io("rbytes") + sample.groups[Group::ROOT].io("wbytes"),
        );
        sample.vrate.is_none() && !is_busy(sample.per_second(ios as f64), sample.per_second(bytes as f64))
    };
    let timeline = Timeline::new(&extension.samples);
    let idle_failure = extension
        .trials
        .iter()
        .any(|trial| !trial.passed && timeline.within(&[trial.period]).iter().all(was_idle));

    let text = format!("the disk stayed short of its limits, so this measures {EMULATOR_ADVICE}");
    (slow_io_run || idle_failure).then_some((WarningKind::CpuBound, text))
}

#[cfg(test)]
mod tests {
    use isobench_model::dist::ReadWrite;
    use isobench_model::extension::{METHOD_VERSION, Origin, Provenance, Trial};
    use isobench_model::io_latency::IoHistogram;
    use isobench_model::lab_disk::LabDisk;
    use isobench_model::profile::Profile;
    use isobench_model::units::{Bytes, Micros, Seconds, UnixTime};

    use super::*;

    /// The doubts about a trial that failed with the default lab disk at its limit, after `alter` has had each second.
    fn doubts_after(alter: impl Fn(&mut Sample)) -> Vec<WarningKind> {
        let mut extension = Extension::new(Origin {
            host: None,
            provenance: Provenance::Simulated,
            lab_disk: Some(LabDisk::default()),
            method_version: METHOD_VERSION,
            profile: Profile::new(true, true),
        });
        extension.trials.push(Trial {
            period: Span(UnixTime(0), UnixTime(20)),
            footprint: Bytes(1),
            passed: false,
            finding: String::new(),
        });
        for at in 0..20 {
            let io_latency = ReadWrite(IoHistogram(vec![(5, 600)]), IoHistogram::default());
            let mut sample = Sample {
                at: UnixTime(at),
                elapsed: Seconds(1.0),
                disk_ios: ReadWrite(600, 0),
                io_latency,
                ..Sample::default()
            };
            alter(&mut sample);
            extension.samples.push(sample);
        }
        doubts(&extension, 2).into_iter().map(|(kind, _)| kind).collect()
    }

    #[test]
    fn each_flaw_raises_its_own_doubt() {
        assert_eq!(doubts_after(|_| {}), []);
        assert_eq!(doubts_after(|sample| sample.at.0 *= 2), [WarningKind::MissedSamples]);
        assert_eq!(doubts_after(|sample| sample.disk_ios.1 = 30), [WarningKind::LatencyCount]);
        assert_eq!(
            doubts_after(|sample| sample.groups[Group::ROOT].cpu = Micros(1_900_000)),
            [WarningKind::CpuBound]
        );
        assert_eq!(doubts_after(|sample| sample.elapsed = Seconds(1.4)), [WarningKind::CpuBound]);
    }
}
