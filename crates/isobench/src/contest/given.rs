//! The iocost parameters that a contest starts from, where the user has some.

use std::path::Path;

use anyhow::{Context, Result};
use isobench_analysis::trust::{self, Params, Pedigree, Route, Testbed, Waivers, judge};
use isobench_model::iocost::IocostParams;
use isobench_model::spec::{JobSpec, Kind};

use crate::pick::heed;
use crate::request::Measuring;
use crate::source::{Source, solution_of};
use crate::stored::tuned;

/// Of a result, they are its recommended solution. Of a contest, they are those that it started from.
pub fn parameters(source: Source, request: &Measuring) -> Result<IocostParams> {
    let machine = &request.machine;
    let disk = machine.lab.is_none().then(|| machine.disk.survey().disk.ok()).flatten();
    let drive = disk.as_ref().map(|disk| disk.drive(Path::new("/")));
    let (params, pedigree, set) = match source.for_its_parameters()? {
        Source::Contest(contest) => (
            contest.iocost.as_ref().context("it has no model")?.params,
            Some(Pedigree::of_contest(&contest)),
            None,
        ),
        Source::Given(given) => {
            let set = given.set_for(disk.as_ref())?;
            (solution_of(set, None)?.1, given.job.as_deref().map(Pedigree::of), Some(set.clone()))
        }
        Source::Result(stored) => {
            let jobs = stored
                .find(&JobSpec::new(Kind::IocostTune))?
                .into_iter()
                .map(|place| stored.jobs[place].read());
            let job = trust::job_for(jobs.collect::<Result<_, _>>()?, drive.as_slice())?;
            let result = tuned(&job)?;
            (
                trust::solution_named(result, result.default_solution())?.deployed(),
                Some(Pedigree::of(&job)),
                None,
            )
        }
    };
    let testbed = machine
        .lab
        .as_ref()
        .map_or(Testbed::Host(drive.as_ref()), |lab| Testbed::Lab(Some(lab.disk.unwrap_or_default())));
    let route = match (&pedigree, &set, &drive) {
        (Some(pedigree), ..) => Route::Test(pedigree, testbed),
        (None, Some(set), Some(drive)) => Route::Named(set, drive),
        (None, ..) => Route::Shown,
    };
    heed(
        &judge(Params::Given(params), route),
        "its solution",
        Waivers { force: request.force, allow_emulated: false },
    )?;
    Ok(params)
}
