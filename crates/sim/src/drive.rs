//! A drive's curves, noise and settling times, from one public run.
//!
//! The curves are those that resctl-bench stored, so that they owe nothing to the robust solver.

use isobench_analysis::stats::{mean, median};
use isobench_model::dist::LatencyTable;
use isobench_model::iocost::Model;
use isobench_model::job::Job;
use isobench_model::percentile::Percentile::{P05, P99};
use isobench_model::percentile::Statistic::Mean;
use isobench_model::records::{
    HogResult, HogTuneRecord, QosRun, QosRunResult, ScenarioRecord, ScenarioResult,
};
use isobench_model::series::{Lines, Point, SeriesName, height};
use isobench_model::tune::Ladder;
use isobench_model::units::{Bytes, Seconds};

/// iocost off acts as this vrate, beyond any that a sweep probes.
pub(crate) const UNTHROTTLED: f64 = 200.0;
/// A probe's noise is drawn from this many of the run's nearest probes.
const NEIGHBOURS: usize = 5;
const LEAST_PROBED: Bytes = Bytes::mib(125);
const PLATEAU: f64 = 0.95;
/// The isol-05 values to assume for a run in which no probe passed, or none failed.
const USUAL_PASSING_ISOL: f64 = 0.95;
const USUAL_FAILED_ISOL: f64 = 0.6;

#[derive(Clone, Debug)]
pub struct Drive {
    pub name: String,
    pub model: Model,
    pub mof: Lines,
    /// aMOF-delta.
    pub gap: Lines,
    /// The observations, by rising vrate. There is at least one.
    pub observations: Vec<Observation>,
    /// The times to reach a steady rate: from starting the service, and from a hog's end.
    pub cold_settling: Seconds,
    pub resettling: Seconds,
    /// The usual isol-05 of a footprint that passed.
    pub passing_isol: f64,
    /// What resctl-bench's sweep took.
    pub recorded_sweep: Seconds,
}

/// What one probe of the run showed.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub vrate: f64,
    /// How far the probe was from the curves.
    pub mof_miss: f64,
    pub gap_miss: f64,
    /// The isol-05 of the probe's smallest footprint, if even that failed.
    pub failed_isol: Option<f64>,
    /// The disk's writes, in bytes a second: while sizing, and beside the hog.
    pub writes: f64,
    pub hog_writes: f64,
    pub read_latency: Seconds,
    pub write_latency: Seconds,
}

struct Probe<'a> {
    run: &'a QosRun,
    result: &'a QosRunResult,
    tuning: &'a HogTuneRecord,
    final_run: Option<&'a HogResult>,
}

impl<'a> Probe<'a> {
    fn of((run, result): (&'a Option<QosRun>, &'a Option<QosRunResult>)) -> Option<Self> {
        let (run, result) = run.as_ref().zip(result.as_ref())?;
        match (run.prot.scenarios.first()?, result.prot.scenarios.first()?) {
            (ScenarioRecord::MemHogTune(tuning), ScenarioResult::MemHogTune(outcome)) => {
                Some(Self { run, result, tuning, final_run: outcome.final_run.as_ref() })
            }
            _ => None,
        }
    }

    fn isol(&self) -> Option<f64> {
        self.final_run?.isol.get(P05)
    }

    fn cold_settling(&self) -> Option<f64> {
        let seconds = self.tuning.base_period.0.seconds_since(self.tuning.period.0);
        (seconds > 0).then_some(seconds as f64)
    }

    /// Only a hog run that came after another shows the time to settle again.
    fn resettling(&self) -> Option<f64> {
        let (start, hog) = (self.final_run?.periods.first()?.0, self.final_run?.hog_periods.first()?.0);
        (start >= self.tuning.base_period.1).then(|| hog.seconds_since(start) as f64)
    }

    fn observation(&self, mof: &Lines, gap: &Lines) -> Observation {
        let vrate = self.run.ovr.pinned_vrate().unwrap_or(UNTHROTTLED);
        let (stor, found) = (&self.result.stor, self.result.adjusted_mem_offload_delta);
        // The ladder's own rounding is part of a miss, and the simulated search will add it again.
        let miss = found.map_or(0.0, |found| found - gap.at(vrate));
        let rounding = step(stor.mem_offload_factor).powi(2) / 12.0;
        let latency = |table: &LatencyTable| Seconds(table.get(P99, Mean).unwrap_or(0.0));
        let writes = stor.all_rstat.io_bps.1.mean();
        Observation {
            vrate,
            mof_miss: stor.mem_offload_factor - mof.at(vrate),
            gap_miss: (miss * miss - rounding).max(0.0).sqrt().copysign(miss),
            failed_isol: found
                .is_none()
                .then(|| self.isol().filter(|isol| *isol < 0.9).unwrap_or(USUAL_FAILED_ISOL)),
            writes,
            hog_writes: self.final_run.map_or(writes, |hog| hog.root_rstat.io_bps.1.mean()),
            read_latency: latency(&stor.iolat.0),
            write_latency: latency(&stor.iolat.1),
        }
    }
}

pub(crate) fn step(mof: f64) -> f64 {
    let Ladder { floor, rungs } = Ladder::default();
    (mof - floor) / f64::from(rungs)
}

impl Drive {
    /// A drive for tests, with no noise and a gap that opens steeply from `knee`.
    pub fn made_up(knee: f64) -> Self {
        let lines = |points: [(f64, f64); 2]| Lines {
            points: points.map(|(x, y)| Point { x, y }).to_vec(),
            range: (points[0].0, points[1].0),
        };
        let observation = |vrate| Observation {
            vrate,
            mof_miss: 0.0,
            gap_miss: 0.0,
            failed_isol: None,
            writes: 1e8,
            hog_writes: 1e9,
            read_latency: Seconds::millis(vrate / 20.0),
            write_latency: Seconds::millis(5.0),
        };
        Self {
            name: "made-up drive".to_owned(),
            model: Model::from_values([2 << 30, 300_000, 300_000, 2 << 30, 200_000, 100_000]),
            mof: lines([(10.0, 1.5), (50.0, 1.8)]),
            gap: lines([(knee, 0.03), (1.4 * knee, 0.75)]),
            observations: [5.0, 50.0, 125.0].map(observation).to_vec(),
            cold_settling: Seconds(60.0),
            resettling: Seconds(20.0),
            passing_isol: USUAL_PASSING_ISOL,
            recorded_sweep: Seconds(0.0),
        }
    }

    /// Returns `None` unless `jobs` hold a solved sweep.
    pub fn from_run(jobs: &[Job]) -> Option<Self> {
        let sweep = jobs.iter().find(|job| job.sweep().is_some())?;
        let ((record, result), tuned) = (sweep.sweep()?, jobs.iter().find_map(Job::tuned)?);
        let probes: Vec<Probe<'_>> = record.runs.iter().zip(&result.runs).filter_map(Probe::of).collect();
        let curve =
            |name| tuned.solved.series.get(&name).map(|series| series.lines.clone()).unwrap_or_default();
        let (mof, gap) = (curve(SeriesName::Mof), curve(SeriesName::AmofDelta));
        let mut observations: Vec<_> = probes.iter().map(|probe| probe.observation(&mof, &gap)).collect();
        observations.sort_by(|a, b| a.vrate.total_cmp(&b.vrate));

        let passing = probes.iter().filter(|probe| probe.tuning.final_size.is_some()).filter_map(Probe::isol);
        let passing: Vec<f64> = passing.collect();
        (!observations.is_empty()).then_some(Self {
            name: sweep.system().map_or("", |system| &system.scr_dev_model).trim().to_owned(),
            model: record.base_model,
            mof,
            gap,
            observations,
            cold_settling: Seconds(median(probes.iter().filter_map(Probe::cold_settling))),
            resettling: Seconds(median(probes.iter().filter_map(Probe::resettling))),
            passing_isol: if passing.is_empty() { USUAL_PASSING_ISOL } else { median(passing) },
            recorded_sweep: Seconds(probes.iter().map(|probe| probe.run.period.seconds() as f64).sum()),
        })
    }

    /// The observations near `vrate`, nearest first. The one with iocost off is never mixed with the others.
    pub(crate) fn near(&self, vrate: f64) -> Vec<Observation> {
        let mut near = self.observations.clone();
        near.sort_by(|a, b| (a.vrate - vrate).abs().total_cmp(&(b.vrate - vrate).abs()));
        let alike = near
            .iter()
            .take_while(|other| (other.vrate >= UNTHROTTLED) == (near[0].vrate >= UNTHROTTLED))
            .count();
        near.truncate(alike.min(NEIGHBOURS));
        near
    }

    /// The share of probes that fail at every footprint: the run's own, made to rise with vrate.
    pub(crate) fn failure_curve(&self) -> Vec<Point> {
        let failed: Vec<f64> =
            self.observations.iter().map(|each| f64::from(u8::from(each.failed_isol.is_some()))).collect();
        let rising = |index: usize| {
            let from = |first: usize| {
                (index..failed.len()).map(|last| mean(&failed[first..=last])).fold(1.0, f64::min)
            };
            (0..=index).map(from).fold(0.0, f64::max)
        };
        self.observations
            .iter()
            .enumerate()
            .map(|(index, each)| Point { x: each.vrate, y: rising(index) })
            .collect()
    }

    /// No public probe had under 125 MiB/s. Below that, what is offloaded falls with the bandwidth.
    pub(crate) fn mof_at(&self, vrate: f64) -> f64 {
        let bps = self.model.rbps.min(self.model.wbps) as f64 * vrate.min(100.0) / 100.0;
        1.0 + (self.mof.at(vrate) - 1.0) * (bps / LEAST_PROBED.as_f64()).min(1.0)
    }

    /// The aMOF that a probe finds on average. One that fails counts as the smallest footprint.
    fn amof(&self, failures: &[Point], vrate: f64) -> f64 {
        let (failing, floor) = (height(failures, vrate), Ladder::default().floor);
        (1.0 - failing) * (self.mof_at(vrate) - self.gap.at(vrate)).max(floor) + failing * floor
    }

    /// A drive on which fewer than three probes passed has no known truth.
    pub fn truth(&self) -> Option<Truth> {
        let passed = self.observations.iter().filter(|each| each.failed_isol.is_none()).count();
        let failures = self.failure_curve();
        let lowest = self.observations[0].vrate.min(100.0).ceil() as u32;
        let amof = |vrate: u32| Point { x: vrate.into(), y: self.amof(&failures, vrate.into()) };
        let amofs: Vec<Point> = (lowest..=100).map(amof).collect();
        let peak = amofs.iter().map(|point| point.y).fold(0.0, f64::max);
        let fastest = amofs.iter().rfind(|point| point.y >= PLATEAU * peak)?.x;
        (passed >= 3).then_some(Truth { amofs, peak, fastest })
    }

    /// The highest vrate, up to 125, at which most trials protect `footprint`, in the unit of MOF.
    /// The default footprint is halfway up the ladder.
    pub fn cliff(&self, footprint: Option<f64>) -> Option<f64> {
        let failures = self.failure_curve();
        let protects = |vrate: &f64| {
            let (mof, near) = (self.mof_at(*vrate), self.near(*vrate));
            let needed = footprint.unwrap_or((mof + Ladder::default().floor) / 2.0);
            let spare = mof - self.gap.at(*vrate) + step(mof) / 2.0 - needed;
            let misses = near.iter().flat_map(|one| near.iter().map(|other| other.gap_miss - one.mof_miss));
            let held: Vec<f64> = misses.map(|miss| f64::from(u8::from(miss <= spare))).collect();
            (1.0 - height(&failures, *vrate)) * mean(&held) >= 0.5
        };
        (1..=250).map(|half| f64::from(half) / 2.0).rfind(protects)
    }
}

/// What a recommendation is judged by.
pub struct Truth {
    amofs: Vec<Point>,
    peak: f64,
    /// The highest vrate, up to 100, at which aMOF is within 5% of its peak.
    pub fastest: f64,
}

impl Truth {
    /// The share of the best protected footprint that is given up at `vrate`.
    pub fn footprint_lost(&self, vrate: f64) -> f64 {
        (1.0 - height(&self.amofs, vrate) / self.peak).max(0.0)
    }

    pub fn bandwidth_lost(&self, vrate: f64) -> f64 {
        (1.0 - vrate / self.fastest).max(0.0)
    }
}
