//! `isobench micro` against its own repeats and against other tools.

#[path = "../../../tests/micro/background.rs"]
mod background;
#[path = "../../../tests/micro/namespaces.rs"]
mod namespaces;
pub mod rivals;
pub mod suite;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use isobench_micro::result::{Bench, Figure, MicroResult};

const ISOBENCH: &str = env!("CARGO_BIN_EXE_isobench");
/// On the build's disk, since /tmp may be in memory.
const FOLDER: &str = env!("CARGO_TARGET_TMPDIR");

/// A program and its arguments, parted by spaces.
fn command(line: &str) -> Command {
    let mut words = line.split(' ').map(|word| if word == "isobench" { ISOBENCH } else { word });
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(FOLDER);
    command
}

fn output_of(line: &str) -> Result<String> {
    let output = command(line).output().with_context(|| format!("cannot run `{line}`; is it installed?"))?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// With its default settings. No names mean the default suite.
fn micro(benches: &[Bench]) -> Result<MicroResult> {
    let names: String = benches.iter().map(|bench| format!(" {bench}")).collect();
    Ok(serde_json::from_str(&output_of(&format!("isobench micro --json{names}"))?)?)
}

fn figure<'a>(result: &'a MicroResult, bench: Bench, metric: &str) -> Result<&'a Figure> {
    result.figure(bench, metric).with_context(|| format!("{bench} {metric} was not measured"))
}
