//! `micro` and `micro serve`.

mod args;
pub mod lab;
mod progress;
pub mod stored;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use isobench_micro::{Run, Server, Settings};
use isobench_model::micro::Bench;
use isobench_report::{Detail, KernelStats};
use isobench_store::{self as store, WriteLock};
use serde_json::json;

pub use self::args::MicroArgs;
use self::args::MicroCommand;
use self::progress::Progress;
use crate::cli::{Cli, UsageError};
use crate::output;

pub fn micro(cli: &Cli, args: &MicroArgs) -> Result<()> {
    match &args.command {
        None => measure(cli, args),
        Some(MicroCommand::Serve { .. }) if args.asks_to_measure() || cli.lab || cli.result.is_some() => {
            bail!(UsageError("serve measures nothing, and takes only --listen".to_owned()))
        }
        Some(MicroCommand::Serve { listen }) => serve(cli, listen),
    }
}

fn serve(cli: &Cli, listen: &str) -> Result<()> {
    let server = Server::bind(args::address("--listen", listen)?)?;
    let address = server.address();
    output::print(&match cli.json {
        true => json!({"listening": address}).to_string(),
        false => format!("listening on {address}"),
    })?;
    if address.ip().is_loopback() {
        output::notice("only this machine can connect; --listen 0.0.0.0 lets others in");
    }
    server.serve()
}

/// Fails now, and not after measuring, if the result cannot go there.
fn claim(cli: &Cli, path: &Path, settings: &Settings) -> Result<WriteLock> {
    ensure!(path.is_file() || !path.exists(), "{} is not a regular file; name one with -r", path.display());
    let lock = WriteLock::take(path)?;
    if !cli.force {
        isobench_store::micro::check_replaceable(path, &settings.chosen())?;
    }
    store::check_writable(path)?;
    Ok(lock)
}

fn run(cli: &Cli, settings: &Settings) -> Result<Run> {
    if !cli.lab && settings.benches.contains(&Bench::FileCache) {
        output::notice("file-cache fills the page cache, which pushes other files out, and may take an hour");
    }
    let progress = Progress::of(cli);
    let mut starting = |bench, done| progress.starting(bench, done);
    match cli.lab {
        true => lab::run(cli, settings, &mut starting),
        false => Ok(isobench_micro::run(settings, &mut starting)?),
    }
}

fn measure(cli: &Cli, args: &MicroArgs) -> Result<()> {
    let (settings, path) = (args.settings(cli)?, cli.result.as_deref());
    let _lock = path.map(|path| claim(cli, path, &settings)).transpose()?;
    let Run { result, broken } = run(cli, &settings)?;

    // The figures are shown even if they cannot be saved.
    let saved = path.map(|path| isobench_store::micro::save(path, &result)).transpose();
    stored::print(cli, &result, Detail::full(KernelStats::None))?;
    saved?;
    if !broken.is_empty() {
        let names: Vec<&str> = broken.iter().map(|bench| bench.name()).collect();
        bail!("{} did not finish; the results say why", names.join(", "));
    }
    Ok(())
}
