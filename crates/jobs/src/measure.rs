//! Runs the experiment of one job, and makes a job of its record.

use isobench_analysis::{study, tune};
use isobench_experiments::qos::{self, Checkpoint, adaptive};
use isobench_experiments::task::{Benchmark, Task};
use isobench_experiments::{
    ExperimentError, Session, Strategy, hashd_params, iocost_params, memory, protection, requirements,
    search, sizing, storage,
};
use isobench_model::extension::{BENCH_VERSION, Extension, WarningKind};
use isobench_model::iocost::IocostParams;
use isobench_model::job::{Job, JobData};
use isobench_model::parameters::Parameters;
use isobench_model::records::QosRecord;
use isobench_model::rig::Inspection;
use isobench_model::scenario::Setup;
use isobench_model::service::HashdParams;
use isobench_model::spec::JobSpec;
use isobench_model::sysinfo::Sysinfo;
use isobench_model::units::{Span, UnixTime};
use isobench_resctl::grammar;

use crate::store::{Jobs, RunError};

/// How often a job that went wrong is started again. `iocost-qos` has its own `retries`.
const JOB_RETRIES: u32 = 2;

/// A sweep or a search resumes from the job at `index`, and is stored there as it goes.
pub(crate) fn job(
    session: &mut Session,
    benchmark: &Benchmark,
    applied: Parameters,
    jobs: &mut Jobs<'_>,
    index: usize,
) -> Result<Job, RunError> {
    let applied = session.options().overrides.apply(applied);
    let setup = prepare(session, benchmark, applied.iocost)?;
    let lacking = |kind| RunError::NoParameters { job: benchmark.spec.label(), kind };
    let (base, cpus) =
        (applied.iocost.ok_or_else(|| lacking("iocost")), session.rig.machine().report.nr_cpus);
    let mut envelope = Envelope { benchmark, start: session.now(), hashd: None };
    let data = match &benchmark.task {
        Task::IocostParams => {
            JobData::IocostParams(retried(session, iocost_params::measure, |record| &mut record.extension)?)
        }
        Task::HashdParams(props) => {
            let measure = |session: &mut Session| hashd_params::measure(session, setup, props);
            JobData::HashdParams(retried(session, measure, |record| &mut record.extension)?)
        }
        Task::Storage(props) => {
            let record = retried(
                session,
                |session| storage::measure(session, setup, props),
                |record| &mut record.extension,
            )?;
            let result = study::storage(&record, cpus)?;
            JobData::Storage(record, result)
        }
        Task::Protection(scenarios) => {
            let params = *envelope.hashd.insert(applied.hashd.ok_or_else(|| lacking("service"))?);
            let config = sizing::service_config(session, &params, applied.log_bps);
            let subject = protection::Subject { config, footprint: params.footprint(), model: base?.model };
            let measure = |session: &mut Session| protection::measure(session, setup, subject, scenarios);
            let record = retried(session, measure, |record| &mut record.extension)?;
            let result = study::protection(&record, cpus)?;
            JobData::Protection(record, result)
        }
        Task::IocostQos(props) => {
            let base = base?;
            envelope.sweep(session, jobs, index, |session, earlier, save| {
                qos::measure(session, props, base, earlier, save)
            })?
        }
        Task::AdaptiveSweep { budget, .. } => {
            let (base, allowance) = (base?, budget.allowance(jobs.all, session.profile()));
            envelope.sweep(session, jobs, index, |session, earlier, save| {
                adaptive::measure(session, allowance, base, earlier, save)
            })?
        }
        Task::Search { budget, props, .. } => {
            let (base, allowance) = (base?, budget.allowance(jobs.all, session.profile()));
            let checks = tune::model_checks(jobs.all, base.model);
            envelope.sweep(session, jobs, index, |session, earlier, save| {
                search::measure(session, props, allowance, base, &checks, earlier, save)
            })?
        }
        Task::IocostTune(_) => return Err(RunError::NoSweep),
    };
    Ok(envelope.seal(session, data)?)
}

fn prepare(
    session: &mut Session,
    benchmark: &Benchmark,
    iocost: Option<IocostParams>,
) -> Result<Setup, ExperimentError> {
    session.begin(if benchmark.is_adaptive() { Strategy::Adaptive } else { Strategy::Fixed });
    session.recorder.expect(benchmark.estimate(session.profile()));
    if !session.profile().service.warm {
        session.stop_workloads()?;
    }
    let balloon = session.rig.setup().balloon;
    session.configure(Setup {
        enforce: benchmark.enforce,
        control: iocost.into(),
        balloon,
        ..Setup::default()
    })?;
    session.rig.inspect()?;
    requirements::check(session, &requirements::of(benchmark.spec.kind, benchmark.enforce))?;
    Ok(session.rig.setup())
}

/// The record keeps the warnings of the tries that failed too.
fn retried<R>(
    session: &mut Session,
    measure: impl FnMut(&mut Session) -> Result<R, ExperimentError>,
    extension_in: fn(&mut R) -> &mut Option<Extension>,
) -> Result<R, ExperimentError> {
    let mut record = session.retrying(JOB_RETRIES, measure)?;
    if let Some(extension) = extension_in(&mut record) {
        extension.warnings = std::mem::take(session.recorder.warnings());
    }
    Ok(record)
}

/// What goes around a record to make it a job.
struct Envelope<'a> {
    benchmark: &'a Benchmark,
    start: UnixTime,
    hashd: Option<HashdParams>,
}

impl Envelope<'_> {
    fn sweep(
        &mut self,
        session: &mut Session,
        jobs: &mut Jobs<'_>,
        index: usize,
        measure: impl FnOnce(
            &mut Session,
            Option<QosRecord>,
            Checkpoint<'_>,
        ) -> Result<QosRecord, ExperimentError>,
    ) -> Result<JobData, RunError> {
        let mut earlier = None;
        if let Some(job) = jobs.all.get(index)
            && let Some(record) = job.sweep_record()
        {
            let (then, now) = (
                job.system().map_or("", |system| &system.kernel_version),
                &session.rig.machine().report.kernel_version,
            );
            if then != now {
                let text = format!(
                    "the sweep began on kernel {then} and went on under {now}; for one kernel's figures, use a new file"
                );
                session.recorder.warn(WarningKind::KernelChanged, text);
            }
            (self.start, earlier) = (job.period.0, Some(record.clone()));
        }
        let record = measure(session, earlier, &mut |session, record| {
            let job = self.seal(session, JobData::Sweep(record.clone(), None))?;
            jobs.put(index, job).map_err(|cause| ExperimentError::Checkpoint(cause.into()))
        })?;
        self.hashd = record.runs.iter().flatten().next().map(|run| run.stor.base_hashd_knobs);
        let result = study::qos(&record, session.rig.machine().report.nr_cpus)?;
        Ok(JobData::Sweep(record, Some(result)))
    }

    fn seal(&self, session: &mut Session, data: JobData) -> Result<Job, ExperimentError> {
        let Inspection { report, iocost, swappiness, zswap_enabled, .. } = session.rig.inspect()?.clone();
        let sysreqs = requirements::of(self.benchmark.spec.kind, self.benchmark.enforce);
        let sysinfo = Sysinfo {
            bench_version: BENCH_VERSION.to_owned(),
            sysreqs_missed: requirements::missed(session, &sysreqs),
            sysreqs,
            sysreqs_report: Some(report),
            iocost,
            hashd: self.hashd,
            mem: memory::sizes(session),
            swappiness,
            zswap_enabled,
        };
        let props = match &data {
            JobData::Sweep(record, _) if self.benchmark.is_adaptive() => grammar::adaptive_props(record),
            _ => self.benchmark.spec.props.clone(),
        };
        Ok(Job {
            spec: JobSpec { props, ..self.benchmark.spec.clone() },
            period: Span(self.start, session.now()),
            sysinfo,
            data,
        })
    }
}
