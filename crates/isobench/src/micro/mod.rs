//! `micro`, `micro serve`, and the printing of their results.

mod args;

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, ensure};
use isobench_micro::result::Bench;
use isobench_micro::{Run, Server, Settings, render};
use isobench_runner::MachineChoice;
use isobench_store::{self as store, WriteLock};
use isobench_tui::{Console, Ticker, notice};
use serde::Serialize;

pub use self::args::{MicroArgs, MicroCommand};
use crate::output::{self, Format};

#[derive(Serialize)]
struct Listening {
    listening: SocketAddr,
}

pub fn serve(listen: &str, format: Format) -> Result<()> {
    let server = Server::bind(args::address("--listen", listen)?)?;
    let listening = server.address();
    // The address is printed on one line, for a script that waits for it.
    output::print(&match format {
        Format::Json => serde_json::to_string(&Listening { listening })?,
        Format::Text => format!("listening on {listening}"),
    })?;
    if listening.ip().is_loopback() {
        notice("only this machine can connect; --listen 0.0.0.0 lets others in");
    }
    server.serve()
}

/// Locks the result file, and fails before measuring if the result cannot go there.
fn claim(path: &Path, settings: &Settings, force: bool) -> Result<WriteLock> {
    ensure!(path.is_file() || !path.exists(), "{} is not a regular file; name one with -r", path.display());
    let lock = WriteLock::take(path)?;
    if !force {
        isobench_micro::file::check_replaceable(path, &settings.chosen())?;
    }
    store::check_writable(path)?;
    Ok(lock)
}

pub fn measure(
    args: &MicroArgs,
    machine: &MachineChoice,
    path: Option<&Path>,
    force: bool,
    console: Console,
    format: Format,
) -> Result<()> {
    let settings = args.settings(machine)?;
    let _lock = path.map(|path| claim(path, &settings, force)).transpose()?;
    if machine.lab.is_none() && settings.benches.contains(&Bench::FileCache) {
        notice("file-cache fills the page cache, which pushes other files out, and may take an hour");
    }
    let ticker = Ticker::of(console);
    let starting = &mut |bench, done| ticker.starting(bench, done);
    let Run { result, broken } = match &machine.lab {
        Some(lab) => isobench_micro::lab::run(lab, &settings, &mut isobench_tui::log, starting)?,
        None => isobench_micro::run(&settings, starting)?,
    };
    drop(ticker);
    // The figures are shown even if they cannot be saved.
    let saved = path.map(|path| isobench_micro::file::save(path, &result)).transpose();
    format.print(&result, &render::full(&result))?;
    saved?;
    let names: Vec<&str> = broken.iter().map(|bench| bench.name()).collect();
    ensure!(names.is_empty(), "{} did not finish; the results say why", names.join(", "));
    Ok(())
}
