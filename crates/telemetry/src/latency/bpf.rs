//! The bpf(2) commands that create maps and attach programs.
//!
//! Each attribute struct is the start of one arm of `union bpf_attr`, with no padding. The kernel
//! takes the fields after it as zero.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use super::LatencyError;
use super::asm::Instruction;

const MAP_CREATE: libc::c_int = 0;
const PROG_LOAD: libc::c_int = 5;
const RAW_TRACEPOINT_OPEN: libc::c_int = 17;

const MAP_TYPE_ARRAY: u32 = 2;
const MAP_TYPE_LRU_HASH: u32 = 9;
const MAP_FLAG_MMAPABLE: u32 = 1 << 10;
/// A raw tracepoint named by its BTF type: its program may follow kernel pointers with plain loads.
const PROG_TYPE_TRACING: u32 = 26;
const ATTACH_TRACE_RAW_TP: u32 = 23;

/// Only a GPL-compatible program may read kernel structures.
const LICENSE: &CStr = c"Dual MIT/GPL";
const VERIFIER_LOG_BYTES: usize = 256 << 10;

#[derive(Default)]
#[repr(C)]
struct MapCreate {
    map_type: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    map_flags: u32,
    inner_map_fd: u32,
    numa_node: u32,
    map_name: [u8; 16],
}

#[derive(Default)]
#[repr(C)]
struct ProgLoad {
    prog_type: u32,
    insn_cnt: u32,
    insns: u64,
    license: u64,
    log_level: u32,
    log_size: u32,
    log_buf: u64,
    kern_version: u32,
    prog_flags: u32,
    prog_name: [u8; 16],
    prog_ifindex: u32,
    expected_attach_type: u32,
    debug_info: [u32; 9],
    attach_btf_id: u32,
}

#[derive(Default)]
#[repr(C)]
struct RawTracepointOpen {
    name: u64,
    prog_fd: u32,
    reserved: u32,
}

/// A preallocated hash map from `u64` to `u64` that evicts its least recently used keys when full.
pub fn create_lru_map(name: &str, entries: u32) -> Result<OwnedFd, LatencyError> {
    create_map(MapCreate {
        map_type: MAP_TYPE_LRU_HASH,
        key_size: 8,
        value_size: 8,
        max_entries: entries,
        map_name: object_name(name),
        ..MapCreate::default()
    })
}

/// A zeroed array that can be mapped into this process.
pub fn create_mappable_array(name: &str, entries: u32, value_size: u32) -> Result<OwnedFd, LatencyError> {
    create_map(MapCreate {
        map_type: MAP_TYPE_ARRAY,
        key_size: 4,
        value_size,
        max_entries: entries,
        map_flags: MAP_FLAG_MMAPABLE,
        map_name: object_name(name),
        ..MapCreate::default()
    })
}

fn create_map(mut attributes: MapCreate) -> Result<OwnedFd, LatencyError> {
    // SAFETY: the attributes are this command's, and hold no pointers.
    unsafe { bpf(MAP_CREATE, &mut attributes) }
        .map_err(|cause| LatencyError::Bpf { action: "create a BPF map", cause })
}

/// Runs `code` at a tracepoint until the returned link is closed.
pub fn attach(
    name: &'static str,
    code: &[Instruction],
    tracepoint_type: u32,
) -> Result<OwnedFd, LatencyError> {
    // A log slows the verifier and a full one fails the load, so it is asked for only after a failure.
    let program = load(name, code, tracepoint_type, None).map_err(|cause| {
        let mut log = vec![0; VERIFIER_LOG_BYTES];
        drop(load(name, code, tracepoint_type, Some(&mut log)));
        match String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']) {
            "" => LatencyError::Bpf { action: "load a BPF program", cause },
            log => LatencyError::Rejected { program: name, cause, log: log.to_owned() },
        }
    })?;
    let mut attributes =
        RawTracepointOpen { prog_fd: program.as_raw_fd() as u32, ..RawTracepointOpen::default() };
    // SAFETY: the attributes are this command's, and their one pointer is null.
    unsafe { bpf(RAW_TRACEPOINT_OPEN, &mut attributes) }
        .map_err(|cause| LatencyError::Bpf { action: "attach to a block tracepoint", cause })
}

fn load(
    name: &str,
    code: &[Instruction],
    tracepoint_type: u32,
    log: Option<&mut [u8]>,
) -> io::Result<OwnedFd> {
    let mut attributes = ProgLoad {
        prog_type: PROG_TYPE_TRACING,
        insn_cnt: code.len() as u32,
        insns: code.as_ptr() as u64,
        license: LICENSE.as_ptr() as u64,
        prog_name: object_name(name),
        expected_attach_type: ATTACH_TRACE_RAW_TP,
        attach_btf_id: tracepoint_type,
        ..ProgLoad::default()
    };
    if let Some(log) = log {
        attributes.log_level = 1;
        attributes.log_size = log.len() as u32;
        attributes.log_buf = log.as_mut_ptr() as u64;
    }
    // SAFETY: the attributes are this command's; the code, licence and log outlive the call and
    // have the stated lengths.
    unsafe { bpf(PROG_LOAD, &mut attributes) }
}

/// The name that `bpftool` shows, cut to fit.
fn object_name(name: &str) -> [u8; 16] {
    let mut padded = [0; 16];
    padded[..15].iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    padded
}

/// # Safety
///
/// `command` must return a new descriptor, and `attributes` must be its own, with valid pointers.
unsafe fn bpf<T>(command: libc::c_int, attributes: &mut T) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the attributes, and the size is theirs.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_mut(attributes), size_of::<T>()) };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result as RawFd) })
}
