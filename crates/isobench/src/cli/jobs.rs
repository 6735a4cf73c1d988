//! The jobs of a command in their order, whether typed out or taken from job files.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgMatches;
use isobench_model::spec::JobSpec;

use super::args_file::ArgsFile;

pub fn in_order(matches: &ArgMatches) -> Result<Vec<JobSpec>> {
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let typed = matches.get_many::<JobSpec>("specs").into_iter().flatten().cloned();
    let mut placed: Vec<(usize, JobSpec)> = places("specs").zip(typed).collect();
    for (place, path) in places("files").zip(matches.get_many::<PathBuf>("files").into_iter().flatten()) {
        placed.extend(ArgsFile::jobs_of(path)?.into_iter().map(|spec| (place, spec)));
    }
    placed.sort_by_key(|(place, _)| *place);
    Ok(placed.into_iter().map(|(_, spec)| spec).collect())
}
