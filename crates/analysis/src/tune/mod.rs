//! From a sweep's probes or a search's trials to iocost parameters: collect series, fit curves, apply rules.

mod back_off;
mod bracket;
mod classic;
mod cliff;
mod collect;
mod curve;
mod limits;
mod remarks;
mod request;
mod robust;
mod rules;
mod scatter;
mod series;
mod solution;

use std::collections::BTreeMap;

pub use bracket::Bracket;
pub use cliff::MARGIN;
pub use collect::{collect, collect_lacking, collect_probes};
use isobench_model::tune::{FASTEST, Solver, Target, TuneResult};
pub use limits::SolveError;
pub(crate) use limits::check_samples;
pub use request::{Fit, TuneRequest};
pub use robust::Outlook;
pub(crate) use robust::step_at;
pub use rules::Doubt;
pub use scatter::Scatter;
pub use series::SeriesName;

/// Refits the stored series and replaces the solutions and remarks. An error leaves `result` as
/// it was. A rule without a solution is no error: it gets a reason in `result.unsolved`.
pub fn solve(request: &TuneRequest, result: &mut TuneResult) -> Result<(), SolveError> {
    limits::check_samples(request, result)?;
    let robust = (request.fit == Fit::Robust).then(|| robust::Robust::new(request, result));
    let fitted = match &robust {
        Some(robust) => robust.series(result),
        None => classic::fit_all(&result.data, result.isol_thr),
    };
    limits::check_curves(&fitted)?;
    result.data.extend(fitted);

    let (mut solutions, mut unsolved) = (BTreeMap::new(), BTreeMap::new());
    let sweep = rules::Sweep::new(result, request.window);
    let failure = back_off::lowest_failure(result);
    let search = result.search.as_ref().map(|search| (search, Bracket::of(search)));
    let solve_for = |target: &Target| {
        let choice = match (&search, &robust) {
            (Some((_, bracket)), _) => bracket.choose(target, request.window)?,
            (None, Some(robust)) => robust.choose(&sweep, target)?,
            (None, None) => sweep.choose(target)?,
        };
        let choice = match failure {
            Some(failure) if target.protects() => back_off::below(failure, choice),
            _ => choice,
        };
        solution::build(&sweep, target, choice).map(|solution| match &search {
            Some((search, bracket)) => solution::as_tried(solution, &sweep, search, bracket),
            None => solution,
        })
    };
    for rule in &request.rules {
        match solve_for(&rule.target) {
            Ok(solution) => drop(solutions.insert(rule.name.clone(), solution)),
            Err(reason) => drop(unsolved.insert(rule.name.clone(), reason.to_string())),
        }
    }
    result.remarks = remarks::about(&sweep, &solutions);
    // Rules of the user's own may leave the fastest one out.
    let is_asked_for = |name| request.rules.iter().any(|rule| rule.name == name);
    result.recommendation = (robust.is_some() && is_asked_for(FASTEST)).then(|| FASTEST.to_owned());
    result.solutions = solutions;
    result.unsolved = unsolved;
    result.solver = Some(if robust.is_some() { Solver::Robust } else { Solver::Classic });
    Ok(())
}
