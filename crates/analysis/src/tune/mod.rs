//! From a sweep's probes to iocost parameters: collect series, fit curves, apply rules.

mod classic;
mod collect;
mod curve;
mod limits;
mod remarks;
mod request;
mod rules;
mod series;
mod solution;

use std::collections::BTreeMap;

use isobench_results::tune::{Solver, TuneResult};

pub use collect::{collect, collect_lacking};
pub use limits::SolveError;
pub(crate) use limits::check_samples;
pub use request::TuneRequest;
pub(crate) use series::SeriesName;

/// Refits the stored series and replaces the solutions and remarks. An error leaves `result` as
/// it was. A rule without a solution is no error: it gets a reason in `result.unsolved`.
pub fn solve(request: &TuneRequest, result: &mut TuneResult) -> Result<(), SolveError> {
    limits::check_samples(request, result)?;
    let fitted = classic::fit_all(&result.data, result.isol_thr);
    limits::check_curves(&fitted)?;
    result.data.extend(fitted);

    let (mut solutions, mut unsolved) = (BTreeMap::new(), BTreeMap::new());
    let sweep = rules::Sweep::new(result, request.window);
    for rule in &request.rules {
        match sweep.choose(&rule.target).and_then(|choice| solution::build(&sweep, &rule.target, choice)) {
            Ok(solution) => drop(solutions.insert(rule.name.clone(), solution)),
            Err(reason) => drop(unsolved.insert(rule.name.clone(), reason.to_string())),
        }
    }
    result.remarks = remarks::about(&sweep, &solutions);
    result.solutions = solutions;
    result.unsolved = unsolved;
    result.solver = Some(Solver::Classic);
    Ok(())
}
