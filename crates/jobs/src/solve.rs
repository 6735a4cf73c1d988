//! Solved `iocost-tune` jobs, from a sweep or from an earlier such job.

use isobench_analysis::tune::{Rules, Solve, SolveError};
use isobench_analysis::{failures, tune};
use isobench_model::extension::{Extension, WarningKind};
use isobench_model::job::{Job, JobData};
use isobench_model::profile::Profile;
use isobench_model::records::TuneRecord;
use isobench_model::spec::JobSpec;
use isobench_model::sysinfo::Sysinfo;
use isobench_model::tune::{Measurements, TuneResult};
use isobench_model::units::Span;
use isobench_resctl::grammar;

use crate::store::RunError;

/// `earlier` is the job that this one replaces, and `all` the file's jobs. They are of one disk, so what a
/// kernel said of any of them holds for this one.
pub(crate) fn tune_job(
    spec: &JobSpec,
    rules: &Rules,
    solve: Solve,
    sweep: &Job,
    earlier: Option<&Job>,
    all: &[Job],
) -> Result<Job, RunError> {
    let (record, result) = sweep.sweep().ok_or(RunError::NoSweep)?;
    let model_checks = tune::model_checks(all, record.base_model);
    let measured = Measurements { model_checks, ..tune::collect(rules, record, result) };
    let earlier = earlier
        .filter(|job| job.tuned().is_some_and(|tuned| tuned.measured.base.model == measured.base.model));
    let stored = all.iter().filter_map(Job::tuned);
    let verifications = failures::gather(stored.flat_map(|tuned| &tuned.verifications), measured.base.model);
    let result =
        TuneResult { solved: solve(&measured, &verifications, rules)?, verifications, ..measured.into() };
    // A job that already came from this sweep keeps whatever else it holds.
    if let Some(job @ Job { data: JobData::Tune(stored, _), .. }) = earlier
        && job.period.0 >= sweep.period.1
        && stored.qos_props == sweep.spec.props
    {
        let spec = JobSpec { props: spec.props.clone(), ..job.spec.clone() };
        return Ok(Job {
            spec,
            data: JobData::Tune(stored.clone(), result),
            period: job.period,
            sysinfo: job.sysinfo.clone(),
        });
    }
    // A model that is too low caps the drive at every scale, so whoever applies this has to hear of it.
    let models = all.iter().filter_map(Job::model_record).filter(|model| model.model == record.base_model);
    let model_warnings = models.flat_map(|model| &model.extension).flat_map(|extension| &extension.warnings);
    let too_low: Vec<_> =
        model_warnings.filter(|warning| warning.kind == WarningKind::GeneratorBound).cloned().collect();
    let record = TuneRecord {
        qos_props: sweep.spec.props.clone(),
        dfl_qos: sweep.spec.props == grammar::tuning_spec(&Profile::standard()).props,
        extension: record.extension.clone().map(|extension| Extension {
            samples: Vec::new(),
            search: None,
            warnings: [too_low, extension.warnings].concat(),
            ..extension
        }),
    };
    let (period, sysinfo) =
        (Span(sweep.period.1, sweep.period.1), Sysinfo { hashd: None, ..sweep.sysinfo.clone() });
    Ok(Job { spec: spec.clone(), period, sysinfo, data: JobData::Tune(record, result) })
}

/// Solves from the stored points. `sweeps` are read, latest first, only for a series that those points lack.
pub fn solve_again(
    result: &mut TuneResult,
    rules: &Rules,
    solve: Solve,
    mut sweeps: impl Iterator<Item = Job>,
) -> Result<(), SolveError> {
    while let Some(lacking) = rules.lacking_series(&result.measured) {
        if let Some((record, probes)) = sweeps.next().ok_or(SolveError::NotStored(lacking))?.sweep() {
            tune::collect_lacking(rules, record, probes, &mut result.measured);
        }
    }
    result.solved = solve(&result.measured, &result.verifications, rules)?;
    Ok(())
}
