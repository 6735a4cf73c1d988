//! The one check of whether given parameters may go onto a given disk, and why not.
//!
//! Everything that prints, exports or applies parameters asks [`judge`].

mod intended_use;
mod measured_on;
mod safety_report;
mod speed;

use isobench_model::iocost::{IocostParams, Qos};

use isobench_model::parse;
use isobench_model::percentile::Criterion;

use isobench_model::tune::{Certainty, Solution, Solutions, TuneResult};
use isobench_model::units::percent;

pub use self::intended_use::{IntendedUse, Testbed};
pub use self::measured_on::MeasuredOn;
pub use self::safety_report::{Guard, Objection, Refusal, SafetyReport, Waivers};
pub use self::speed::{Expected, ReadSpeed};
use crate::failures;

const NO_PROMISE: &str = "promises no isolation";

#[derive(Clone, Copy)]
pub enum Params<'a> {
    Solved(&'a TuneResult, &'a Solution),
    /// Parameters from a database's index, which lists only what passed as `Solved`.
    Listed(IocostParams),
    /// Parameters with no measurement of isolation behind them.
    Imported(IocostParams),
}

pub fn judge(params: Params<'_>, intended_use: IntendedUse<'_>) -> SafetyReport {
    let mut safety_report = SafetyReport::default();
    let values = match params {
        Params::Solved(_, solution) => solution.params(),
        Params::Listed(values) | Params::Imported(values) => values,
    };
    let flaw = match params {
        Params::Solved(result, solution) => result.measured.flaw_of(solution),
        Params::Listed(values) | Params::Imported(values) => values.flaw(),
    };
    let too_low = (values.qos.min < Qos::MIN_VRATE)
        .then(|| format!("min={}, which the kernel would raise to {}", values.qos.min, Qos::MIN_VRATE));
    safety_report.object_if(Guard::Values, flaw.or(too_low).map(|flaw| format!("has {flaw}")));
    // A test is how the rest is settled.
    if !matches!(intended_use, IntendedUse::Test(..)) {
        match params {
            Params::Solved(result, solution) => weigh_evidence(result, solution, &mut safety_report),
            Params::Imported(_) => {
                safety_report.doubt = Some(NO_PROMISE.to_owned());
                safety_report.object_if(Guard::Speed, values.misfit().map(|misfit| format!("has {misfit}")));
            }
            Params::Listed(_) => {}
        }
        let Qos { rpct, rlat, wpct, wlat, .. } = values.qos;
        let is_unmeetable = (rpct > 0.0 && rlat.0 == 0) || (wpct > 0.0 && wlat.0 == 0);
        safety_report.object_if(
            Guard::Latency,
            is_unmeetable.then_some("has a latency target of 0, which no disk meets"),
        );
    }
    intended_use.weigh(&mut safety_report);
    safety_report
}

fn weigh_evidence(result: &TuneResult, solution: &Solution, safety_report: &mut SafetyReport) {
    let (criterion, standard) = (result.measured.criterion, Criterion::default());
    let isol = solution.isol.unwrap_or(0.0);
    let reached = format!("isol-{} is {}%", criterion.percentile, percent(isol));
    if result.measured.misses_threshold(solution) {
        let text = format!("misses its threshold: {reached}, under {}%", percent(criterion.threshold));
        safety_report.object_if(Guard::Threshold, Some(text));
    } else if solution.target.protects() && criterion.is_weak() && isol < standard.threshold {
        let text = format!(
            "meets only a weak threshold: {reached}, under the standard {}%",
            percent(standard.threshold)
        );
        safety_report.object_if(Guard::Threshold, Some(text));
    }

    let failures = failures::standing(&result.measured, &result.verifications);
    let against = failures.iter().filter(|failure| failure.rules_out(solution));
    let nearest = against.max_by_key(|failure| failure.is_of(solution));
    safety_report.object_if(Guard::Verification, nearest.map(|failure| failure.against(solution)));

    let latest = result.verification_of(solution);
    let doubt = match (latest, &solution.verdict) {
        _ if !solution.target.protects() => Some(NO_PROMISE),
        _ if criterion.is_weak() => Some("was judged by a weaker criterion than the standard one"),
        (Some(latest), _) if !latest.is_decisive() => Some("was tested, but the test could not tell"),
        (Some(_), _) | (None, Some(Certainty::Solid | Certainty::Rough)) => None,
        (None, Some(Certainty::Clamped)) => {
            Some("lies where scale-min or scale-max put it, and is not verified")
        }
        (None, Some(_)) => Some("needs more data, and is not verified"),
        (None, None) => Some("has no interval, and is not verified"),
    };
    safety_report.doubt = doubt.map(str::to_owned);
}

/// What [`judge`] says of a result's solutions, whatever disk they are for.
pub trait Judged {
    /// Why the solution should not be put in force, if it should not. The text reads after the solution's name.
    fn defect(&self, solution: &Solution) -> Option<String>;
    /// The solution of this name, if it promises isolation and has no defect.
    fn sound(&self, name: &str) -> Option<&Solution>;
    fn recommended(&self) -> Option<&Solution>;
}

impl Judged for TuneResult {
    fn defect(&self, solution: &Solution) -> Option<String> {
        judge(Params::Solved(self, solution), IntendedUse::Shown)
            .objections
            .into_iter()
            .next()
            .map(|first| first.text)
    }

    fn sound(&self, name: &str) -> Option<&Solution> {
        let solution = self.solved.solutions.get(name)?;
        (solution.target.protects() && self.defect(solution).is_none()).then_some(solution)
    }

    fn recommended(&self) -> Option<&Solution> {
        self.sound(self.default_solution())
    }
}

pub fn solution_named<'a>(result: &'a TuneResult, name: &str) -> Result<&'a Solution, Refusal> {
    let Solutions { solutions, unsolved, .. } = &result.solved;
    solutions.get(name).ok_or_else(|| {
        let stored: Vec<&str> = solutions.keys().map(String::as_str).collect();
        Refusal::NoSolution {
            name: name.to_owned(),
            why: unsolved.get(name).map(ToString::to_string).unwrap_or_else(|| parse::suggest(name, &stored)),
        }
    })
}
