//! What a tuning result comes to: a solution or why there is none, and one thing to do next.

use isobench_analysis::failures::{self, Cause, Failure};
use isobench_analysis::trust::{IntendedUse, Judged, Params, judge};
use isobench_document::Unit;
use isobench_model::dist::Direction;
use isobench_model::extension::LUKS_CURE;
use isobench_model::job::Job;
use isobench_model::search::Outcome;
use isobench_model::tune::{NoSolution, Solution, Solver, TuneResult};
use isobench_model::verification::Verification;

use super::command::{Invocation, NextCommand};
use super::tune;
use super::worth::Worth;

pub struct Answer<'a> {
    pub name: &'a str,
    pub finding: Recommendation<'a>,
    pub next: NextStep,
}

pub enum Recommendation<'a> {
    /// `doubt` reads after the solution's name.
    Solution {
        solution: &'a Solution,
        worth: Worth,
        doubt: Option<String>,
    },
    None {
        why: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum NextStep {
    Apply,
    Verify,
    BackOff,
    SolveAgain,
    /// A search, in a new file.
    Tune,
    /// Advice that no single command carries out.
    Advice(String),
}

impl<'a> Answer<'a> {
    pub fn of(job: &Job, result: &'a TuneResult) -> Self {
        let name = result.default_solution();
        let Some(solution) = result.recommended() else {
            let (why, next) = lack(job, result);
            return Self { name, finding: Recommendation::None { why }, next };
        };
        let doubt = judge(Params::Solved(result, solution), IntendedUse::Shown).doubt;
        let next = match doubt {
            None => NextStep::Apply,
            Some(_) if result.measured.criterion.is_weak() => NextStep::Tune,
            Some(_) if result.solved.solver.is_none() => NextStep::SolveAgain,
            Some(_) => NextStep::Verify,
        };
        Self {
            name,
            finding: Recommendation::Solution { solution, worth: Worth::of(job, result, solution), doubt },
            next,
        }
    }

    /// The answer in a sentence or two.
    pub fn headline(&self) -> String {
        let name = self.name;
        let (solution, worth, doubt) = match &self.finding {
            Recommendation::None { why } => return format!("No solution is recommended: {why}."),
            Recommendation::Solution { solution, worth, doubt } => (solution, worth, doubt),
        };
        let scale = Unit::Share.show(solution.scale_factor);
        match doubt {
            None => {
                let felt = worth.felt().map(|felt| format!(" {felt}")).unwrap_or_default();
                let how = match solution.read_scale.map(|reads| Unit::Share.show(reads)) {
                    Some(reads) => {
                        format!("by holding writes to {scale} and reads to {reads} of the disk's peak speed")
                    }
                    None if solution.scale_factor >= 0.9995 => {
                        "at a scale of 100%, the disk's peak speed".to_owned()
                    }
                    None => format!("by holding the disk to {scale} of its peak speed"),
                };
                format!("Use the {name} solution.{felt} It protects the service {how}.")
            }
            Some(doubt) => {
                let interval =
                    tune::interval(solution).map(|interval| format!(" Its 90% interval is {interval}."));
                format!(
                    "The {name} solution, at {scale} of the disk's peak speed, may protect the service, but it {doubt}.{}",
                    interval.unwrap_or_default()
                )
            }
        }
    }
}

impl NextStep {
    /// The step's purpose, and its command.
    pub fn describe(&self, invocation: &Invocation) -> (&str, Option<NextCommand>) {
        match self {
            Self::Apply => (
                "protect a unit with it, now and at each boot (`apply --persist` sets the parameters alone)",
                Some(invocation.reading("protect --persist --service UNIT --background UNIT").as_root()),
            ),
            Self::Verify => {
                ("test it on your drive, which takes a few minutes", Some(invocation.measuring("verify")))
            }
            Self::BackOff => {
                ("lower the scale and test again", Some(invocation.measuring("verify --back-off")))
            }
            Self::SolveAgain => (
                "solve it again, which finds the fastest setting that protects and says how sure that is",
                Some(invocation.reading("solve iocost-tune")),
            ),
            Self::Tune => (
                "search anew, which tries lower scales and smaller services than a sweep does",
                Some(invocation.anew("tune")),
            ),
            Self::Advice(advice) => (advice, None),
        }
    }
}

/// Why nothing is recommended, and what to do about it.
fn lack(job: &Job, result: &TuneResult) -> (String, NextStep) {
    let mut hosts = job.origin().into_iter().flat_map(|origin| &origin.host);
    let is_on_luks = hosts.any(|host| host.layers.iter().any(|layer| layer == "LUKS"));
    let (name, is_search) = (result.default_solution(), result.measured.search.is_some());
    let by_solver = match result.solved.solver {
        Some(Solver::Robust) => NextStep::Tune,
        _ if result.measured.points() == 0 => NextStep::Tune,
        _ => NextStep::SolveAgain,
    };
    let Some(solution) = result.solved.solutions.get(name) else {
        let has_own_limits = job
            .spec
            .props
            .iter()
            .any(|group| ["scale-min", "scale-max"].iter().any(|key| group.contains_key(*key)));
        return match result.solved.unsolved.get(name).cloned() {
            Some(NoSolution { why, .. }) if is_search && is_on_luks => {
                (why, NextStep::Advice(format!("unless you have, {LUKS_CURE}")))
            }
            Some(NoSolution { why, advice: Some(advice) }) if is_search || has_own_limits => {
                (why, NextStep::Advice(advice))
            }
            Some(NoSolution { why, .. }) => (why, by_solver),
            None if result.measured.points() == 0 => (
                "the sweep has no probe, since it skips the scales that leave a slow disk little IO"
                    .to_owned(),
                by_solver,
            ),
            None => (format!("the file holds no {name} solution"), NextStep::SolveAgain),
        };
    };
    let defect = result.defect(solution).unwrap_or_else(|| "promises no isolation".to_owned());
    let why = format!("{name}, at {}, {defect}", Unit::Share.show(solution.scale_factor));
    let failures = failures::standing(&result.measured, &result.verifications);
    let applies = |cause| failures.iter().any(|each| each.cause == cause && each.rules_out(solution));
    if applies(Cause::Starved) {
        let smaller =
            NextStep::Advice("tune again with a smaller --mem-profile, which needs less IO".to_owned());
        (no_room(&failures).unwrap_or(why), if is_search { smaller } else { NextStep::Tune })
    } else if Direction::BOTH.into_iter().any(|direction| applies(Cause::TooGenerous(direction))) {
        (why, NextStep::BackOff)
    } else if applies(Cause::Other) {
        (why, NextStep::Verify)
    } else {
        (why, by_solver)
    }
}

fn no_room(failures: &[Failure]) -> Option<String> {
    let scales = |cause| failures.iter().filter(move |each| each.cause == cause).map(|each| each.scale);
    let (generous, starved) = (
        scales(Cause::TooGenerous(Direction::Write)).reduce(f64::min)?,
        scales(Cause::Starved).reduce(f64::max)?,
    );
    let [generous, starved] = [generous, starved].map(|scale| Unit::Share.show(scale));
    Some(format!(
        "at {generous} of the disk's speed the service was not protected, and at {starved} it was starved of IO"
    ))
}

/// What a verification scored, and why if that was too little.
pub fn score(result: &TuneResult, verification: &Verification) -> String {
    let criterion = result.measured.criterion;
    let kept = verification.isolation.isol.on.map(|isol| {
        let [isol, needed] = [Unit::Share.show(isol), Unit::Share.show_round(criterion.threshold)];
        format!(
            "the service kept {isol} of its request rate (isol-{}), and needs {needed}",
            criterion.percentile
        )
    });
    let score =
        kept.or(verification.isolation.why_unscored.clone()).unwrap_or_else(|| "it got no score".to_owned());
    match verification.outcome() {
        Outcome::Protected if !verification.passed() => {
            let slow = verification.latency.iter().filter(|check| !check.passed).map(|check| {
                let [on, alone] = [check.p99.on, check.alone].map(|p99| Unit::Seconds.show(p99.0));
                format!(": a p99 of {on} beside {}, against {alone} alone", check.neighbour)
            });
            format!("{score}, but it {}{}", failures::explain(verification), slow.take(1).collect::<String>())
        }
        _ => score,
    }
}

/// A verification's outcome in a few words.
pub fn outcome(verification: &Verification) -> &'static str {
    match verification.outcome() {
        _ if verification.passed() => "passed",
        _ if !verification.is_decisive() => "could not tell",
        Outcome::Starved => "starved",
        Outcome::Disturbed => "disturbed",
        Outcome::Protected | Outcome::CouldNotTell => "failed",
    }
}
