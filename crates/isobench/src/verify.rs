//! What `verify` prints, and whether it succeeds.

use anyhow::{Context, Result, ensure};
use isobench_analysis::failures;
use isobench_analysis::trust::{self, Judged};
use isobench_model::imported::Form;
use isobench_model::job::Job;
use isobench_model::verification::Verification;
use isobench_report::VerificationFigures;
use isobench_report::verification::verification;
use isobench_runner::verify::Verified;
use serde::Serialize;

use crate::output::Format;

const UNSTORED: &str = "This tests one footprint on this disk, and is not stored. It does not say whether faster\n\
                        parameters would protect too; `isobench tune` finds the fastest that do.";

#[derive(Serialize)]
struct Unstored {
    form: Form,
    verification: VerificationFigures,
}

pub fn conclude(Verified { jobs, solution: name, unstored }: Verified, format: Format) -> Result<()> {
    let result = jobs.last().and_then(Job::tuned).context("nothing was verified")?;
    let solution = trust::solution_named(result, &name)?;
    let latest = result.verifications.iter().rfind(|each| each.params.is_alike(solution.params()));
    let defect = result.defect(solution);
    let latest = latest.with_context(|| {
        format!("{name} was not verified: it {}", defect.as_deref().unwrap_or("promises no isolation"))
    })?;
    if let Some(form) = unstored {
        // Such parameters claim no drive, so there is no other that it could have run on.
        let shown = Verification { is_elsewhere: false, ..latest.clone() };
        let text = format!("{}\n{UNSTORED}", verification(result, &shown));
        format.print(&Unstored { form, verification: VerificationFigures::of(shown) }, &text)?;
    } else {
        format.print_beside(&jobs, &verification(result, latest))?;
    }
    ensure!(latest.passed(), "{name} {}", failures::explain(latest));
    if let Some(defect) = defect.filter(|_| unstored.is_none() && !latest.is_elsewhere) {
        isobench_tui::warn(format!("{name} passed, but still counts as unsafe: it {defect}"));
    }
    Ok(())
}
