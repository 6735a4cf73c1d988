//! Device completion latency, from issue to the device until completion, for one whole disk.
//!
//! Two small BPF programs ([`programs`]) count completions into a histogram that this process maps.
//! They are assembled here ([`asm`]) for the running kernel's structures ([`layout`]), so no compiler
//! is needed, and they do not depend on iocost being on.
//!
//! Only reads and writes with data are counted. `/sys/block/X/stat` also counts an empty cache flush
//! and a write of zeroes as a write, so it runs ahead by one for each of those.

mod asm;
mod bpf;
mod btf;
#[cfg(test)]
mod btf_fixture;
mod counters;
mod layout;
mod programs;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use isobench_model::dist::ReadWrite;
use isobench_model::io_latency::IoHistogram;

use self::counters::Counters;
use self::layout::Layout;
use self::programs::Disk;

const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";
/// Twice the requests in an NVMe queue, of which there is one for each CPU.
const STAMPS_PER_CPU: u32 = 2048;

#[derive(Debug, thiserror::Error)]
pub enum LatencyError {
    #[error(
        "{} is missing, so {major}:{minor} is not a whole disk with a request queue; name the disk \
         itself, not a partition or an md or dm device",
        path.display()
    )]
    NotADisk { major: u32, minor: u32, path: PathBuf },
    #[error("cannot read {KERNEL_BTF}: {0}; IO latency needs a kernel built with CONFIG_DEBUG_INFO_BTF")]
    NoBtf(io::Error),
    #[error("cannot parse {KERNEL_BTF}: {0}; the kernel may be newer than this isobench")]
    BadBtf(&'static str),
    #[error("{KERNEL_BTF} does not describe {0}; IO latency needs block tracepoints and CONFIG_BPF_EVENTS")]
    KernelLacks(String),
    #[error("cannot {action} for IO latency: {cause}; {}", advice(cause))]
    Bpf { action: &'static str, cause: io::Error },
    #[error(
        "the kernel refused the BPF program {program}: {cause}; please report the verifier's log:\n{log}"
    )]
    Rejected { program: &'static str, cause: io::Error, log: String },
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "run as root, with no kernel lockdown or seccomp filter that forbids bpf(2)"
        }
        Some(libc::ENOMEM) => "free some memory",
        _ => "it needs Linux 5.5 or later with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS",
    }
}

/// Counts one disk's completions by latency until it is dropped.
#[derive(Debug)]
pub struct LatencyProbe {
    /// The kernel detaches a program when its link is closed.
    _links: [OwnedFd; 3],
    counters: Counters,
}

impl LatencyProbe {
    /// Starts counting for the whole disk with this device number.
    pub fn attach(major: u32, minor: u32) -> Result<Self, LatencyError> {
        // Any other device has no requests, and would look idle for ever.
        let path = PathBuf::from(format!("/sys/dev/block/{major}:{minor}/mq"));
        if !path.is_dir() {
            return Err(LatencyError::NotADisk { major, minor, path });
        }
        let layout = Layout::from_btf(&std::fs::read(Path::new(KERNEL_BTF)).map_err(LatencyError::NoBtf)?)?;

        let cpus = configured_cpus();
        let stamps = bpf::create_lru_map("isobench_stamps", cpus.max(2).saturating_mul(STAMPS_PER_CPU))?;
        let counters = Counters::create(cpus)?;
        let disk = Disk { major, minor };
        let issue = programs::on_issue(&layout, disk, stamps.as_fd());
        let complete = programs::on_complete(&layout, disk, stamps.as_fd(), &counters);

        // The kernel skips a program that is already running on the CPU, which happens when one
        // completion interrupts another. A second copy then counts it; a stamp is only used once.
        // Issues come last, so that every stamp has its completion seen.
        let links = [
            bpf::attach("isobench_done", &complete, layout.complete.type_id)?,
            bpf::attach("isobench_done2", &complete, layout.complete.type_id)?,
            bpf::attach("isobench_issue", &issue, layout.issue.type_id)?,
        ];
        Ok(Self { _links: links, counters })
    }

    /// The completions since the last call. It reads mapped memory and makes no system call.
    pub fn take(&mut self) -> ReadWrite<IoHistogram> {
        self.counters.take()
    }
}

/// All of the machine's CPUs: other processes issue IO on those that we may not use.
fn configured_cpus() -> u32 {
    // SAFETY: sysconf takes no pointers.
    let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) };
    u32::try_from(cpus).unwrap_or(1).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_disk_is_refused_before_anything_is_loaded() {
        let error = LatencyProbe::attach(0, 0).unwrap_err();
        assert!(error.to_string().starts_with("/sys/dev/block/0:0/mq is missing"), "{error}");
    }

    #[test]
    fn the_probe_can_move_to_the_sampler_thread() {
        const fn is_send<T: Send>() {}
        is_send::<LatencyProbe>();
    }
}
