//! `summary`, `format`, `report` and `compare` of micro results.

use std::path::Path;

use anyhow::{Result, bail};
use isobench_analysis::compare::Comparison;
use isobench_model::micro::MicroResult;
use isobench_model::spec::JobSpec;
use isobench_report::{Compared, Detail, Document, micro as rendering};
use isobench_resctl::file::ResultFile;

use crate::cli::{Cli, CompareArgs, UsageError};
use crate::{compare, output};

pub fn print(cli: &Cli, result: &MicroResult, detail: Detail) -> Result<()> {
    output::print(&match detail {
        _ if cli.json => output::to_json(result)?,
        Detail::Summary => rendering::summary(result),
        _ => rendering::full(result),
    })
}

pub fn show(cli: &Cli, specs: &[JobSpec], detail: Detail) -> Result<()> {
    let path = cli.required_result()?;
    if let Some(spec) = specs.first() {
        bail!(UsageError(format!("{} holds microbenchmarks, not jobs; leave out {spec}", path.display())));
    }
    print(cli, &isobench_store::micro::load(path)?, detail)
}

pub fn document(path: &Path) -> Result<Document> {
    Ok(rendering::document(&isobench_store::micro::load(path)?))
}

pub fn compare(cli: &Cli, args: &CompareArgs) -> Result<()> {
    if let Some(other) = args
        .results
        .iter()
        .find(|path| !isobench_store::micro::is_micro_file(path) && ResultFile::open(path).is_ok())
    {
        bail!("{} holds a disk's results; compare microbenchmarks only with each other", other.display());
    }
    let results =
        args.results.iter().map(|path| isobench_store::micro::load(path)).collect::<Result<Vec<_>, _>>()?;
    compare::conclude(cli, args, &Comparison::of_micro(&results), |compared: Compared<'_>| {
        compared.micro_document(&results)
    })
}
