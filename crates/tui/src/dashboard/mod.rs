//! The live view of a run, on the terminal's second screen.
//!
//! It reads no keys and changes no terminal mode, so Ctrl-C and Ctrl-Z work as ever, and even after
//! SIGKILL the shell has its echo and its cursor.

mod charts;
mod meters;
mod view;

use std::io::{self, IsTerminal, Write};
use std::{env, panic, thread};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use rustix::process::getpgrp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

use crate::look::Look;
use crate::status::Status;

const ENTER: &str = "\x1b[?1049h";
const LEAVE: &str = "\x1b[0m\x1b[?1049l\x1b[?25h";
const CLEAR: &str = "\x1b[H\x1b[J";
/// The size to assume for a serial line, which reports none.
const USUAL_SIZE: (u16, u16) = (80, 24);
/// This limit bounds the work of a frame.
const MAX_SIZE: (u16, u16) = (400, 150);

pub struct Dashboard {
    look: Look,
    /// The kernel's console has no second screen, and would keep the last frame under what follows.
    has_second_screen: bool,
    /// The size, revision and second of the frame on the screen.
    shown: Option<(Rect, u64, u64)>,
}

/// A job in the background leaves the terminal to the shell. A terminal that is not ours has no such owner.
fn is_in_foreground() -> bool {
    tcgetpgrp(io::stderr()).ok().is_none_or(|group| group == getpgrp())
}

fn area() -> Rect {
    let size = tcgetwinsize(io::stderr()).ok().map(|size| (size.ws_col, size.ws_row));
    let (width, height) = size.filter(|(width, height)| *width > 0 && *height > 0).unwrap_or(USUAL_SIZE);
    Rect::new(0, 0, width.min(MAX_SIZE.0), height.min(MAX_SIZE.1))
}

/// A terminal that has gone away is no reason to stop measuring.
fn send(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

impl Dashboard {
    /// Returns `None` unless both outputs go to a terminal that can show a dashboard.
    pub fn open() -> Option<Self> {
        let kind = env::var("TERM").ok().filter(|kind| !["", "dumb", "unknown"].contains(&kind.as_str()))?;
        if !(io::stderr().is_terminal() && io::stdout().is_terminal()) {
            return None;
        }
        // A panic's message would vanish with the second screen.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            send(LEAVE);
            report(info);
        }));
        Some(Self {
            look: Look::of(&kind, |name| env::var(name).ok()),
            has_second_screen: kind != "linux",
            shown: None,
        })
    }

    pub fn is_showing(&self) -> bool {
        self.shown.is_some()
    }

    /// Redraws after any resize or news.
    pub fn tick(&mut self, status: &Status) {
        if !is_in_foreground() {
            return self.hide();
        }
        let wanted @ (area, ..) = (area(), status.revision, status.elapsed().as_secs());
        if self.shown != Some(wanted) {
            let mut buffer = Buffer::empty(area);
            view::draw(status, self.look, &mut buffer);
            let enter = if self.shown.replace(wanted).is_none() { ENTER } else { "" };
            send(&format!("{enter}{}", self.look.paint(&buffer)));
        }
    }

    /// Lets `write` reach the first screen.
    pub fn behind(&mut self, status: &Status, write: impl FnOnce()) {
        self.hide();
        write();
        self.tick(status);
    }

    fn hide(&mut self) {
        if self.shown.take().is_some() {
            send(if self.has_second_screen || thread::panicking() { "" } else { CLEAR });
            send(LEAVE);
        }
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.hide();
    }
}
