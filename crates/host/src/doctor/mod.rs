//! Whether a host can be measured: each requirement, with the reason and the fix.

mod kernel;
mod memory;
mod seeks;
mod storage;

use isobench_model::extension::{Warning, WarningKind};
use serde::Serialize;

use crate::{RequiredResources, Survey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Met,
    /// isobench fixes this for the run, and puts it back afterwards.
    Fixable,
    /// The run can go on, but this bears on its figures or on other work.
    Caveat,
    Blocker,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Met => "met",
            Self::Fixable => "fixable",
            Self::Caveat => "caveat",
            Self::Blocker => "blocker",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub status: Status,
    pub reason: String,
    pub fix: Option<String>,
    /// Whether `--force` may go past this blocker.
    #[serde(skip)]
    pub can_be_forced: bool,
}

impl Finding {
    pub fn blocks(&self, force: bool) -> bool {
        self.status == Status::Blocker && !(force && self.can_be_forced)
    }
}

/// Makes the findings about one requirement.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn met(self, reason: impl Into<String>) -> Finding {
        Finding { name: self.0, status: Status::Met, reason: reason.into(), fix: None, can_be_forced: false }
    }

    fn fixable(self, reason: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Status::Fixable, fix: Some(fix.into()), ..self.met(reason) }
    }

    fn caveat(self, reason: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Status::Caveat, ..self.fixable(reason, fix) }
    }

    /// A blocker that `--force` goes past.
    fn objection(self, reason: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { can_be_forced: true, ..self.blocker(reason, fix) }
    }

    fn blocker(self, reason: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Status::Blocker, ..self.fixable(reason, fix) }
    }
}

pub fn examine(survey: &Survey, needs: &RequiredResources) -> Vec<Finding> {
    [kernel::examine(survey, needs), storage::examine(survey, needs), memory::examine(survey, needs)].concat()
}

/// Makes the checks that do not depend on the disk.
pub fn examine_machine(survey: &Survey, needs: &RequiredResources) -> Vec<Finding> {
    [kernel::examine(survey, needs), memory::examine(survey, needs)].concat()
}

/// What a result keeps of the findings.
pub fn caveats(findings: &[Finding]) -> Vec<Warning> {
    let warning = |finding: &Finding| Warning {
        kind: WarningKind::Caveat,
        text: format!("{}: {}", finding.name, finding.reason),
    };
    findings.iter().filter(|finding| finding.status >= Status::Caveat).map(warning).collect()
}

pub fn table<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let row = |Finding { name, status, reason, fix, .. }: &Finding| {
        let fix = fix.as_ref().map(|fix| format!("{:22}fix: {}\n", "", isobench_document::printable(fix)));
        format!(
            "{:9}{name:13}{}\n{}",
            status.name(),
            isobench_document::printable(reason),
            fix.unwrap_or_default()
        )
    };
    findings.into_iter().map(row).collect()
}
