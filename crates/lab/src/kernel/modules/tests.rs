use std::io::Write;

use proptest::prelude::*;

use super::*;
use crate::kernel::LAB;

/// An ELF file whose sections are the null one, their names and `.modinfo`.
fn module(modinfo: &str) -> Vec<u8> {
    const NAMES: &[u8] = b"\0.modinfo\0";
    let mut file = vec![0; 256];
    file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    let header = [(40, 64), (58, 64), (60, 3), (62, 1)];
    let names = [(132, 3), (152, 256), (160, NAMES.len())];
    let contents = [(192, 1), (196, 1), (216, 256 + NAMES.len()), (224, modinfo.len())];
    for (offset, value) in [&header[..], &names, &contents].concat() {
        file[offset..][..2].copy_from_slice(&(value as u16).to_le_bytes());
    }
    [&file, NAMES, modinfo.as_bytes()].concat()
}

fn tree(modules: &[(&str, &str)]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir_all(dir.path().join("kernel/deep")).unwrap();
    fs::write(dir.path().join("modules.builtin"), "kernel/a/virtio_pci.ko\nkernel/virtio-console.ko\n")
        .unwrap();
    for (file, modinfo) in modules {
        fs::write(dir.path().join("kernel/deep").join(file), module(modinfo)).unwrap();
    }
    dir
}

#[test]
fn dependencies_come_first_and_built_ins_not_at_all() {
    let dir = tree(&[
        ("virtio_blk.ko", "depends=virtio_pci\0"),
        ("btrfs.ko.xz", "softdep=pre: blake2b-256\0depends=libcrc32c,virtio_blk\0"),
        ("libcrc32c.ko", "softdep=pre: crypto-crc32c post: unused\0depends=\0"),
        ("crc32c-intel.ko", "depends=absent,btrfs\0"),
        ("crc32cx.ko", ""),
        ("unused.ko", ""),
    ]);
    let modules = ModuleTree::scan(dir.path()).read_needed(&LAB).unwrap();
    let order: Vec<_> = modules.iter().map(|module| (&*module.name, module.optional)).collect();
    assert_eq!(
        order,
        [("virtio_blk", false), ("crc32c_intel", true), ("libcrc32c", false), ("btrfs", false)]
    );
}

#[test]
fn a_missing_module_is_named() {
    let dir = tree(&[("virtio_blk.ko", "")]);
    let tree = ModuleTree::scan(dir.path());
    assert!(!tree.has_needed(&LAB));
    assert!(
        matches!(tree.read_needed(&LAB), Err(LabError::MissingModule { module, .. }) if module == "btrfs")
    );
}

#[test]
fn every_compression_is_undone_and_truncation_is_noticed() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"module").unwrap();
    let zstd = ruzstd::encoding::compress_to_vec(&b"module"[..], ruzstd::encoding::CompressionLevel::Fastest);
    // printf module | xz --check=crc32
    let xz = b"\xfd\x37\x7a\x58\x5a\x00\x00\x01\x69\x22\xde\x36\x02\x00\x21\x01\x16\x00\x00\x00\
               \x74\x2f\xe5\xa3\x01\x00\x05\x6d\x6f\x64\x75\x6c\x65\x00\x00\x00\x28\x26\x24\x0c\
               \x00\x01\x1a\x06\xc5\xea\xc8\x79\x90\x42\x99\x0d\x01\x00\x00\x00\x00\x01\x59\x5a";
    for file in [gzip.finish().unwrap(), zstd, xz.to_vec()] {
        assert!(decompress(file[..file.len() / 2].to_vec()).is_err());
        assert_eq!(decompress(file).unwrap(), b"module");
    }
    assert_eq!(decompress(b"module".to_vec()).unwrap(), b"module");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn dependencies_are_found_among_other_fields(
        hard in prop::collection::vec("[a-z0-9_]{1,8}", 0..4),
        soft in prop::collection::vec("[a-z0-9_]{1,8}", 0..4),
        noise in prop::collection::vec(any::<u8>(), 0..40),
    ) {
        let (depends, softdep) = (hard.join(","), soft.join(" "));
        let fields = format!("\0parm=depends=x\0depends={depends}\0\0softdep=pre: {softdep} post: late\0");
        prop_assert_eq!(Dependencies::parse(&[&noise, fields.as_bytes()].concat()), Dependencies { hard, soft });
    }
}
