//! The whole terminal, for a view that reads keys. It is given back however the view ends.

use std::env;
use std::io::{self, IsTerminal};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use isobench_linux::signals;
use ratatui::DefaultTerminal;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::{cursor, execute, terminal};
use rustix::process::{Signal, getpid, kill_process};

use crate::look::Look;

/// This flag is set on coming back from Ctrl-Z, when the screen holds the shell's text.
static IS_STALE: AtomicBool = AtomicBool::new(false);
/// The guard against signals outlives the screen.
static IS_OPEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    terminal: DefaultTerminal,
    look: Look,
}

pub fn has_terminal() -> bool {
    let is_able = env::var("TERM").is_ok_and(|kind| !["", "dumb", "unknown"].contains(&kind.as_str()));
    is_able && io::stdin().is_terminal() && io::stdout().is_terminal()
}

fn give_back() {
    let _ = ratatui::try_restore();
    let _ = execute!(io::stdout(), cursor::Show);
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        signals::guard_terminal(|action| {
            if !IS_OPEN.load(Relaxed) {
                return action();
            }
            give_back();
            action();
            let _ = terminal::enable_raw_mode()
                .and_then(|()| execute!(io::stdout(), terminal::EnterAlternateScreen));
            IS_STALE.store(true, Relaxed);
        })?;
        IS_OPEN.store(true, Relaxed);
        let look = Look::of(&env::var("TERM").unwrap_or_default(), |name| env::var(name).ok());
        Ok(Self { terminal: ratatui::try_init().inspect_err(|_| give_back())?, look })
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        if IS_STALE.swap(false, Relaxed) {
            self.terminal.resize(self.terminal.size()?.into())?;
        }
        let frame = self.terminal.draw(|frame| {
            draw(frame.buffer_mut());
            self.look.adapt(frame.buffer_mut());
        });
        frame.map(drop)
    }

    /// Ctrl-C counts as Esc, and Ctrl-Z suspends.
    pub fn key_within(&self, patience: Duration) -> io::Result<Option<KeyCode>> {
        let Some(Event::Key(key)) = event::poll(patience)?.then(event::read).transpose()? else {
            return Ok(None);
        };
        Ok(match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c' | '\\' | '4'), true) => Some(KeyCode::Esc),
            (KeyCode::Char('z'), true) => kill_process(getpid(), Signal::TSTP).map(|()| None)?,
            (KeyCode::Char(_), true) => None,
            (code, _) => Some(code),
        })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        IS_OPEN.store(false, Relaxed);
        give_back();
    }
}
