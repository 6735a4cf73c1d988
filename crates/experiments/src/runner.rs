//! Carries out a plan, saving the result after each job and each probe.

use isobench_analysis::study;
use isobench_analysis::tune::{self, Rules};
use isobench_model::annex::{Annex, WarningKind};
use isobench_model::event::Event;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::profile::Profile;
use isobench_model::records::{HashdRecord, IocostParamsRecord, QosRecord, StorageRecord, TuneRecord};
use isobench_model::spec::Kind;
use isobench_model::sysinfo::Sysinfo;
use isobench_model::tune::TuneResult;
use isobench_model::units::{Seconds, Span};

use crate::benchmark::{Benchmark, Parameters, Task};
use crate::envelope::Envelope;
use crate::error::BenchError;
use crate::plan::{Plan, Proof, Step};
use crate::protection::Subject;
use crate::qos::{Checkpoint, adaptive};
use crate::rig::{Rig, Setup};
use crate::session::{Host, Options, Session};
use crate::verify::proof;
use crate::{hashd_params, iocost_params, protection, qos, requirements, search, sizing, storage};

/// Returns the place in `jobs` of each step's job. The rig is left alone if nothing needs measuring.
pub fn run(
    plan: &Plan,
    jobs: &mut Vec<Job>,
    rig: &mut dyn Rig,
    host: &mut dyn Host,
    options: Options,
) -> Result<Vec<usize>, BenchError> {
    let profile = options.origin.profile.clone();
    let mut runner = Runner {
        session: Session::new(rig, host, options),
        jobs,
        applied: plan.committed,
        places: Vec::new(),
    };
    for (index, step) in plan.steps.iter().enumerate() {
        let to_measure = plan.steps[index + 1..].iter().filter(|step| step.measures());
        runner.session.time_after_job = Seconds(
            to_measure.map(|step| step.benchmark.estimate(&profile).0).sum::<f64>()
                + plan.proof_estimate(&profile).0,
        );
        runner.session.host.event(Event::JobStarted {
            spec: &step.benchmark.spec,
            number: index + 1,
            count: plan.steps.len(),
        });
        runner.carry_out(step)?;
    }
    runner.session.time_after_job = Seconds(0.0);
    match (&plan.proof, runner.places.last()) {
        (Some(Proof::Of { place, solution }), _) => {
            proof::of_one(&mut runner.session, runner.jobs, *place, solution)?;
            runner.places.push(*place);
        }
        (Some(Proof::OfRecommended { place: Some(place) }), _) => {
            proof::of_recommended(&mut runner.session, runner.jobs, *place)?;
            runner.places.push(*place);
        }
        (Some(Proof::OfRecommended { place: None }), Some(place)) => {
            proof::of_recommended(&mut runner.session, runner.jobs, *place)?
        }
        _ => {}
    }
    Ok(runner.places)
}

struct Runner<'a> {
    session: Session<'a>,
    jobs: &'a mut Vec<Job>,
    applied: Parameters,
    places: Vec<usize>,
}

impl Runner<'_> {
    fn carry_out(&mut self, step: &Step) -> Result<(), BenchError> {
        let benchmark = &step.benchmark;
        let place = step.slot.unwrap_or(self.jobs.len());
        let mut job = match &benchmark.task {
            Task::IocostTune(request) => self.solve(benchmark, request, place)?,
            _ if step.is_done => {
                self.session.notice("already measured; analysing the stored record");
                self.jobs[place].clone()
            }
            _ => self.measure(benchmark, place)?,
        };
        analyse(&mut job)?;
        let found = parameters_of(benchmark, &job)?;
        store(self.session.host, self.jobs, place, job)?;
        self.places.push(place);
        if benchmark.apply {
            self.applied.update(&found);
        }
        if benchmark.commit {
            self.session.host.commit(&found)?;
        }
        Ok(())
    }

    fn measure(&mut self, benchmark: &Benchmark, place: usize) -> Result<Job, BenchError> {
        let applied = self.session.options.overrides.apply(self.applied);
        let session = &mut self.session;
        session.clear();
        session.is_adaptive = matches!(benchmark.task, Task::AdaptiveSweep { .. } | Task::Search { .. });
        session.expect(benchmark.estimate(session.profile()));
        if !session.profile().service.warm {
            session.stop_workloads()?;
        }
        let setup = Setup {
            enforce: benchmark.enforce,
            iocost: applied.iocost,
            balloon: session.setup.balloon,
            ..Setup::default()
        };
        session.configure(setup)?;
        session.inspect()?;
        requirements::check(session, &requirements::of(benchmark.spec.kind, benchmark.enforce))?;

        let envelope = Envelope { benchmark, start: session.now(), hashd: None };
        let lacking = |what: &str| {
            BenchError::Unmet(format!("{} has no {what} parameters to run with", benchmark.spec.label()))
        };
        match &benchmark.task {
            Task::IocostParams => {
                envelope.measure(session, iocost_params::measure, |record| &mut record.isobench)
            }
            Task::HashdParams(props) => envelope.measure(
                session,
                |session| hashd_params::measure(session, props),
                |record| &mut record.isobench,
            ),
            Task::Storage(props) => envelope.measure(
                session,
                |session| storage::measure(session, props),
                |record| &mut record.isobench,
            ),
            Task::Protection(scenarios) => {
                let params = applied.hashd.ok_or_else(|| lacking("service"))?;
                let subject = Subject {
                    config: sizing::service_config(session, &params, applied.log_bps),
                    footprint: params.footprint(),
                    model: applied.iocost.ok_or_else(|| lacking("iocost"))?.model,
                };
                let envelope = Envelope { hashd: Some(params), ..envelope };
                envelope.measure(
                    session,
                    |session| protection::measure(session, subject, scenarios),
                    |record| &mut record.isobench,
                )
            }
            Task::IocostQos(props) => {
                let base = applied.iocost.ok_or_else(|| lacking("iocost"))?;
                self.sweep(envelope, place, |session, earlier, save| {
                    qos::measure(session, props, base, earlier, save)
                })
            }
            Task::AdaptiveSweep { budget, shard, .. } => {
                let base = applied.iocost.ok_or_else(|| lacking("iocost"))?;
                let allowance = budget.allowance(self.jobs, session.profile());
                self.sweep(envelope, place, |session, earlier, save| {
                    adaptive::measure(session, allowance, *shard, base, earlier, save)
                })
            }
            Task::Search { budget, props, .. } => {
                let base = applied.iocost.ok_or_else(|| lacking("iocost"))?;
                let allowance = budget.allowance(self.jobs, session.profile());
                self.sweep(envelope, place, |session, earlier, save| {
                    search::measure(session, props, allowance, base, earlier, save)
                })
            }
            Task::IocostTune(request) => self.solve(benchmark, request, place),
        }
    }

    fn sweep(
        &mut self,
        mut envelope: Envelope,
        place: usize,
        measure: impl FnOnce(&mut Session, Option<QosRecord>, Checkpoint<'_>) -> Result<QosRecord, BenchError>,
    ) -> Result<Job, BenchError> {
        let mut earlier = None;
        if let Some(job) = self.jobs.get(place) {
            let (then, now) = (
                job.sysinfo()?.sysreqs_report.unwrap_or_default().kernel_version,
                &self.session.machine.report.kernel_version,
            );
            if then != *now {
                let text = format!(
                    "the sweep began on kernel {then} and went on under {now}; for one kernel's figures, use a new file"
                );
                self.session.warn(WarningKind::KernelChanged, text);
            }
            envelope.start = job.period.0;
            earlier = Some(job.record()?);
        }
        let jobs = &mut *self.jobs;
        let mut checkpoint = |session: &mut Session, record: &QosRecord| {
            let job = envelope.seal_sweep(session, record)?;
            store(session.host, jobs, place, job)
        };
        let record = measure(&mut self.session, earlier, &mut checkpoint)?;
        let hashd = record.runs.iter().flatten().next().map(|run| run.stor.base_hashd_knobs);
        Envelope { hashd, ..envelope }.seal_sweep(&mut self.session, &record)
    }

    fn solve(&mut self, benchmark: &Benchmark, request: &Rules, place: usize) -> Result<Job, BenchError> {
        let sweep = self
            .places
            .iter()
            .rev()
            .map(|place| &self.jobs[*place])
            .find(|job| job.spec.kind == Kind::IocostQos);
        let sweep = sweep
            .ok_or_else(|| BenchError::Unmet("iocost-tune needs an iocost-qos job before it".to_owned()))?;
        let sweep_record: QosRecord = sweep.record()?;
        let mut result = TuneResult::from(tune::collect(request, &sweep_record, &sweep.result()?));
        let earlier = self.jobs.get(place).and_then(|job| job.result::<TuneResult>().ok());
        if let Some(earlier) =
            earlier.filter(|earlier| earlier.measured.base.model == result.measured.base.model)
        {
            result.verifications = earlier.verifications;
        }
        result.solved = (self.session.options.solve)(&result.measured, &result.verifications, request)?;
        let record = TuneRecord {
            qos_props: sweep.spec.props.clone(),
            dfl_qos: sweep.spec.props == qos::tuning_spec(&Profile::new(false, false)).props,
            isobench: sweep_record.isobench.map(|annex| Annex { samples: Vec::new(), search: None, ..annex }),
        };
        // A job that already came from this sweep keeps whatever else it holds.
        let is_of_this_sweep = |job: &&Job| {
            job.period.0 >= sweep.period.1
                && job.record::<TuneRecord>().is_ok_and(|stored| stored.qos_props == record.qos_props)
                && job
                    .result::<TuneResult>()
                    .is_ok_and(|stored| stored.measured.base.model == result.measured.base.model)
        };
        if let Some(mut job) = self.jobs.get(place).filter(is_of_this_sweep).cloned() {
            job.spec.props = benchmark.spec.props.clone();
            job.update_result(&result)?;
            return Ok(job);
        }
        let sysinfo = Sysinfo { hashd: None, ..sweep.sysinfo()? };
        let mut job =
            Job::new(benchmark.spec.clone(), Span(sweep.period.1, sweep.period.1), &sysinfo, &record)?;
        job.set_result(&result)?;
        Ok(job)
    }
}

fn store(host: &mut dyn Host, jobs: &mut Vec<Job>, place: usize, job: Job) -> Result<(), BenchError> {
    match jobs.get_mut(place) {
        Some(stored) => *stored = job,
        None => jobs.push(job),
    }
    Ok(host.save(jobs)?)
}

/// Works the result out from the record. A job without samples keeps the result that it has.
fn analyse(job: &mut Job) -> Result<(), BenchError> {
    if job.annex()?.is_none() {
        return Ok(());
    }
    let cpus = job.sysinfo()?.sysreqs_report.unwrap_or_default().nr_cpus;
    match job.spec.kind {
        Kind::IocostParams | Kind::HashdParams => job.set_result(&true)?,
        Kind::Storage => job.update_result(&study::storage(&job.record()?, cpus)?)?,
        Kind::Protection => job.update_result(&study::protection(&job.record()?, cpus)?)?,
        Kind::IocostQos => job.update_result(&study::qos(&job.record()?, cpus)?)?,
        Kind::IocostTune | Kind::MergeInfo => {}
    }
    Ok(())
}

fn parameters_of(benchmark: &Benchmark, job: &Job) -> Result<Parameters, BenchError> {
    let service = |hashd, log_bps| Parameters { iocost: None, hashd: Some(hashd), log_bps };
    Ok(match &benchmark.task {
        Task::IocostParams => {
            let IocostParamsRecord { model, qos, .. } = job.record()?;
            Parameters { iocost: Some(IocostParams { model, qos }), ..Parameters::default() }
        }
        Task::HashdParams(props) => service(job.record::<HashdRecord>()?.params, props.service.log_bps),
        Task::Storage(props) => {
            service(job.record::<StorageRecord>()?.base_hashd_knobs, props.service.log_bps)
        }
        _ => Parameters::default(),
    })
}
