use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::NamedTempFile;

use super::*;

const SIZE: Bytes = Bytes(400 * 1024 * 1024 + 3 * 512);
const UUID: &str = "00010203-0405-0607-0809-0a0b0c0d0e0f";

fn made_by(commands: &[&str]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    file.as_file().set_len(SIZE.0).unwrap();
    for command in commands {
        let words: Vec<&str> = command.split('|').collect();
        let mut tool = Command::new(words[0]);
        let output = tool
            .env("PATH", "/usr/sbin:/sbin:/usr/bin")
            .args(&words[1..])
            .arg(file.path())
            .output()
            .expect(command);
        assert!(output.status.success(), "{command}: {output:?}");
    }
    file
}

fn content(file: &NamedTempFile) -> Content {
    read_content(file.path(), SIZE).unwrap()
}

#[test]
#[ignore = "needs mkfs"]
fn each_filesystem_is_read_as_its_own_tools_wrote_it() {
    for (kind, uuid_flag) in [("ext4", "-U|"), ("btrfs", "-U|"), ("xfs", "-m|uuid=")] {
        let file = made_by(&[&format!("mkfs.{kind}|-q|-L|my data|{uuid_flag}{UUID}")]);
        let Content::Filesystem(found) = content(&file) else { panic!("{kind}: {:?}", content(&file)) };
        assert_eq!((found.kind.name(), found.label.as_str()), (kind, "my data"));
        assert_eq!(found.uuid.to_vec(), (0..16).collect::<Vec<u8>>());
        assert!(found.free > SIZE.scaled(0.75) && found.free < SIZE, "{found:?}");
        assert_eq!((found.spans_devices, found.left_mounted_on), (false, None));
    }
}

#[test]
#[ignore = "needs mkfs"]
fn an_ext4_that_was_left_mounted_says_where() {
    let file = made_by(&["mkfs.ext4|-q|-M|/home", "debugfs|-w|-R|feature needs_recovery"]);
    assert!(
        matches!(content(&file), Content::Filesystem(found) if found.left_mounted_on.as_deref() == Some("/home"))
    );
}

#[test]
#[ignore = "needs mkfs"]
fn a_btrfs_of_two_devices_is_known_as_such() {
    let other = made_by(&[]);
    let file = made_by(&[&format!("mkfs.btrfs|-q|{}", other.path().display())]);
    assert!(matches!(content(&file), Content::Filesystem(found) if found.spans_devices));
}

#[test]
#[ignore = "needs mkfs"]
fn what_must_not_be_written_is_not_taken_for_the_filesystem_in_it() {
    let md = 0xa92b_4efc_u32.to_le_bytes();
    let marks: [(u64, &[u8], Content); 5] = [
        (Bytes::mib(400).0 - 8192, &md, Content::RaidMember),
        (Bytes::mib(400).0 - 65_536, &md, Content::RaidMember),
        (SIZE.0 - 1024, b"Intel Raid ISM Cfg Sig. 1.0.00", Content::RaidMember),
        (4086, b"S1SUSPEND\0", Content::Hibernation),
        (0, b"LUKS\xba\xbe", Content::Other("LUKS")),
    ];
    for (offset, mark, expected) in marks {
        let file = made_by(&["mkfs.ext4|-q"]);
        file.as_file().write_all_at(mark, offset).unwrap();
        assert_eq!(content(&file), expected);
    }
    for (commands, name) in [(&[][..], "blank"), (&["mkswap"], "swap"), (&["mkfs.ext3|-q"], "ext2 or ext3")] {
        assert_eq!(content(&made_by(commands)), Content::Other(name));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_or_short_superblock_is_its_own_kind_or_none(
        (kind, start, magic_offset, magic) in prop::sample::select(vec![
            (FilesystemKind::Xfs, 0, 0, &b"XFSB"[..]),
            (FilesystemKind::Ext4, 1024, 0x38, b"\x53\xef"),
            (FilesystemKind::Btrfs, 0x10000, 0x40, b"_BHRfS_M"),
        ]),
        block in prop::collection::vec(any::<u8>(), 0x48..700),
        size: u64,
    ) {
        let mut head = [vec![0; start], block].concat();
        head[start + magic_offset..][..magic.len()].copy_from_slice(magic);
        match Content::of(&head, &head, Bytes(size)) {
            Content::Filesystem(found) => prop_assert_eq!(found.kind, kind),
            other => prop_assert!(matches!(other, Content::Other(_)), "{other:?}"),
        }
    }
}
