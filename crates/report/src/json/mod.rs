//! The figures as one JSON document. Its keys are a promise: see `docs/json.md`.

mod details;
mod tune;

use isobench_model::baseline::Baseline;
use isobench_model::dist::Dist;
use isobench_model::environment::Environment;
use isobench_model::extension::{AdaptiveSweep, HostStorage, Origin, Provenance, Warning};
use isobench_model::iocost::{Model, Qos};
use isobench_model::job::{Job, JobData, JobError};
use isobench_model::lab_disk::LabDisk;
use isobench_model::percentile::Percentile;
use isobench_model::percentile::Percentile::{P05, P50, P95};
use isobench_model::records::{
    HashdRecord, HogResult, IocostParamsRecord, ProtectionRecord, ProtectionResult, QosRecord, QosResult,
    SourceFate, StorageResult,
};
use isobench_model::spec::Kind;
use isobench_model::units::{Bytes, Span};
use serde::Serialize;

use self::details::Details;
use self::tune::TuneFigures;
pub use self::tune::VerificationFigures;
use crate::hwdb;
use crate::layout::{Detail, Layout};
use crate::view::JobView;
use crate::view::sweep::{self, ProbeView};

/// The headline figures of each job, and whatever more its layout shows.
#[derive(Serialize)]
pub struct JobsDocument {
    jobs: Vec<JobFigures>,
}

impl JobsDocument {
    pub fn of(shown: &[(&Job, Layout)]) -> Result<Self, JobError> {
        Ok(Self {
            jobs: shown
                .iter()
                .map(|(job, layout)| JobFigures::of(&JobView::of(job), *layout))
                .collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Serialize)]
struct JobFigures {
    kind: Kind,
    id: Option<String>,
    period: Span,
    finished: bool,
    origin: Option<OriginFigures>,
    warnings: Vec<Warning>,
    version: String,
    system: Option<SystemFigures>,
    #[serde(flatten)]
    figures: Option<Figures>,
    #[serde(flatten)]
    extra: Option<Extra>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Extra {
    Details(Details),
    Hwdb(Option<hwdb::HwdbEntry>),
}

#[derive(Serialize)]
struct SystemFigures {
    kernel: String,
    cpus: u32,
    memory: Bytes,
    swap: Bytes,
    mem_profile: u32,
    device: String,
    drive: String,
    firmware: String,
    size: Bytes,
    environment: Option<Environment>,
}

#[derive(Serialize)]
struct OriginFigures {
    provenance: Provenance,
    profile: String,
    lab_disk: Option<LabDisk>,
    host: Option<HostStorage>,
}

impl OriginFigures {
    fn of(Origin { provenance, profile, lab_disk, host, .. }: Origin) -> Self {
        Self { provenance, profile: profile.name.to_string(), lab_disk, host }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Figures {
    IocostParams {
        model: Model,
        qos: Qos,
        baseline: Option<Baseline>,
    },
    HashdParams {
        hash_size: Bytes,
        rps_max: u32,
        footprint: Bytes,
        chunk_pages: u32,
        fake_cpu_load: bool,
    },
    Storage {
        mof: f64,
        footprint: Bytes,
        mem_usage: Bytes,
        missing: f64,
    },
    Protection {
        mem_hog: Option<HogFigures>,
        mem_hog_tune: Vec<TuningFigures>,
    },
    IocostQos {
        base_model: Model,
        base_qos: Qos,
        isol_pct: Percentile,
        probes: Vec<ProbeFigures>,
        skipped: usize,
        adaptive: Option<AdaptiveSweep>,
    },
    IocostTune(Box<TuneFigures>),
    MergeInfo {
        sources: Vec<SourceFate>,
    },
}

#[derive(Serialize)]
struct HogFigures {
    isol: Spread,
    lat_imp: Spread,
    work_csv: f64,
    fail_ratio: f64,
    missing: f64,
}

#[derive(Serialize)]
struct Spread {
    mean: f64,
    stdev: f64,
    p05: Option<f64>,
    p50: Option<f64>,
    p95: Option<f64>,
}

#[derive(Serialize)]
struct TuningFigures {
    isol_pct: Percentile,
    isol_thr: f64,
    footprint: Option<Bytes>,
    final_run: Option<HogFigures>,
}

#[derive(Serialize)]
struct ProbeFigures {
    vrate: Option<f64>,
    qos: Option<Qos>,
    mof: f64,
    amof: Option<f64>,
    amof_delta: Option<f64>,
    isol: Option<f64>,
    lat_imp: Option<f64>,
    work_csv: Option<f64>,
    missing: f64,
}

impl JobFigures {
    fn of(view @ JobView { job, .. }: &JobView<'_>, layout: Layout) -> Result<Self, JobError> {
        let sysinfo = job.sysinfo.clone();
        let extra = match (layout, job.tuned()) {
            (Layout::Text(detail @ Detail::Full { .. }), _) => Details::of(job, detail).map(Extra::Details),
            (Layout::Hwdb { by_firmware, force }, Some(result)) => {
                Some(Extra::Hwdb(hwdb::HwdbEntry::of(job, result, by_firmware, force)?))
            }
            _ => None,
        };
        Ok(Self {
            kind: job.spec.kind,
            id: job.spec.id.clone(),
            period: job.period,
            finished: job.is_finished(),
            origin: view.origin().map(OriginFigures::of),
            warnings: view.all_warnings(),
            version: sysinfo.bench_version,
            system: sysinfo.sysreqs_report.map(|report| SystemFigures {
                kernel: report.kernel_version,
                cpus: report.nr_cpus,
                memory: report.total_memory,
                swap: report.total_swap,
                mem_profile: sysinfo.mem.profile.unwrap_or(0),
                device: report.scr_dev,
                drive: report.scr_dev_model,
                firmware: report.scr_dev_fwrev,
                size: report.scr_dev_size,
                environment: report.environment,
            }),
            figures: figures(job),
            extra,
        })
    }
}

fn figures(job: &Job) -> Option<Figures> {
    Some(match &job.data {
        &JobData::IocostParams(IocostParamsRecord { model, qos, ref extension, .. }) => {
            Figures::IocostParams {
                model,
                qos,
                baseline: extension.as_ref().and_then(|extension| extension.baseline.clone()),
            }
        }
        JobData::HashdParams(HashdRecord { params, .. }) => Figures::HashdParams {
            hash_size: params.hash_size,
            rps_max: params.rps_max,
            footprint: params.footprint(),
            chunk_pages: params.chunk_pages,
            fake_cpu_load: params.fake_cpu_load,
        },
        &JobData::Storage(
            _,
            StorageResult { mem_offload_factor: mof, mem_size, mem_usage, nr_reports, .. },
        ) => Figures::Storage { mof, footprint: mem_size, mem_usage, missing: nr_reports.missing_share() },
        JobData::Protection(record, result) => protection_figures(record, result),
        JobData::Sweep(record, result) => sweep_figures(record, result.as_ref()?),
        JobData::Tune(_, result) => Figures::IocostTune(Box::new(TuneFigures::of(job, result.clone()))),
        JobData::MergeInfo(record) => Figures::MergeInfo { sources: record.all_verdicts() },
        JobData::Unfinished(_) => return None,
    })
}

fn hog_figures(hog: &HogResult) -> HogFigures {
    let spread = |dist: &Dist| {
        let [p05, p50, p95] = [P05, P50, P95].map(|key| dist.get(key));
        Spread { mean: dist.mean(), stdev: dist.stdev(), p05, p50, p95 }
    };
    HogFigures {
        isol: spread(&hog.isol),
        lat_imp: spread(&hog.lat_imp),
        work_csv: hog.work_csv,
        fail_ratio: hog.fail_ratio,
        missing: hog.nr_reports.missing_share(),
    }
}

fn protection_figures(record: &ProtectionRecord, result: &ProtectionResult) -> Figures {
    let tunings = sweep::tunings(record, result).map(|tuning| TuningFigures {
        isol_pct: tuning.record.isol_pct,
        isol_thr: tuning.record.isol_thr,
        footprint: tuning.record.final_size,
        final_run: tuning.final_run.map(hog_figures),
    });
    let mem_hog_tune = tunings.collect();
    Figures::Protection { mem_hog: result.combined_mem_hog.as_ref().map(hog_figures), mem_hog_tune }
}

fn sweep_figures(record: &QosRecord, result: &QosResult) -> Figures {
    let all = ProbeView::all(record, result);
    let isol_pct = sweep::isol_pct(&all);
    let row = |probe @ ProbeView { run, result }: &ProbeView<'_>| {
        let [isol, lat_imp, work_csv] = probe.shares(isol_pct);
        ProbeFigures {
            vrate: run.qos.filter(|qos| qos.min == qos.max).map(|qos| qos.max),
            qos: run.qos,
            mof: result.stor.mem_offload_factor,
            amof: result.adjusted_mem_offload_factor,
            amof_delta: result.adjusted_mem_offload_delta,
            isol,
            lat_imp,
            work_csv,
            missing: result.nr_reports.missing_share(),
        }
    };
    let probes: Vec<_> = all.iter().flatten().map(row).collect();
    let (skipped, adaptive) = (
        all.len() - probes.len(),
        record.extension.as_ref().and_then(|extension| extension.adaptive.clone()),
    );
    Figures::IocostQos {
        base_model: record.base_model,
        base_qos: record.base_qos,
        isol_pct,
        probes,
        skipped,
        adaptive,
    }
}
