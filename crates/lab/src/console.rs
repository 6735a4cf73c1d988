//! Keeps the end of what the guest's console and QEMU itself print.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const KEPT_LINES: usize = 20;
const MAX_LINE_BYTES: u64 = 400;
const PANIC_PREFIX: &str = "Kernel panic";
const BREAKPOINT_OOPS: &str = "int3: ";

#[derive(Clone, Default)]
pub struct Console(Arc<Mutex<Ring>>);

#[derive(Default)]
struct Ring {
    lines: VecDeque<String>,
    /// The panic's line is kept apart, because the stack trace that follows can push it out of the ring.
    panic: Option<String>,
    hit_breakpoint: bool,
}

impl Console {
    /// Returns when `source` closes.
    pub fn record(&self, source: impl Read) {
        let mut source = BufReader::new(source);
        let mut raw = Vec::new();
        while source.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut raw).is_ok_and(|count| count > 0) {
            let line = printable(&String::from_utf8_lossy(&raw));
            raw.clear();
            if line.is_empty() {
                continue;
            }
            let mut ring = self.ring();
            if let Some(start) = line.find(PANIC_PREFIX) {
                ring.panic.get_or_insert_with(|| line[start..].to_owned());
            }
            ring.hit_breakpoint |= line.contains(BREAKPOINT_OOPS);
            if ring.lines.len() == KEPT_LINES {
                ring.lines.pop_front();
            }
            ring.lines.push_back(line);
        }
    }

    pub fn tail(&self) -> Vec<String> {
        self.ring().lines.iter().cloned().collect()
    }

    /// The kernel's reason, if it has panicked.
    pub fn panic(&self) -> Option<String> {
        self.ring().panic.clone()
    }

    /// Whether the kernel has died of a breakpoint that it did not expect.
    pub fn hit_breakpoint(&self) -> bool {
        self.ring().hit_breakpoint
    }

    fn ring(&self) -> MutexGuard<'_, Ring> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Drops control characters and escape sequences, which would act on the user's terminal.
fn printable(raw: &str) -> String {
    let mut text = String::new();
    let mut chars = raw.chars();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => {
                if chars.next() == Some('[') {
                    chars.find(|c| ('@'..='~').contains(c));
                }
            }
            '\t' => text.push(' '),
            c if c.is_control() => {}
            c => text.push(c),
        }
    }
    text.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escape_sequences_go_whole() {
        assert_eq!(printable("\x1bc\x1b[?7l\x1b[2Jboot\tok\x07\r\n"), "boot ok");
    }

    #[test]
    fn a_panic_outlasts_its_stack_trace() {
        let console = Console::default();
        console.record(format!("[ 1.5] Kernel panic - oh\r\n{}end", "frame\r\n".repeat(50)).as_bytes());
        assert_eq!(console.panic().unwrap(), "Kernel panic - oh");
        assert_eq!(console.tail().len(), KEPT_LINES);
        assert_eq!(console.tail().last().unwrap(), "end");
        assert!(!console.hit_breakpoint());
        console.record(&b"[ 0.9] Oops: int3: 0000 [#1] PREEMPT SMP NOPTI\r\n"[..]);
        assert!(console.hit_breakpoint());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_tail_is_short_and_printable(raw in prop::collection::vec(any::<u8>(), 0..2000)) {
            let console = Console::default();
            console.record(&raw[..]);
            for line in console.tail() {
                prop_assert!(line.chars().count() as u64 <= MAX_LINE_BYTES && !line.contains(char::is_control));
            }
        }
    }
}
