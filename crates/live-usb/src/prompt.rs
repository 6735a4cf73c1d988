//! Questions on the stick's console.

use std::io::{self, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};

/// What was typed before the question is no answer to it.
fn pose(question: &str) {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    let _ = write!(io::stderr(), "{} ", isobench_report::printable(question));
}

pub fn ask(question: &str) -> String {
    pose(question);
    io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().to_owned()
}

/// Whether Enter or Ctrl-C was pressed in time.
pub fn is_answered_within(question: &str, time: Duration) -> bool {
    pose(question);
    let (input, time) = (io::stdin(), Timespec::try_from(time).unwrap_or_default());
    let is_answered = poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&time)) != Ok(0);
    let _ = writeln!(io::stderr());
    is_answered
}
