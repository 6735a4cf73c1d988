//! Scores the service's seconds beside the hog.

use isobench_model::dist::Dist;
use isobench_model::percentile::PERCENTILES;
use isobench_model::records::{HogRecord, HogResult, HogRun, RunFailure};
use isobench_model::sample::{Group, Sample};
use isobench_model::units::{Bytes, Seconds, Span, UnixTime};

use super::timeline::LONGEST_GAP;
use super::{Timeline, resources};
use crate::stats::{dist, mean, stdev};

fn window(run: &HogRun) -> Option<Span> {
    Some(Span(
        UnixTime::from_rfc3339(&run.first_hog_rep.timestamp)?,
        UnixTime::from_rfc3339(&run.last_hog_rep.timestamp)?,
    ))
}

/// One score for each second of the windows, and `when_dead` for each that a dead service missed.
fn scores(
    record: &HogRecord,
    timeline: &Timeline,
    score: impl Fn(&Sample) -> f64,
    when_dead: f64,
) -> Vec<f64> {
    let lived =
        record.runs.iter().filter_map(window).flat_map(|window| timeline.each_second(window)).map(score);
    let failures = record.runs.iter().filter_map(|run| run.failed.as_ref());
    let missed = failures.flat_map(|RunFailure(planned, lasted, _)| {
        std::iter::repeat_n(when_dead, (planned.0 - lasted.0).min(LONGEST_GAP as f64) as usize)
    });
    lived.chain(missed).collect()
}

pub fn isolation_scores(record: &HogRecord, timeline: &Timeline) -> Vec<f64> {
    scores(record, timeline, |sample| (sample.rps() / record.base_rps).min(1.0), 0.0)
}

/// The share of its rate that the service kept, second by second.
pub fn isolation(record: &HogRecord, timeline: &Timeline) -> Dist {
    dist(isolation_scores(record, timeline), &PERCENTILES)
}

pub(super) struct HogStudy<'a> {
    pub timeline: Timeline<'a>,
    pub latency_target: Seconds,
    pub cpus: u32,
}

impl HogStudy<'_> {
    /// The result of one scenario, or of several combined. Each is scored against its own baseline.
    pub fn result(&self, records: &[&HogRecord]) -> HogResult {
        let runs = || records.iter().flat_map(|record| &record.runs);
        let failures = || runs().filter_map(|run| run.failed.as_ref());
        let by_loops = |value: &dyn Fn(&HogRecord) -> f64| {
            mean(
                &records.iter().flat_map(|record| vec![value(record); record.runs.len()]).collect::<Vec<_>>(),
            )
        };
        let pooled_stdev = |values: &dyn Fn(&HogRecord) -> Vec<f64>| {
            by_loops(&|record| stdev(&values(record)).powi(2)).sqrt()
        };
        let total = |part: fn(&DiskUse) -> f64| {
            Seconds(records.iter().map(|record| part(&self.disk_use(record))).sum())
        };

        let periods: Vec<Span> = records.iter().map(|record| record.period).collect();
        let hog_periods: Vec<Span> = runs().filter_map(window).collect();
        let samples = self.timeline.within(&hog_periods);
        let planned: f64 = failures().map(|failure| failure.0.0).sum();
        let lasted: f64 = failures().map(|failure| failure.1.0).sum();
        HogResult {
            base_rps: by_loops(&|record| record.base_rps),
            base_lat: Seconds(by_loops(&|record| mean(&self.baseline(record)))),
            base_lat_stdev: Seconds(pooled_stdev(&|record| self.baseline(record))),
            isol: dist(
                records.iter().flat_map(|record| isolation_scores(record, &self.timeline)),
                &PERCENTILES,
            ),
            lat_imp: dist(records.iter().flat_map(|record| self.latency_impacts(record)), &PERCENTILES),
            work_csv: by_loops(&|record| self.disk_use(record).work_conservation()),
            fail_ratio: if planned > 0.0 { 1.0 - lasted / planned } else { 0.0 },
            fail_msgs: failures().map(|failure| failure.2.clone()).collect(),
            iolat: resources::io_latency(&samples),
            root_rstat: resources::root_stat(&samples, self.cpus),
            work_rstat: resources::cgroup_stat(&samples, self.cpus, |sample| &sample.groups[Group::WORKLOAD]),
            sys_rstat: resources::cgroup_stat(&samples, self.cpus, |sample| &sample.groups[Group::SYSTEM]),
            nr_reports: self.timeline.reports(&periods),
            periods,
            hog_periods,
            vrate: by_loops(&|record| mean(&self.vrates(record))),
            vrate_stdev: pooled_stdev(&|record| self.vrates(record)),
            io_usage: total(|disk| disk.used),
            io_unused: total(|disk| disk.unused),
            hog_io_usage: total(|disk| disk.used_by_hog),
            hog_io_loss: total(|disk| disk.lost_by_hog),
            hog_bytes: runs().map(swapped_out).fold(Bytes(0), |sum, bytes| sum + bytes),
            hog_lost_bytes: runs().fold(Bytes(0), |sum, run| sum + run.last_hog_rep.wloss),
        }
    }

    fn window_samples(&self, record: &HogRecord) -> Vec<&Sample> {
        self.timeline.within(&record.runs.iter().filter_map(window).collect::<Vec<_>>())
    }

    fn vrates(&self, record: &HogRecord) -> Vec<f64> {
        self.window_samples(record).iter().map(|sample| sample.vrate.unwrap_or(0.0)).collect()
    }

    fn baseline(&self, record: &HogRecord) -> Vec<f64> {
        self.timeline
            .within(&[record.base_period])
            .iter()
            .map(|sample| sample.request_p95(self.latency_target).0)
            .collect()
    }

    fn latency_impacts(&self, record: &HogRecord) -> Vec<f64> {
        let base = mean(&self.baseline(record)).max(1e-6);
        scores(
            record,
            &self.timeline,
            |sample| (sample.request_p95(self.latency_target).0 / base - 1.0).max(0.0),
            1.0,
        )
    }

    fn disk_use(&self, record: &HogRecord) -> DiskUse {
        let mut disk = DiskUse::default();
        for sample in self.window_samples(record) {
            let (speed, busy) = (sample.vrate.unwrap_or(0.0) / 100.0, sample.groups[Group::ROOT].io_cost().0);
            disk.used += busy * speed;
            disk.unused += (sample.elapsed.0 - busy).max(0.0) * speed;
            disk.used_by_hog += sample.groups[Group::SYSTEM].io_cost().0 * speed;
        }
        let swapped: f64 = record.runs.iter().map(|run| swapped_out(run).as_f64()).sum();
        let lost: f64 = record.runs.iter().map(|run| run.last_hog_rep.wloss.as_f64()).sum();
        if swapped > 0.0 {
            disk.lost_by_hog = lost * disk.used_by_hog / swapped;
        }
        disk
    }
}

fn swapped_out(run: &HogRun) -> Bytes {
    run.last_hog_rep.wbytes - run.last_hog_mem
}

/// Device seconds at vrate 100.
#[derive(Default)]
struct DiskUse {
    used: f64,
    unused: f64,
    used_by_hog: f64,
    /// What the hog would have used for the bytes that it never got to write.
    lost_by_hog: f64,
}

impl DiskUse {
    fn work_conservation(&self) -> f64 {
        if self.used > 0.0 { self.used / (self.used + self.unused.min(self.lost_by_hog)) } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::dist::Reports;
    use isobench_model::kernel_stats::IO_STAT;
    use isobench_model::percentile::Percentile::P50;
    use isobench_model::records::HogReport;
    use isobench_model::sample::{CgroupSample, ServiceSample};
    use isobench_model::units::Micros;

    use super::*;

    /// A sample at vrate 50, with the disk 60% busy and the hog taking a third of that.
    fn sample(at: u64, elapsed: f64, completions: u64) -> Sample {
        let costing = |micros| CgroupSample {
            io_stat: IO_STAT.map(|name| (name == "cost.usage").then_some(micros)).to_vec(),
            ..CgroupSample::default()
        };
        let latency = if completions > 0 { vec![Micros(50_000); 14] } else { Vec::new() };
        Sample {
            at: UnixTime(at),
            elapsed: Seconds(elapsed),
            service: Some(ServiceSample { completions, latency, ..ServiceSample::default() }),
            vrate: Some(50.0),
            groups: [(Group::ROOT, costing(600_000)), (Group::SYSTEM, costing(200_000))]
                .into_iter()
                .collect(),
            ..Sample::default()
        }
    }

    /// The baseline is second 0, and the window is seconds 1 to 4.
    fn study(samples: &[Sample], failed: Option<RunFailure>) -> HogResult {
        let report = |at| HogReport {
            timestamp: UnixTime(at).rfc3339(),
            wbytes: Bytes(500),
            wloss: Bytes(200),
            ..HogReport::default()
        };
        let record = HogRecord {
            period: Span(UnixTime(0), UnixTime(5)),
            base_period: Span(UnixTime(0), UnixTime(1)),
            base_rps: 100.0,
            runs: vec![HogRun {
                failed,
                first_hog_rep: report(1),
                last_hog_rep: report(5),
                last_hog_mem: Bytes(100),
            }],
        };
        HogStudy { timeline: Timeline::new(samples), latency_target: Seconds(0.1), cpus: 2 }
            .result(&[&record])
    }

    fn steady() -> Vec<Sample> {
        (0..5).map(|at| sample(at, 1.0, 100)).collect()
    }

    #[test]
    fn a_stall_scores_as_stalled_at_its_edges_too() {
        let mut samples = steady();
        (1..4).for_each(|at| samples[at] = sample(at as u64, 1.0, 0));
        let result = study(&samples, None);
        assert_eq!(result.isol.mean(), 0.25);
        assert_eq!(result.lat_imp.get(P50), Some(19.0));
    }

    #[test]
    fn a_gap_is_filled_by_the_sample_after_it_and_counted() {
        let result = study(&[sample(0, 1.0, 100), sample(1, 1.0, 150), sample(4, 3.0, 60)], None);
        assert!((result.isol.mean() - (1.0 + 3.0 * 0.2) / 4.0).abs() < 1e-12);
        assert_eq!(result.nr_reports, Reports(3, 2));
    }

    #[test]
    fn a_dead_service_scores_nothing_for_the_time_left() {
        let result = study(&steady(), Some(RunFailure(Seconds(16.0), Seconds(4.0), "killed".to_owned())));
        assert_eq!((result.isol.mean(), result.lat_imp.mean(), result.fail_ratio), (0.25, 0.75, 0.75));
    }

    #[test]
    fn work_conservation_counts_only_idle_time_that_the_hog_wanted() {
        // Used 1.2, unused 0.8; the hog used 0.4 for 400 bytes and lost 200, which is worth 0.2.
        let result = study(&steady(), None);
        assert!((result.hog_io_loss.0 - 0.2).abs() < 1e-12);
        assert!((result.work_csv - 1.2 / 1.4).abs() < 1e-12);
    }
}
