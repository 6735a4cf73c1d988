//! Where a job comes from and what was doubtful about it, which every rendering shows.

use isobench_analysis::trust::Judged;
use isobench_model::extension::{Origin, Provenance, Warning, WarningKind};
use isobench_model::job::Job;
use isobench_model::tune::TuneResult;

use super::tune;
use crate::text::{Page, put};

/// Only this many warnings are searched for repeats, so a later one may be shown again.
const MOST_COMPARED: usize = 500;

pub struct JobView<'a> {
    pub job: &'a Job,
    /// The job's own warnings, and those of its probes or of the runs that were merged into it.
    pub warnings: Vec<Warning>,
}

impl<'a> JobView<'a> {
    pub fn of(job: &'a Job) -> Self {
        let mut warnings = job.extension().map(|extension| extension.warnings.clone()).unwrap_or_default();
        let pool_warnings =
            job.tuned().into_iter().flat_map(|result| &result.measured.pool).flat_map(|pool| &pool.warnings);
        warnings.extend(
            pool_warnings.map(|text| Warning { kind: WarningKind::ModelsDisagree, text: text.clone() }),
        );
        if let Some(record) = job.sweep_record() {
            let extensions = record
                .runs
                .iter()
                .flatten()
                .chain(&record.inc_runs)
                .flat_map(|run| [&run.stor.extension, &run.prot.extension]);
            for warning in extensions.flatten().flat_map(|extension| &extension.warnings) {
                // The sweep may have repeated it with the probe's name in front.
                if !warnings.iter().take(MOST_COMPARED).any(|known| known.text.contains(&warning.text)) {
                    warnings.push(warning.clone());
                }
            }
        }
        if job.provenance() == Provenance::Virtual {
            let text = "this is a virtual or cloud disk, so the figures hold only for volumes that are provisioned alike";
            warnings.push(Warning { kind: WarningKind::Caveat, text: text.to_owned() });
        }
        Self { job, warnings }
    }

    /// The warnings and the missed requirements, for a rendering that lists those nowhere else.
    pub fn all_warnings(&self) -> Vec<Warning> {
        let is_told = self.warnings.iter().any(|warning| warning.kind == WarningKind::MissedRequirement);
        let missed =
            self.job.sysinfo.sysreqs_missed.iter().filter(|_| !is_told).map(|(name, reasons)| Warning {
                kind: WarningKind::MissedRequirement,
                text: format!("missed requirement {name:?}: {}", reasons.join("; ")),
            });
        self.warnings.iter().cloned().chain(missed).collect()
    }

    /// The job's origin. If it says hardware but the drive's names tell of another kind of disk, the names win.
    pub fn origin(&self) -> Option<Origin> {
        self.job.origin().map(|origin| Origin { provenance: self.job.provenance(), ..origin.clone() })
    }

    pub fn describe(&self) -> String {
        self.origin().map_or_else(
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
        let origin = self.origin().into_iter().map(|origin| ("origin", origin.to_string()));
        let solver = result.solved.solver.iter().map(|solver| ("solver", solver.to_string()));
        let warnings = self.all_warnings().into_iter().map(|warning| ("warning", warning.text));
        let defects = tune::in_order(result)
            .into_iter()
            .filter_map(|(name, solution)| Some(("UNSAFE", format!("{name} {}", result.defect(solution)?))));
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
