//! The text of `iocost-qos`: the settings of each probe, then three tables.

mod probe;

use isobench_model::dist::Direction;
use isobench_model::iocost::{Qos, QosOverride};
use isobench_model::job::Job;
use isobench_model::percentile::Percentile;
use isobench_model::records::{QosRecord, QosResult};
use isobench_report::text::{Page, put};
use isobench_report::view::sweep::{ProbeView, isol_pct, spread};
use isobench_report::{Detail, search};

use crate::text::latency::SUMMARY_COLUMNS;
use crate::text::params;

pub fn write(page: &mut Page, job: &Job, record: &QosRecord, result: &QosResult, detail: Detail) {
    if let Some(trials) = job.search() {
        search::write_trials(page, trials);
        return;
    }
    let probes = ProbeView::all(record, result);
    if let Some(first) = probes.iter().flatten().next() {
        params::write_sizing(page, job, &first.run.stor.base_hashd_knobs, "storage-log-bps");
    }
    if detail != Detail::Summary {
        probe::write_all(page, &probes, &job.profile().protection, detail);
        page.chapter("Summary");
    }
    write_settings(page, job, record);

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
                let [mean, stdev, max] = spread(probe.result.iolat.get(direction), percentile);
                format!(" {mean:>5}:{stdev:>5}/{max:>5}")
            };
            SUMMARY_COLUMNS.map(cell).join(" ")
        });
    }
}

fn write_rows(
    page: &mut Page,
    probes: &[Option<ProbeView<'_>>],
    skipped: &str,
    row: impl Fn(ProbeView<'_>) -> String,
) {
    for (index, probe) in probes.iter().enumerate() {
        put!(page, "[{index:02}]{}", probe.map_or_else(|| skipped.to_owned(), &row));
    }
    page.gap();
}

/// No record holds the settings of a probe that was skipped, but the job's properties tell them.
fn write_settings(page: &mut Page, job: &Job, record: &QosRecord) {
    let list = crate::grammar::probe_list(&mut job.spec.first_group(), job.spec.later_groups()).ok();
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

fn figures(probe: ProbeView<'_>, isol_pct: Percentile) -> String {
    let (mof, hog) = (probe.result.stor.mem_offload_factor, probe.final_run());
    let amof = probe
        .result
        .adjusted_mem_offload_factor
        .map_or_else(|| "FAIL".to_owned(), |amof| format!("{amof:.3}"));
    let [isol, impact, conserved] = probe.shares(isol_pct);
    let [isol, impact, impact_stdev, conserved, missing] = [
        isol,
        impact,
        hog.map(|hog| hog.lat_imp.stdev()),
        conserved,
        Some(probe.result.nr_reports.missing_share()),
    ]
    .map(|share| share.map_or_else(|| "-".to_owned(), |share| format!("{:.1}", 100.0 * share)));
    format!(" {mof:>7.3} {amof:>8} {isol:>9} {impact:>7}:{impact_stdev:>6} {conserved:>10} {missing:>9}")
}
