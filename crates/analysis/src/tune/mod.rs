//! Turns a sweep's probes or a search's trials into iocost parameters: collect series, fit curves, apply rules.

mod back_off;
mod bracket;
mod choice;
mod cliff;
mod collect;
mod curve;
mod limits;
mod remarks;
mod robust;
pub mod rules;
mod scatter;
mod solution;

use std::collections::BTreeMap;

pub use back_off::paced_scale;
pub use bracket::Bracket;
pub use choice::{Choice, Curves, MIN_VRATES, Uncertainty, Unsolved};
pub use cliff::MARGIN;
pub use collect::{collect, collect_lacking, collect_probes, model_checks, off_probe};
pub(crate) use curve::FULL_SPEED;
pub(crate) use curve::round;
pub use curve::{Curve, Scan, VrateSpan, count_vrates, error};
use isobench_model::dist::ReadWrite;
use isobench_model::tune::{FASTEST, Measurements, NoSolution, Solutions, Solver, Target};
use isobench_model::verification::Verification;
pub use limits::{MAX_VRATE, SolveError, check_samples};
pub use robust::Posterior;
use robust::Robust;
pub(crate) use robust::step_at;
pub use rules::{Rule, Rules};
pub use scatter::Scatter;

/// A solver. A rule without a solution is no error: it gets a reason in [`Solutions::unsolved`].
pub type Solve = fn(&Measurements, &[Verification], &Rules) -> Result<Solutions, SolveError>;

/// The robust solver.
pub fn solve(
    measured: &Measurements,
    verifications: &[Verification],
    rules: &Rules,
) -> Result<Solutions, SolveError> {
    check_samples(rules, measured)?;
    let (robust, bracket) = (Robust::new(rules, measured), measured.search.as_ref().map(Bracket::of));
    let curves = Curves { measured, series: robust.series(measured), window: rules.window };
    let choose = |robust: &Robust, curves: &Curves<'_>, target: &Target| match &bracket {
        Some(bracket) => bracket.choose(target, curves.window),
        None => robust.choose(curves, target),
    };
    // Limits of the user's own must narrow no interval, so those come from choices without them.
    let usual = Rules::default().window;
    let window = VrateSpan { low: rules.window.low.min(usual.low), high: rules.window.high.max(usual.high) };
    let unlimited = (window != rules.window).then(|| {
        let robust = Robust::new(&Rules { window, ..rules.clone() }, measured);
        (Curves { measured, series: robust.series(measured), window }, robust)
    });
    let mut solved = apply_rules(curves, verifications, rules, |curves, target| {
        let choice = choose(&robust, curves, target)?;
        let Some((free_curves, free_robust)) = &unlimited else { return Ok(choice) };
        let free = choose(free_robust, free_curves, target).ok().filter(|_| target.protects());
        Ok(choice.limited(free, rules.window, window))
    })?;
    solved.solutions.values_mut().for_each(|solution| solution.qos = solution.deployed().qos);
    // Rules of the user's own may leave the fastest one out.
    let recommendation = rules.list.iter().any(|rule| rule.name == FASTEST).then(|| FASTEST.to_owned());
    Ok(Solutions { solver: Some(Solver::Robust), recommendation, ..solved })
}

/// What solvers share, once each has fitted its curves. `choose` picks a rule's vrates.
pub fn apply_rules(
    curves: Curves<'_>,
    verifications: &[Verification],
    rules: &Rules,
    choose: impl Fn(&Curves<'_>, &Target) -> Result<Choice, Unsolved>,
) -> Result<Solutions, SolveError> {
    limits::check_curves(&curves.series)?;
    let ReadWrite(read_failure, failure) = back_off::lowest_failures(curves.measured, verifications);
    let paced = back_off::paced_writes(curves.measured, verifications);
    let solve_for = |target: &Target| {
        let choice = match (choose(&curves, target)?, failure) {
            (choice, Some(failure)) if target.protects() => back_off::below(failure, paced, choice),
            (choice, _) => choice,
        };
        solution::build(&curves, target, choice).map(|solution| match &curves.measured.search {
            Some(search) => solution::as_tried(solution, curves.measured.base, search, read_failure),
            None => solution,
        })
    };
    let (mut solutions, mut unsolved) = (BTreeMap::new(), BTreeMap::new());
    for rule in &rules.list {
        match solve_for(&rule.target) {
            Ok(solution) => drop(solutions.insert(rule.name.clone(), solution)),
            Err(reason) => {
                drop(unsolved.insert(
                    rule.name.clone(),
                    NoSolution { why: reason.to_string(), advice: reason.advice() },
                ))
            }
        }
    }
    let remarks = remarks::about(&curves, ReadWrite(read_failure, failure), &solutions);
    Ok(Solutions { series: curves.series, solutions, unsolved, remarks, ..Solutions::default() })
}
