//! The text of `iocost-qos`: the settings of each probe, then three tables.

mod probe;

use isobench_model::dist::Direction;
use isobench_model::file::FileError;
use isobench_model::iocost::{Qos, QosOverride};
use isobench_model::job::Job;
use isobench_model::percentile::{Criterion, Percentile};
use isobench_model::probes::ProbeList;
use isobench_model::records::{HogResult, QosRecord, QosResult, QosRun, QosRunResult};

use crate::latency::{self, SUMMARY_COLUMNS};
use crate::source::Source;
use crate::text::{Page, put};
use crate::view::Detail;
use crate::{params, protection, search};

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

    pub fn tuning(self) -> Option<protection::Tuning<'a>> {
        protection::tunings(&self.run.prot, &self.result.prot).next()
    }

    /// The last run beside the hog.
    pub fn final_run(self) -> Option<&'a HogResult> {
        self.tuning()?.final_run
    }
}

/// The percentile of isolation that the probes were judged by.
pub fn isol_pct(probes: &[Option<Probe<'_>>]) -> Percentile {
    let first = probes.iter().flatten().find_map(|probe| probe.tuning());
    first.map_or(Criterion::default().percentile, |tuning| tuning.record.isol_pct)
}

pub fn write(page: &mut Page, job: &Job, detail: Detail) -> Result<(), FileError> {
    let (record, result): (QosRecord, QosResult) = (job.record()?, job.result()?);
    if let Some(trials) = record.isobench.as_ref().and_then(|annex| annex.search.as_ref()) {
        search::write_trials(page, trials);
        return Ok(());
    }
    let probes = Probe::all(&record, &result);
    if let Some(first) = probes.iter().flatten().next() {
        params::write_sizing(page, job, &first.run.stor.base_hashd_knobs, "storage-log-bps")?;
    }
    if detail != Detail::Summary {
        probe::write_all(page, &probes, &Source::of(job)?.profile().protection, detail);
        page.chapter("Summary");
    }
    write_settings(page, job, &record);

    let isol_pct = isol_pct(&probes);
    put!(
        page,
        "         MOF     aMOF{:>10}       lat-imp%  work-csv%  missing%",
        format!("isol-{isol_pct}%")
    );
    write_rows(page, &probes, "  SKIP", |probe| figures(probe, isol_pct));

    for (title, direction) in [("RLAT", Direction::Read), ("WLAT", Direction::Write)] {
        put!(page, "{title} {}", SUMMARY_COLUMNS.map(|(label, _)| format!("{label:>17}")).join("  "));
        write_rows(page, &probes, "  Skipped", |probe| {
            let cell = |(_, percentile)| {
                let [mean, stdev, max] = latency::spread(probe.result.iolat.get(direction), percentile);
                format!(" {mean:>5}:{stdev:>5}/{max:>5}")
            };
            SUMMARY_COLUMNS.map(cell).join(" ")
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

/// No record holds the settings of a probe that was skipped, but the job's properties tell them.
fn write_settings(page: &mut Page, job: &Job, record: &QosRecord) {
    let list = ProbeList::read(&mut job.spec.first_group(), job.spec.later_groups()).ok();
    let planned =
        list.map(|list| list.overrides(record.dither_dist)).filter(|list| list.len() == record.runs.len());
    for (index, run) in record.runs.iter().enumerate() {
        let planned = planned.as_ref().map(|list| (list[index].apply(record.base_qos), list[index]));
        let text = match run.as_ref().map(|run| (run.qos, run.ovr)).or(planned) {
            Some((None, ovr)) => {
                format!("{} mem_profile={}", settings(None, ovr), record.mem_profile.unwrap_or(0))
            }
            Some((qos, ovr)) => settings(qos, ovr),
            None => "skipped".to_owned(),
        };
        put!(page, "[{index:02}] QoS: {text}");
    }
    page.gap();
}

/// Brackets mark what the probe overrode.
fn settings(qos: Option<Qos>, ovr: QosOverride) -> String {
    let Some(Qos { rpct, rlat, wpct, wlat, min, max }) = qos else {
        return "iocost=off".to_owned();
    };
    let fields = [
        (format!("rpct={rpct:.2}"), ovr.rpct.is_some()),
        (format!("rlat={}", rlat.0), ovr.rlat.is_some()),
        (format!("wpct={wpct:.2}"), ovr.wpct.is_some()),
        (format!("wlat={}", wlat.0), ovr.wlat.is_some()),
        (format!("min={min:.2}"), ovr.min.is_some()),
        (format!("max={max:.2}"), ovr.max.is_some()),
    ];
    fields.map(|(field, overridden)| if overridden { format!("[{field}]") } else { field }).join(" ")
}

fn figures(probe: Probe<'_>, isol_pct: Percentile) -> String {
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
