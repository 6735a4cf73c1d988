//! Where the running kernel keeps what the programs read. Distributions backport changes to these
//! structures, so BTF decides and the version number is never consulted.

use super::LatencyError;
use super::btf::{Btf, TypeId};

#[derive(Debug, PartialEq, Eq)]
pub struct Tracepoint {
    /// Names the tracepoint to bpf(2).
    pub type_id: TypeId,
    /// The offset of the request among the arguments.
    pub request: i16,
}

/// The byte offsets of the fields that the programs read.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub issue: Tracepoint,
    pub complete: Tracepoint,
    /// The offset of the byte count among the completion's arguments.
    pub completed_bytes: i16,
    /// `flags` and `bytes_left` are fields of a request.
    pub flags: i16,
    pub bytes_left: i16,
    /// The pointers to follow from a request to its disk.
    pub path_to_disk: Vec<i16>,
    /// `major` and `minor` are fields of a disk.
    pub major: i16,
    pub minor: i16,
}

impl Layout {
    pub fn from_btf(bytes: &[u8]) -> Result<Self, LatencyError> {
        let btf = Btf::parse(bytes)?;
        let issue = Signature::find(&btf, "block_rq_issue")?;
        let complete = Signature::find(&btf, "block_rq_complete")?;
        let request = complete.request_type;
        let (path_to_disk, disk) = [&["rq_disk"][..], &["q", "disk"]]
            .into_iter()
            .find_map(|names| follow(&btf, request, names))
            .ok_or_else(|| lacks("request.rq_disk or request.q->disk"))?;
        let integer = |id, owner: &str, name: &str| {
            let member = btf.member(id, name).filter(|member| btf.integer_bytes(member.type_id) == Some(4));
            member
                .and_then(|member| i16::try_from(member.byte_offset).ok())
                .ok_or_else(|| lacks(format!("a 32-bit {owner}.{name}")))
        };
        Ok(Self {
            completed_bytes: complete
                .byte_count(&btf)
                .ok_or_else(|| lacks("block_rq_complete's byte count"))?,
            issue: issue.tracepoint,
            complete: complete.tracepoint,
            flags: integer(request, "request", "cmd_flags")?,
            bytes_left: integer(request, "request", "__data_len")?,
            path_to_disk,
            major: integer(disk, "gendisk", "major")?,
            minor: integer(disk, "gendisk", "first_minor")?,
        })
    }
}

struct Signature {
    tracepoint: Tracepoint,
    arguments: Vec<TypeId>,
    request_type: TypeId,
}

impl Signature {
    fn find(btf: &Btf, name: &str) -> Result<Self, LatencyError> {
        let search = || {
            let type_id = btf.find_typedef(&format!("btf_trace_{name}"))?;
            // The first argument is the tracer's own, and programs do not get it.
            let arguments = btf.arguments(btf.pointee(type_id)?)?.get(1..)?.to_vec();
            let (position, request_type) =
                arguments.iter().enumerate().find_map(|(position, &argument)| {
                    Some((position, btf.pointee(argument).filter(|&id| btf.is_struct(id, "request"))?))
                })?;
            let tracepoint = Tracepoint { type_id, request: argument_offset(position)? };
            Some(Self { tracepoint, arguments, request_type })
        };
        search().ok_or_else(|| lacks(format!("the tracepoint {name} with a request argument")))
    }

    /// The byte count is the last 32-bit argument; the one before it is the error.
    fn byte_count(&self, btf: &Btf) -> Option<i16> {
        argument_offset(self.arguments.iter().rposition(|&id| btf.integer_bytes(id) == Some(4))?)
    }
}

/// Programs get each argument widened to 64 bits.
fn argument_offset(position: usize) -> Option<i16> {
    i16::try_from(position * size_of::<u64>()).ok()
}

/// The offsets of a chain of pointer members, and the type at its end.
fn follow(btf: &Btf, mut id: TypeId, names: &[&str]) -> Option<(Vec<i16>, TypeId)> {
    let mut offsets = Vec::new();
    for name in names {
        let member = btf.member(id, name)?;
        offsets.push(i16::try_from(member.byte_offset).ok()?);
        id = btf.pointee(member.type_id)?;
    }
    Some((offsets, id))
}

fn lacks(what: impl Into<String>) -> LatencyError {
    LatencyError::KernelLacks(what.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::super::btf::kind;
    use super::super::btf_fixture::Builder;
    use super::*;

    /// An old kernel passes the queue to `block_rq_issue` and keeps the disk in the request.
    fn kernel(old: bool) -> Vec<u8> {
        let mut builder = Builder::default();
        let int = builder.integer(4);
        let flags = builder.refer(kind::TYPEDEF, "blk_opf_t", int);
        let disk = builder.struct_pointer("gendisk", &[("major", int, 0), ("first_minor", int, 4)]);
        let queue = builder.struct_pointer("request_queue", &[("disk", disk, 96)]);
        let mut members = vec![("q", queue, 8), ("cmd_flags", flags, 24), ("__data_len", int, 44)];
        members.extend(old.then_some(("rq_disk", disk, 160)));
        let request = builder.struct_pointer("request", &members);
        builder.tracepoint("block_rq_issue", &[queue, request][usize::from(!old)..]);
        builder.tracepoint("block_rq_complete", &[request, int, int]);
        builder.finish()
    }

    #[test]
    fn a_new_kernel_reaches_the_disk_through_the_queue() {
        let layout = Layout::from_btf(&kernel(false)).unwrap();
        assert_eq!(layout.path_to_disk, [8, 96]);
        assert_eq!((layout.issue.request, layout.complete.request, layout.completed_bytes), (0, 0, 16));
        assert_eq!((layout.flags, layout.bytes_left, layout.major, layout.minor), (24, 44, 0, 4));
    }

    #[test]
    fn an_old_kernel_has_the_request_second_and_the_disk_in_it() {
        let layout = Layout::from_btf(&kernel(true)).unwrap();
        assert_eq!((layout.issue.request, layout.path_to_disk), (8, vec![160]));
    }

    #[test]
    fn a_missing_tracepoint_is_named() {
        let error = Layout::from_btf(&Builder::default().finish()).unwrap_err();
        assert!(error.to_string().contains("block_rq_issue"), "{error}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_file_cut_short_is_refused(cut: Index) {
            let bytes = kernel(false);
            prop_assert!(matches!(Layout::from_btf(&bytes[..cut.index(bytes.len())]), Err(LatencyError::BadBtf(_))));
        }

        #[test]
        fn a_damaged_file_gives_an_error_or_usable_offsets(damage in prop::collection::vec(any::<(Index, u8)>(), 1..6)) {
            let mut bytes = kernel(false);
            for (index, byte) in damage {
                *index.get_mut(&mut bytes) = byte;
            }
            if let Ok(layout) = Layout::from_btf(&bytes) {
                prop_assert!(layout.path_to_disk.iter().chain([&layout.flags, &layout.major]).all(|&offset| offset >= 0));
            }
        }
    }
}
