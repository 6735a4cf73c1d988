//! Where a job comes from and what was doubtful about it, which every rendering shows.

use isobench_results::annex::{AnnexHead, Origin, Warning};
use isobench_results::file::FileError;
use isobench_results::job::Job;
use isobench_results::profile::Profile;
use isobench_results::spec::Kind;
use serde::Deserialize;

use crate::text::{Page, put};

pub struct Source {
    /// `None` for a job that isobench did not measure.
    pub origin: Option<Origin>,
    pub warnings: Vec<Warning>,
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

impl Source {
    pub fn of(job: &Job) -> Result<Self, FileError> {
        let Some(AnnexHead { origin, mut warnings }) = job.annex()? else {
            return Ok(Self { origin: None, warnings: Vec::new() });
        };
        if job.spec.kind == Kind::IocostQos {
            let SweepHeads { runs, inc_runs } = job.record()?;
            let heads = runs.into_iter().flatten().chain(inc_runs).flat_map(|probe| [probe.stor, probe.prot]);
            for warning in heads.filter_map(|head| head.isobench).flat_map(|head| head.warnings) {
                // The sweep may have repeated it with the probe's name in front.
                if !warnings.iter().any(|known| known.text.contains(&warning.text)) {
                    warnings.push(warning);
                }
            }
        }
        Ok(Self { origin: Some(origin), warnings })
    }

    /// The defaults that the job ran with. resctl-bench's are the standard profile.
    pub fn profile(&self) -> Profile {
        self.origin.as_ref().map_or_else(|| Profile::new(false, false), |origin| origin.profile.clone())
    }

    pub fn describe(&self) -> String {
        self.origin
            .as_ref()
            .map_or_else(|| "not recorded (not measured by isobench)".to_owned(), Origin::to_string)
    }

    pub fn write(&self, page: &mut Page) {
        put!(page, "Origin: {}", self.describe());
        for warning in &self.warnings {
            put!(page, "Warning: {}", warning.text);
        }
        page.gap();
    }
}
