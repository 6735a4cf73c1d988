//! The summary of `iocost-qos`: the settings of each probe, then three tables.

use isobench_results::dist::Direction;
use isobench_results::file::FileError;
use isobench_results::iocost::Qos;
use isobench_results::job::Job;
use isobench_results::records::{HogResult, HogTuneRecord, QosRecord, QosResult, QosRun, QosRunResult};

use crate::text::{LATENCY_COLUMNS, Page, latency_spread, put};
use crate::{params, protection};

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub run: &'a QosRun,
    pub result: &'a QosRunResult,
}

impl<'a> Probe<'a> {
    /// In the sweep's order; `None` where one was skipped or failed.
    pub fn all(record: &'a QosRecord, result: &'a QosResult) -> Vec<Option<Self>> {
        let probe = |(run, result): (&'a Option<_>, &'a Option<_>)| {
            Some(Self { run: run.as_ref()?, result: result.as_ref()? })
        };
        record.runs.iter().zip(&result.runs).map(probe).collect()
    }

    fn tuning(self) -> Option<protection::Tuning<'a>> {
        protection::tunings(&self.run.prot, &self.result.prot).next()
    }

    /// The last run beside the hog.
    pub fn final_run(self) -> Option<&'a HogResult> {
        self.tuning()?.final_run
    }
}

/// The percentile of isolation that the probes were judged by.
pub fn isol_pct(probes: &[Option<Probe<'_>>]) -> String {
    let first = probes.iter().flatten().find_map(|probe| probe.tuning());
    first.map_or_else(HogTuneRecord::default_isol_pct, |tuning| tuning.record.isol_pct.clone())
}

pub fn write(page: &mut Page, job: &Job) -> Result<(), FileError> {
    let (record, result): (QosRecord, QosResult) = (job.record()?, job.result()?);
    let probes = Probe::all(&record, &result);
    if let Some(first) = probes.iter().flatten().next() {
        params::write_sizing(page, job, &first.run.stor.base_hashd_knobs, "storage-log-bps")?;
    }
    write_rows(page, &probes, " QoS: skipped", |probe| {
        format!(" QoS: {}", settings(probe.run, record.mem_profile))
    });

    let isol_pct = isol_pct(&probes);
    put!(
        page,
        "         MOF     aMOF{:>10}       lat-imp%  work-csv%  missing%",
        format!("isol-{isol_pct}%")
    );
    write_rows(page, &probes, "  SKIP", |probe| figures(probe, &isol_pct));

    for (title, direction) in [("RLAT", Direction::Read), ("WLAT", Direction::Write)] {
        put!(page, "{title} {}", LATENCY_COLUMNS.map(|(label, _)| format!("{label:>17}")).join("  "));
        write_rows(page, &probes, "  Skipped", |probe| {
            let cell = |(_, percentile)| {
                let [mean, stdev, max] = latency_spread(probe.result.iolat.get(direction), percentile);
                format!(" {mean:>5}:{stdev:>5}/{max:>5}")
            };
            LATENCY_COLUMNS.map(cell).join(" ")
        });
    }
    Ok(())
}

fn write_rows(
    page: &mut Page,
    probes: &[Option<Probe<'_>>],
    skipped: &str,
    row: impl Fn(Probe<'_>) -> String,
) {
    for (index, probe) in probes.iter().enumerate() {
        put!(page, "[{index:02}]{}", probe.map_or_else(|| skipped.to_owned(), &row));
    }
    page.gap();
}

/// Brackets mark what the probe overrode.
fn settings(run: &QosRun, mem_profile: u32) -> String {
    let Some(Qos { rpct, rlat, wpct, wlat, min, max }) = run.qos else {
        return format!("iocost=off mem_profile={mem_profile}");
    };
    let fields = [
        (format!("rpct={rpct:.2}"), run.ovr.rpct.is_some()),
        (format!("rlat={}", rlat.0), run.ovr.rlat.is_some()),
        (format!("wpct={wpct:.2}"), run.ovr.wpct.is_some()),
        (format!("wlat={}", wlat.0), run.ovr.wlat.is_some()),
        (format!("min={min:.2}"), run.ovr.min.is_some()),
        (format!("max={max:.2}"), run.ovr.max.is_some()),
    ];
    fields.map(|(field, overridden)| if overridden { format!("[{field}]") } else { field }).join(" ")
}

fn figures(probe: Probe<'_>, isol_pct: &str) -> String {
    let (mof, hog) = (probe.result.stor.mem_offload_factor, probe.final_run());
    let amof = probe
        .result
        .adjusted_mem_offload_factor
        .map_or_else(|| "FAIL".to_owned(), |amof| format!("{amof:.3}"));
    let [isol, impact, impact_stdev, conserved, missing] = [
        hog.and_then(|hog| hog.isol.get(isol_pct)),
        hog.map(|hog| hog.lat_imp.mean()),
        hog.map(|hog| hog.lat_imp.stdev()),
        hog.map(|hog| hog.work_csv),
        Some(probe.result.nr_reports.missing_share()),
    ]
    .map(|share| share.map_or_else(|| "-".to_owned(), |share| format!("{:.1}", 100.0 * share)));
    format!(" {mof:>7.3} {amof:>8} {isol:>9} {impact:>7}:{impact_stdev:>6} {conserved:>10} {missing:>9}")
}
