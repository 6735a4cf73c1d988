//! `micro --lab`: the same run inside the lab's guest, from both sides.

use std::io::{self, Write};
use std::time::Duration;

use isobench_lab::{Guest, LabChoice, SCRATCH_DIR};
use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};

use crate::result::Bench;
use crate::{Run, Settings};

pub const GUEST_SUBCOMMAND: &str = "micro-guest";
/// The time added to a worker's deadline, for all that the guest does around it.
const GRACE: Duration = Duration::from_secs(60);

/// One line from the guest, which first hears the settings.
#[derive(Serialize, Deserialize)]
enum Message {
    Starting(Bench, f64),
    Ended(Result<Box<Run>, String>),
}

#[derive(Debug, thiserror::Error)]
pub enum GuestError {
    #[error(transparent)]
    Lab(#[from] isobench_lab::LabError),
    #[error("the lab's guest spoke out of turn: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error("in the lab: {0}")]
    Failed(String),
}

pub fn run(
    lab: &LabChoice,
    settings: &Settings,
    log: &mut dyn FnMut(&str),
    progress: &mut dyn FnMut(Bench, f64),
) -> Result<Run, GuestError> {
    let config = lab.guest(GUEST_SUBCOMMAND, Bytes(0));
    log(&format!("booting the lab: an emulated disk limited to {}", config.disk));
    let mut guest = Guest::boot(&config, log)?;
    guest.send(&serde_json::to_string(settings)?)?;
    let mut patience = GRACE;
    loop {
        match serde_json::from_str(&guest.receive(patience)?)? {
            Message::Starting(bench, done) => {
                patience = settings.deadline_of(bench) + GRACE;
                progress(bench, done);
            }
            Message::Ended(Ok(run)) => return Ok(*run),
            Message::Ended(Err(error)) => return Err(GuestError::Failed(error)),
        }
    }
}

pub fn serve_host() -> io::Result<()> {
    let json = io::stdin().lines().next().transpose()?.unwrap_or_default();
    let settings = Settings { folder: Some(SCRATCH_DIR.into()), ..serde_json::from_str(&json)? };
    let say = |message: Message| writeln!(io::stdout(), "{}", serde_json::to_string(&message)?);
    let outcome = crate::run(&settings, &mut |bench, done| _ = say(Message::Starting(bench, done)));
    say(Message::Ended(outcome.map(Box::new).map_err(|error| error.to_string())))
}
