//! Each probe of a sweep, in full.

use isobench_model::dist::Dist;
use isobench_model::percentile::Percentile::{P00, P01, P10, P25, P50, P75, P90, P99, P100};
use isobench_model::percentile::Statistic;
use isobench_model::percentile::Statistic::{At, Mean};
use isobench_model::profile::ProtectionProfile;
use isobench_report::Detail;
use isobench_report::text::{Page, percent, put};
use isobench_report::view::sweep::ProbeView;

use super::settings;
use crate::text::protection::{self, Settings};
use crate::text::{latency, storage};

pub fn write_all(
    page: &mut Page,
    probes: &[Option<ProbeView<'_>>],
    profile: &ProtectionProfile,
    detail: Detail,
) {
    let baseline = probes.iter().flatten().find(|probe| probe.run.qos.is_none());
    let base_mof = baseline.map(|probe| probe.result.stor.mem_offload_factor).filter(|mof| *mof > 0.0);
    for (index, probe) in probes.iter().enumerate() {
        let Some(probe @ ProbeView { run, result }) = *probe else { continue };
        let name = format!("RUN {index:02}");
        page.chapter(&name);
        put!(page, "QoS: {}", settings(run.qos, run.ovr));
        page.subheading(&format!("{name} - Storage"));
        storage::write_result(page, &run.stor, &result.stor, detail.of_probe());
        if let Some(tuning) = probe.tuning() {
            page.subheading(&format!("{name} - Protection Scenario 1/1 - Memory Hog Tuning"));
            let sizes =
                Settings::of_sizes(run.stor.smallest_to_protect(), run.stor.base_hashd_knobs.footprint());
            protection::write_tuning(page, &tuning, &sizes, profile, detail.of_probe());
        }
        page.subheading(&format!("{name} - Result"));
        latency::write(page, &result.iolat, detail);
        if run.qos.is_some() {
            write_vrate(page, &result.vrate);
            write_outcome(page, probe, base_mof);
        }
    }
}

fn write_vrate(page: &mut Page, vrate: &Dist) {
    let cells = |keys: &[Statistic]| {
        let cell = |key: &Statistic| Some(format!(" p{key}={:.2}", vrate.get(*key)?));
        keys.iter().filter_map(cell).collect::<String>()
    };
    put!(page, "vrate:{}", cells(&[P00, P01, P10, P25, P50, P75, P90].map(At)));
    put!(page, "      {}", cells(&[At(P99), At(P100), Mean, Statistic::Stdev]));
    page.gap();
}

fn write_outcome(page: &mut Page, probe: ProbeView<'_>, base_mof: Option<f64>) {
    let ProbeView { run, result } = probe;
    let offload = |factor: f64| {
        let against_base = base_mof.map(|base| format!("({:.3}x)", factor / base));
        format!("{factor:.3}@{}{}", run.stor.mem.profile.unwrap_or(0), against_base.unwrap_or_default())
    };
    put!(
        page,
        "QoS result: MOF={} vrate={:.2}:{:.2} missing={}%",
        offload(result.stor.mem_offload_factor),
        result.vrate.mean(),
        result.vrate.stdev(),
        percent(result.nr_reports.missing_share())
    );
    let beside_hog = probe.tuning().and_then(|tuning| {
        let (hog, isol_pct) = (tuning.final_run?, tuning.record.isol_pct);
        let [isol, impact, impact_stdev, conserved] =
            [hog.isol.get(isol_pct)?, hog.lat_imp.mean(), hog.lat_imp.stdev(), hog.work_csv].map(percent);
        Some(format!(" isol-{isol_pct}={isol}% lat_imp={impact}%:{impact_stdev} work_csv={conserved}%"))
    });
    let amof = result.adjusted_mem_offload_factor.map_or_else(|| "FAIL".to_owned(), offload);
    put!(page, "{:12}aMOF={amof}{}", "", beside_hog.unwrap_or_default());
}
