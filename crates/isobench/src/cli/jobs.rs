//! The jobs of a command in their order, whether typed out or taken from job files.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgMatches;
use isobench_model::spec::JobSpec;

use super::args_file::ArgsFile;

pub fn in_order(matches: &ArgMatches) -> Result<Vec<JobSpec>> {
    let indices = |id| matches.indices_of(id).into_iter().flatten();
    let typed = matches.get_many::<JobSpec>("specs").into_iter().flatten().cloned();
    let mut indexed: Vec<(usize, JobSpec)> = indices("specs").zip(typed).collect();
    for (index, path) in indices("files").zip(matches.get_many::<PathBuf>("files").into_iter().flatten()) {
        indexed.extend(ArgsFile::jobs_of(path)?.into_iter().map(|spec| (index, spec)));
    }
    indexed.sort_by_key(|(index, _)| *index);
    Ok(indexed.into_iter().map(|(_, spec)| spec).collect())
}
