//! Processes and their threads, by the files under `/proc` that a stalled process cannot block for long.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use isobench_model::dist::ReadWrite;
use isobench_model::units::{Bytes, Seconds};
use rustix::fs::{CWD, Mode, OFlags, openat};

use crate::counters::keyed;
use crate::pseudo_file::KernelError;
use crate::waits::Wait;

const KERNEL_THREAD: u64 = 0x0020_0000;
/// The calls whose first argument is the file that they wait for.
const ON_A_FILE: [libc::c_long; 13] = [
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_pread64,
    libc::SYS_pwrite64,
    libc::SYS_readv,
    libc::SYS_writev,
    libc::SYS_preadv,
    libc::SYS_pwritev,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_sync_file_range,
    libc::SYS_fallocate,
    libc::SYS_getdents64,
];

/// A process's first thread has the process's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId {
    pub process: u32,
    pub thread: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ThreadState {
    pub name: String,
    /// Whether it is in state D.
    pub is_blocked: bool,
    pub parent: u32,
    pub is_kernel: bool,
    /// The CPU on which it last ran.
    pub cpu: u32,
}

/// The totals of a thread's time on a CPU, and waiting for one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scheduled {
    pub ran: Seconds,
    pub waited: Seconds,
}

/// Reads into one buffer, since allocating is slow on a machine that is out of memory. What has ended, or is another user's secret, is `None`.
pub struct Procfs {
    path: PathBuf,
    folder: OwnedFd,
    text: Vec<u8>,
}

impl Procfs {
    pub fn open(root: &Path) -> Result<Self, KernelError> {
        let path = root.join("proc");
        match openat(CWD, &path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(folder) => Ok(Self { path, folder, text: vec![0; 8192] }),
            Err(cause) => Err(KernelError::Read { path, cause: cause.into() }),
        }
    }

    fn read(&mut self, name: String) -> Option<std::borrow::Cow<'_, str>> {
        let file = openat(&self.folder, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let length = rustix::io::read(file, &mut self.text[..]).ok()?;
        Some(String::from_utf8_lossy(&self.text[..length]))
    }

    fn of_thread(
        &mut self,
        ThreadId { process, thread }: ThreadId,
        name: &str,
    ) -> Option<std::borrow::Cow<'_, str>> {
        self.read(format!("{process}/task/{thread}/{name}"))
    }

    fn numbers_in(&self, folder: &str) -> Vec<u32> {
        let listed = fs::read_dir(self.path.join(folder)).into_iter().flatten().flatten();
        listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub fn processes(&self) -> Vec<u32> {
        self.numbers_in("")
    }

    pub fn threads(&self, process: u32) -> impl Iterator<Item = ThreadId> + use<> {
        self.numbers_in(&format!("{process}/task"))
            .into_iter()
            .map(move |thread| ThreadId { process, thread })
    }

    /// The path has no slash in front.
    pub fn cgroup(&mut self, process: u32) -> Option<String> {
        Some(
            self.read(format!("{process}/cgroup"))?
                .lines()
                .find_map(|line| line.strip_prefix("0::/"))
                .unwrap_or_default()
                .to_owned(),
        )
    }

    pub fn state(&mut self, id: ThreadId) -> Option<ThreadState> {
        ThreadState::parse(&self.of_thread(id, "stat")?)
    }

    pub fn scheduled(&mut self, id: ThreadId) -> Option<Scheduled> {
        let text = self.of_thread(id, "schedstat")?;
        let mut times = text.split(' ').map(|nanos| Some(Seconds(nanos.parse::<f64>().ok()? / 1e9)));
        Some(Scheduled { ran: times.next()??, waited: times.next()?? })
    }

    /// Only root can read a stack.
    pub fn stack(&mut self, id: ThreadId) -> Option<String> {
        self.of_thread(id, "stack").map(|text| text.into_owned())
    }

    /// The descriptor of the file that a blocked thread is reading, writing or syncing.
    pub fn awaited_file(&mut self, id: ThreadId) -> Option<u32> {
        let text = self.of_thread(id, "syscall")?;
        let mut words = text.split(' ');
        ON_A_FILE.contains(&words.next()?.parse().ok()?).then_some(())?;
        u32::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()
    }

    /// What a process and the children that it has reaped have read from disks, and dirtied for them. Init reaps
    /// every service, so only its own IO counts.
    pub fn io(&mut self, process: u32) -> Option<ReadWrite<Bytes>> {
        let text =
            self.read(if process == 1 { "1/task/1/io".to_owned() } else { format!("{process}/io") })?;
        Some(ReadWrite(Bytes(keyed(&text, "read_bytes")?), Bytes(keyed(&text, "write_bytes")?)))
    }

    /// A process's memory that only swap can take, in memory or swapped.
    pub fn anonymous(&mut self, process: u32) -> Option<Bytes> {
        let text = self.read(format!("{process}/status"))?;
        Some(Bytes::kib(["RssAnon", "RssShmem", "VmSwap"].iter().filter_map(|key| keyed(&text, key)).sum()))
    }

    /// Whether any of these threads is stalled in the kernel now. A stack that cannot be read counts as a stall.
    pub fn is_any_stalled(&mut self, threads: impl IntoIterator<Item = ThreadId>) -> bool {
        threads.into_iter().any(|id| {
            self.state(id).is_some_and(|state| state.is_blocked)
                && Wait::in_stack(&self.stack(id).unwrap_or_default()).is_some()
        })
    }
}

impl ThreadState {
    /// A name may hold any text, so the fields are counted from its last parenthesis.
    fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        Some(Self {
            name: name.to_owned(),
            is_blocked: fields.next()? == "D",
            parent: fields.next()?.parse().ok()?,
            is_kernel: fields.nth(4)?.parse::<u64>().ok()? & KERNEL_THREAD != 0,
            cpu: fields.nth(29)?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_name_can_pass_for_a_state(name in "[()DS 0-9\n]{0,15}") {
            let state = ThreadState::parse(&format!("7 ({name}) D 3 7 7 0 -1 4194304 {}5 0 0", "0 ".repeat(29)));
            prop_assert_eq!(state, Some(ThreadState { name, is_blocked: true, parent: 3, is_kernel: false, cpu: 5 }));
        }
    }
}
