//! Where a job comes from and what was doubtful about it, which every rendering shows.

use isobench_model::annex::{AdaptiveSweep, AnnexHead, Origin, Warning, WarningKind};
use isobench_model::baseline::Baseline;
use isobench_model::file::FileError;
use isobench_model::job::Job;
use isobench_model::profile::Profile;
use isobench_model::records::Pool;
use isobench_model::spec::Kind;
use isobench_model::tune::TuneResult;
use serde::Deserialize;

use crate::text::{Page, put};
use crate::tune;

pub struct Source {
    /// `None` for a job that isobench did not measure.
    pub origin: Option<Origin>,
    pub warnings: Vec<Warning>,
    pub baseline: Option<Baseline>,
    pub adaptive: Option<AdaptiveSweep>,
}

/// The annexes within a sweep, read without their samples.
#[derive(Deserialize)]
struct SweepHeads {
    runs: Vec<Option<ProbeHeads>>,
    inc_runs: Vec<ProbeHeads>,
}

#[derive(Deserialize)]
struct ProbeHeads {
    stor: Head,
    prot: Head,
}

#[derive(Deserialize)]
struct Head {
    isobench: Option<AnnexHead>,
}

#[derive(Deserialize)]
struct Pooled {
    pool: Option<Pool>,
}

impl Source {
    pub fn of(job: &Job) -> Result<Self, FileError> {
        let (origin, mut warnings, baseline, adaptive) = match job.annex()? {
            Some(AnnexHead { origin, warnings, baseline, adaptive, .. }) => {
                (Some(origin), warnings, baseline, adaptive)
            }
            None => (None, Vec::new(), None, None),
        };
        if job.spec.kind == Kind::IocostTune && job.is_finished() {
            let texts = job.result::<Pooled>()?.pool.unwrap_or_default().warnings;
            warnings
                .extend(texts.into_iter().map(|text| Warning { kind: WarningKind::ModelsDisagree, text }));
        }
        if job.spec.kind == Kind::IocostQos && origin.is_some() {
            let SweepHeads { runs, inc_runs } = job.record()?;
            let heads = runs.into_iter().flatten().chain(inc_runs).flat_map(|probe| [probe.stor, probe.prot]);
            for warning in heads.filter_map(|head| head.isobench).flat_map(|head| head.warnings) {
                // The sweep may have repeated it with the probe's name in front.
                if !warnings.iter().any(|known| known.text.contains(&warning.text)) {
                    warnings.push(warning);
                }
            }
        }
        Ok(Self { origin, warnings, baseline, adaptive })
    }

    /// The defaults that the job ran with. resctl-bench's are the standard profile.
    pub fn profile(&self) -> Profile {
        self.origin.as_ref().map_or_else(|| Profile::new(false, false), |origin| origin.profile.clone())
    }

    pub fn describe(&self) -> String {
        self.origin.as_ref().map_or_else(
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
        let origin = self.origin.iter().map(|origin| ("origin", origin.to_string()));
        let solver = result.solved.solver.iter().map(|solver| ("solver", solver.to_string()));
        let warnings = self.warnings.iter().map(|warning| ("warning", warning.text.clone()));
        let defects = tune::in_order(result).into_iter().filter_map(|(name, solution)| {
            Some(("UNSAFE", format!("{name} {}", tune::defect(result, solution)?)))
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
