//! Tells what a volume holds from its first and last bytes. Mounting it to look would replay its journal.

use std::ffi::CStr;

use isobench_model::units::Bytes;

/// Every signature lies within this much of a volume's start or end.
pub(super) const END_BYTES: u64 = 128 << 10;

const MD_MAGIC: &[u8] = &0xa92b_4efc_u32.to_le_bytes();
pub(super) const SWAP_HEADER_BYTES: usize = 4096;
const SWAP_MAGIC_OFFSET: usize = SWAP_HEADER_BYTES - 10;
const HIBERNATION_MAGICS: [&[u8]; 3] = [b"S1SUSPEND", b"S2SUSPEND", b"ULSUSPEND"];
const OTHERS: [(usize, &[u8], &str); 7] = [
    (0, b"LUKS\xba\xbe", "LUKS"),
    (512, b"LABELONE", "LVM"),
    (SWAP_MAGIC_OFFSET, b"SWAPSPACE2", "swap"),
    (3, b"NTFS    ", "NTFS"),
    (3, b"-FVE-FS-", "BitLocker"),
    (3, b"EXFAT   ", "exFAT"),
    (0x36, b"FAT1", "FAT"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A filesystem that isobench can measure on.
    Filesystem(Filesystem),
    Fat32 {
        serial: u32,
    },
    /// A member of an md or firmware array.
    RaidMember,
    /// Swap that holds a sleeping system, which expects its filesystems as it left them.
    Hibernation,
    Other(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilesystemKind {
    Btrfs,
    Ext4,
    Xfs,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filesystem {
    pub kind: FilesystemKind,
    pub label: String,
    pub uuid: [u8; 16],
    /// The free space as of the last unmount.
    pub free: Bytes,
    pub spans_devices: bool,
    /// Where it was mounted, if it was never unmounted. Only ext4 tells.
    pub left_mounted_on: Option<String>,
}

impl FilesystemKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Btrfs => "btrfs",
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
        }
    }

    /// The mount options for a run, none of which leaves a mark on the filesystem.
    pub fn measuring_options(self) -> &'static CStr {
        match self {
            Self::Btrfs => c"discard=async",
            // A young ext4 would otherwise write its inode tables during the run.
            Self::Ext4 => c"noinit_itable",
            Self::Xfs => c"",
        }
    }

    /// The options of a read-only mount that leaves the journal alone, and shows every subvolume.
    pub(super) fn no_replay_options(self) -> &'static CStr {
        match self {
            Self::Btrfs => c"rescue=nologreplay,subvolid=5",
            Self::Ext4 | Self::Xfs => c"norecovery",
        }
    }
}

impl Content {
    pub(super) fn of(head: &[u8], tail: &[u8], size: Bytes) -> Self {
        if is_raid_member(head, tail, size) {
            return Self::RaidMember;
        }
        if is_hibernation(head) {
            return Self::Hibernation;
        }
        let other = OTHERS.iter().find(|(offset, magic, _)| has(head, *offset, magic));
        let is_blank = head.iter().all(|byte| *byte == 0);
        other
            .map(|(.., name)| Self::Other(name))
            .or_else(|| btrfs(head).or_else(|| xfs(head)).map(Self::Filesystem))
            .or_else(|| ext(head))
            .or_else(|| fat32(head))
            .unwrap_or(Self::Other(if is_blank { "blank" } else { "unknown data" }))
    }
}

pub(super) fn is_hibernation(head: &[u8]) -> bool {
    HIBERNATION_MAGICS.iter().any(|magic| has(head, SWAP_MAGIC_OFFSET, magic))
}

fn has(bytes: &[u8], offset: usize, magic: &[u8]) -> bool {
    bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic))
}

fn field<const LENGTH: usize>(bytes: &[u8], offset: usize) -> Option<[u8; LENGTH]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

/// With its superblock at the end, a member of a mirror looks like a plain filesystem at the start.
fn is_raid_member(head: &[u8], tail: &[u8], Bytes(size): Bytes) -> bool {
    let from_end: [(u64, &[u8]); 4] = [
        // md 0.90 and 1.0, then Intel's and DDF's firmware arrays.
        (size % 65_536 + 65_536, MD_MAGIC),
        (size % 4096 + 8192, MD_MAGIC),
        (1024, b"Intel Raid ISM Cfg Sig."),
        (512, b"\xde\x11\xde\x11"),
    ];
    let is_at_end = |(distance, magic): (u64, &[u8])| {
        tail.len().checked_sub(distance as usize).is_some_and(|offset| has(tail, offset, magic))
    };
    has(head, 0, MD_MAGIC) || has(head, 4096, MD_MAGIC) || from_end.into_iter().any(is_at_end)
}

fn btrfs(head: &[u8]) -> Option<Filesystem> {
    let block = head.get(0x10000..).filter(|block| has(block, 0x40, b"_BHRfS_M"))?;
    let number = |offset| field(block, offset).map(u64::from_le_bytes);
    let (total, used, devices) = (number(0x70)?, number(0x78)?, number(0x88)?);
    Some(Filesystem {
        kind: FilesystemKind::Btrfs,
        label: text(&field::<256>(block, 0x12b)?),
        uuid: field(block, 0x20)?,
        free: Bytes(total.saturating_sub(used)),
        spans_devices: devices > 1,
        left_mounted_on: None,
    })
}

fn xfs(head: &[u8]) -> Option<Filesystem> {
    let block = has(head, 0, b"XFSB").then_some(head)?;
    let (block_size, free_blocks) =
        (u32::from_be_bytes(field(block, 4)?), u64::from_be_bytes(field(block, 144)?));
    Some(Filesystem {
        kind: FilesystemKind::Xfs,
        label: text(&field::<12>(block, 108)?),
        uuid: field(block, 32)?,
        free: Bytes(free_blocks.saturating_mul(block_size.into())),
        spans_devices: false,
        left_mounted_on: None,
    })
}

fn ext(head: &[u8]) -> Option<Content> {
    const UNMOUNTED: u32 = 0x1;
    const NEEDS_RECOVERY: u32 = 0x4;
    const EXTENTS: u32 = 0x40;

    let block = head.get(1024..).filter(|block| has(block, 0x38, b"\x53\xef"))?;
    let number = |offset| field(block, offset).map(u32::from_le_bytes);
    let (state, features) = (number(0x3a)?, number(0x60)?);
    if features & EXTENTS == 0 {
        return Some(Content::Other("ext2 or ext3"));
    }
    let free_blocks = u64::from(number(0x158)?) << 32 | u64::from(number(0x0c)?);
    let was_left_mounted = features & NEEDS_RECOVERY != 0 || state & UNMOUNTED == 0;
    Some(Content::Filesystem(Filesystem {
        kind: FilesystemKind::Ext4,
        label: text(&field::<16>(block, 0x78)?),
        uuid: field(block, 0x68)?,
        free: Bytes(free_blocks.saturating_mul(1024u64.checked_shl(number(0x18)?)?)),
        spans_devices: false,
        left_mounted_on: was_left_mounted.then_some(text(&field::<64>(block, 0x88)?)),
    }))
}

fn fat32(head: &[u8]) -> Option<Content> {
    has(head, 0x52, b"FAT32   ").then_some(Content::Fat32 { serial: u32::from_le_bytes(field(head, 0x43)?) })
}
