//! `micro --lab`: the same run inside the lab's guest, from both sides.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use isobench_lab::{Accel, Guest, GuestConfig, SCRATCH_DIR};
use isobench_micro::{Run, Settings};
use isobench_model::micro::Bench;
use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};

use crate::cli::Cli;
use crate::output;

pub const GUEST_SUBCOMMAND: &str = "micro-guest";
/// Beyond a worker's own deadline, for all that the guest does around it.
const GRACE: Duration = Duration::from_secs(60);

/// One line from the guest, which first hears the settings.
#[derive(Serialize, Deserialize)]
enum Message {
    Starting(Bench, f64),
    Ended(Result<Box<Run>, String>),
}

pub fn run(cli: &Cli, settings: &Settings, progress: &mut dyn FnMut(Bench, f64)) -> Result<Run> {
    let config = GuestConfig {
        memory: Bytes::mib(256),
        cpus: 2,
        swap: Bytes(0),
        disk_size: Bytes::gib(8),
        disk: settings.lab_disk.unwrap_or_default(),
        logical_block: Bytes(512),
        kernel: cli.lab_kernel.clone(),
        accel: cli.lab_accel.unwrap_or(Accel::Auto),
        args: vec![GUEST_SUBCOMMAND.to_owned()],
    };
    output::log(&format!("booting the lab: an emulated disk limited to {}", config.disk));
    let mut guest = Guest::boot(&config, &mut output::log)?;
    guest.send(&serde_json::to_string(settings)?)?;
    let mut patience = GRACE;
    loop {
        match serde_json::from_str(&guest.receive(patience)?).context("the lab's guest spoke out of turn")? {
            Message::Starting(bench, done) => {
                patience = settings.deadline_of(bench) + GRACE;
                progress(bench, done);
            }
            Message::Ended(Ok(run)) => return Ok(*run),
            Message::Ended(Err(error)) => bail!("in the lab: {error}"),
        }
    }
}

pub fn serve_host() -> Result<()> {
    let order = io::stdin().lines().next().context("the host sent no settings")??;
    let settings = Settings { folder: Some(SCRATCH_DIR.into()), ..serde_json::from_str(&order)? };
    let say = |message: Message| output::print(&serde_json::to_string(&message)?);
    let outcome = isobench_micro::run(&settings, &mut |bench, done| _ = say(Message::Starting(bench, done)));
    say(Message::Ended(outcome.map(Box::new).map_err(|error| error.to_string())))
}
