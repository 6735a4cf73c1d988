//! What a result file brings to a comparison.

use std::collections::BTreeSet;

use isobench_model::iocost::Model;
use isobench_model::job::Job;
use isobench_model::profile::Profile;
use isobench_model::series::SeriesName;
use isobench_model::spec::Kind;
use isobench_model::tune::TuneResult;

use super::{Condition, Estimate, Metric, Subject, conditions, figures};
use crate::tune;
use crate::tune::{FULL_SPEED, Rules};

/// With fewer probes, a sweep's curves say little more than the probes do.
const ENOUGH_PROBES: usize = 4;

pub struct Run {
    /// The result as the file stores it.
    pub tuned: Option<TuneResult>,
    /// The same probes under the robust solver, so that all sides have curves and intervals of one kind.
    pub fitted: Option<TuneResult>,
    pub(super) conditions: Vec<Condition>,
    profile: Profile,
    /// The figures that do not depend on the other sides.
    figures: Vec<(Metric, Estimate)>,
    doubts: Vec<String>,
}

impl Run {
    /// Only the finished jobs count.
    pub fn of(jobs: &[Job]) -> Self {
        let jobs: Vec<&Job> =
            jobs.iter().filter(|job| job.is_finished() && job.spec.kind != Kind::MergeInfo).collect();
        let of_kind = |kind| jobs.iter().copied().filter(move |job| job.spec.kind == kind);
        let (request, mut doubts) = (Rules::default(), Vec::new());

        let sweep = of_kind(Kind::IocostTune).chain(of_kind(Kind::IocostQos)).next();
        let tuned: Option<TuneResult> = jobs.iter().find_map(|job| job.tuned()).cloned();
        let collected =
            || sweep?.sweep().map(|(record, result)| tune::collect(&request, record, result).into());
        let mut fitted = tuned.clone().or_else(collected);
        if let Some((fitted, job)) = fitted.as_mut().zip(sweep) {
            match tune::solve(&fitted.measured, &fitted.verifications, &request) {
                Ok(solved) => fitted.solved = solved,
                Err(error) => doubts.push(format!("its curves could not be fitted again: {error}")),
            }
            if fitted.measured.points() < ENOUGH_PROBES {
                doubts.push(format!(
                    "its sweep has only {} of the {ENOUGH_PROBES} probes that a curve needs",
                    fitted.measured.points()
                ));
            }
            if of_kind(job.spec.kind).count() > 1 {
                doubts.push(format!("it has several {} jobs, and only the first is compared", job.spec.kind));
            }
        }

        let main = sweep.or(jobs.last().copied());
        let profile = main.map_or_else(Profile::standard, Job::profile);
        let conditions =
            main.map_or_else(Vec::new, |job| conditions::of(job, &profile, fitted.as_ref(), &jobs));
        let mut seen = BTreeSet::new();
        doubts.extend(
            jobs.iter().flat_map(|job| stored_warnings(job)).filter(|text| seen.insert(text.clone())),
        );
        let figures = figures::job_figures(&jobs, fitted.as_ref(), &profile);
        Self { tuned, fitted, conditions, profile, figures, doubts }
    }

    /// A run that stands for parameters with no measurements. `doubt` says so.
    pub fn of_model(model: Model, doubt: String) -> Self {
        let figures = figures::model_figures(model, None);
        let (conditions, profile) = (Vec::new(), Profile::standard());
        Self { tuned: None, fitted: None, conditions, profile, figures, doubts: vec![doubt] }
    }

    /// What is compared of this run, with its curves read at `vrate`.
    pub(super) fn subject(&self, vrate: Option<f64>) -> Subject {
        let mut figures = Vec::new();
        if let Some(fitted) = &self.fitted {
            figures.extend(self.tuned.iter().flat_map(|tuned| figures::solution_figures(tuned, fitted)));
            figures.extend(figures::curve_figures(fitted, vrate, &self.profile));
        }
        figures.extend(self.figures.iter().cloned());
        Subject { conditions: self.conditions.clone(), figures, doubts: self.doubts.clone() }
    }
}

fn stored_warnings(job: &Job) -> Vec<String> {
    let missed =
        job.sysinfo.sysreqs_missed.keys().map(|missed| format!("it missed the requirement {missed:?}"));
    let verifications = job.tuned().into_iter().flat_map(TuneResult::own_verifications);
    let run_warnings = job.extension().into_iter().flat_map(|extension| &extension.warnings);
    let texts =
        run_warnings.chain(verifications.flat_map(|each| &each.warnings)).map(|warning| warning.text.clone());
    let pool = job.tuned().into_iter().flat_map(|result| &result.measured.pool);
    missed.chain(texts).chain(pool.flat_map(|pool| pool.warnings.clone())).collect()
}

/// The highest whole vrate, up to full speed, that no sweep ends before.
pub fn common_vrate<'a>(runs: impl Iterator<Item = &'a Run>) -> Option<f64> {
    let ends =
        runs.filter_map(|run| Some(figures::curve(run.fitted.as_ref()?, SeriesName::Mof)?.lines.range.1));
    ends.reduce(f64::min).map(|end| end.min(FULL_SPEED).floor())
}
