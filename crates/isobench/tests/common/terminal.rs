//! A shell in a real terminal, which is a tmux server of the test's own.

use std::process::Command;
use std::time::{Duration, Instant};

use super::Scratch;

const DEADLINE: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(500);

pub struct Terminal(tempfile::TempDir);

impl Terminal {
    /// 80x24, in `scratch`.
    pub fn open(scratch: &Scratch) -> Self {
        let terminal = Self(tempfile::tempdir().unwrap());
        let mut tmux = terminal.command(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-i"]);
        tmux.current_dir(scratch.path("")).env("XDG_STATE_HOME", scratch.path("state"));
        tmux.env("PROGRAM", env!("CARGO_BIN_EXE_isobench")).env("LC_ALL", "C.UTF-8").env_remove("NO_COLOR");
        assert!(tmux.status().expect("tmux").success());
        terminal
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path().join("socket")).args(args);
        tmux
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "tmux {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Types a line, in which `"$PROGRAM"` is isobench.
    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn resize(&self, width: usize, height: usize) {
        self.tmux(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// With what has scrolled away, and with wrapped lines joined.
    pub fn history(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    pub fn has_colour(&self) -> bool {
        self.tmux(&["capture-pane", "-p", "-e"]).contains("\x1b[38;5;6m")
    }

    /// Whether it is on its first screen, with its cursor showing and its lines wrapping.
    pub fn is_given_back(&self) -> bool {
        self.tmux(&["display-message", "-p", "#{alternate_on}#{cursor_flag}#{wrap_flag}"]).trim() == "011"
    }

    pub fn await_screen(&self, is_awaited: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if is_awaited(&screen) {
                return screen;
            }
            let has_failed = self.history().lines().any(|line| line.starts_with("error: "));
            assert!(!has_failed && start.elapsed() < DEADLINE, "waited in vain:\n{}", self.history());
            std::thread::sleep(POLL);
        }
    }

    pub fn await_all(&self, texts: &[&str]) -> String {
        self.await_screen(|screen| texts.iter().all(|text| screen.contains(text)))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).output();
    }
}
