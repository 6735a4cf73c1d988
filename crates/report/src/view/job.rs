//! Where a job comes from and what was doubtful about it, which every rendering shows.

use isobench_analysis::trust;
use isobench_model::annex::{Warning, WarningKind};
use isobench_model::job::Job;
use isobench_model::tune::TuneResult;

use super::tune;
use crate::text::{Page, put};

pub struct JobView<'a> {
    pub job: &'a Job,
    /// Its own, and those of its probes or of the runs that were merged into it.
    pub warnings: Vec<Warning>,
}

impl<'a> JobView<'a> {
    pub fn of(job: &'a Job) -> Self {
        let mut warnings = job.annex().map(|annex| annex.warnings.clone()).unwrap_or_default();
        let of_pool =
            job.tuned().into_iter().flat_map(|result| &result.measured.pool).flat_map(|pool| &pool.warnings);
        warnings
            .extend(of_pool.map(|text| Warning { kind: WarningKind::ModelsDisagree, text: text.clone() }));
        if let Some(record) = job.sweep_record() {
            let annexes = record
                .runs
                .iter()
                .flatten()
                .chain(&record.inc_runs)
                .flat_map(|run| [&run.stor.annex, &run.prot.annex]);
            for warning in annexes.flatten().flat_map(|annex| &annex.warnings) {
                // The sweep may have repeated it with the probe's name in front.
                if !warnings.iter().any(|known| known.text.contains(&warning.text)) {
                    warnings.push(warning.clone());
                }
            }
        }
        Self { job, warnings }
    }

    pub fn describe(&self) -> String {
        self.job.origin().map_or_else(
            || "not recorded (not measured by isobench)".to_owned(),
            |origin| match &origin.host {
                Some(storage) => format!("{origin}, {storage}"),
                None => origin.to_string(),
            },
        )
    }

    /// Labelled lines for the short formats. There are none for a sound result of resctl-bench's, so
    /// that those come out as they always did.
    pub fn notes(&self, result: &TuneResult) -> Vec<(&'static str, String)> {
        let origin = self.job.origin().into_iter().map(|origin| ("origin", origin.to_string()));
        let solver = result.solved.solver.iter().map(|solver| ("solver", solver.to_string()));
        let warnings = self.warnings.iter().map(|warning| ("warning", warning.text.clone()));
        let defects = tune::in_order(result).into_iter().filter_map(|(name, solution)| {
            Some(("UNSAFE", format!("{name} {}", trust::defect(result, solution)?)))
        });
        let intervals = tune::in_order(result).into_iter().filter_map(|(name, solution)| {
            Some(("sure", format!("{name} {}", tune::assurance(result, solution)?)))
        });
        origin.chain(solver).chain(intervals).chain(warnings).chain(defects).collect()
    }

    pub fn write(&self, page: &mut Page) {
        put!(page, "Origin: {}", self.describe());
        for warning in &self.warnings {
            put!(page, "Warning: {}", warning.text);
        }
        page.gap();
    }
}
