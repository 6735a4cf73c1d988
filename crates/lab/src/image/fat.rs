//! A disk image with one FAT32 partition, made without root.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use isobench_model::units::Bytes;
use isobench_telemetry::pseudo_file::entries;
use tempfile::TempDir;

use crate::LabError;
use crate::cache::Cache;
use crate::tool::{Tool, inherited_path};

const SECTOR: u64 = 512;
const PARTITION_START: Bytes = Bytes::mib(1);
const LABEL: &str = "ISOBENCH";
/// Firmware boots from this type of partition as from an EFI one, which desktops would hide.
const FAT32_TYPE: u8 = 0x0c;

/// The partition's future files, in a folder that goes when this is dropped.
pub struct Tree {
    folder: TempDir,
    size: Bytes,
}

impl Tree {
    pub fn new(cache: &Cache) -> Result<Self, LabError> {
        let root = cache.path("");
        let folder = tempfile::tempdir_in(&root).map_err(LabError::file("create a folder in", &root))?;
        Ok(Self { folder, size: Bytes(0) })
    }

    pub fn copy(&mut self, name: &str, source: &mut dyn Read) -> Result<(), LabError> {
        let path = self.folder.path().join(name);
        let copied = fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| io::copy(source, &mut File::create(&path)?))
            .map_err(LabError::file("write", &path))?;
        self.size = self.size + Bytes(copied);
        Ok(())
    }
}

pub struct Mtools {
    format: Tool,
    copy: Tool,
}

impl Mtools {
    pub fn find() -> Result<Self, LabError> {
        let find = |name| Tool::find(name, "install the mtools package");
        Ok(Self { format: find("mformat")?, copy: find("mcopy")? })
    }

    pub fn pack(&self, tree: &Tree, room: Bytes, serial: u32, cache: &Cache) -> Result<File, LabError> {
        let (image, size) =
            (cache.nameless_file()?, (tree.size + room).0.next_multiple_of(PARTITION_START.0));
        let (start, sectors) = ((PARTITION_START.0 / SECTOR) as u32, (size / SECTOR) as u32);
        image
            .set_len(PARTITION_START.0 + size)
            .and_then(|()| image.write_all_at(&partition_table(serial, start, sectors), 0))
            .map_err(LabError::system("write the image"))?;
        let command = |tool: &Tool| {
            let mut command = tool.command(&[image.as_raw_fd()]);
            command.args(["-i", &format!("{}@@{}", inherited_path(&image), PARTITION_START.0)]);
            command
        };
        let layout = format!("-F -h 64 -s 32 -T {sectors} -H {start} -N {serial:08x} -v {LABEL} ::");
        self.format.run(command(&self.format).args(layout.split(' ')))?;
        self.copy.run(command(&self.copy).arg("-s").args(entries(tree.folder.path())).arg("::"))?;
        Ok(image)
    }
}

/// The table is an MBR, since a GPT's second copy belongs at the end of a stick whose size is not known.
fn partition_table(disk_id: u32, start: u32, sectors: u32) -> Vec<u8> {
    const BOOT_CODE_LENGTH: usize = 440;
    const BOOTABLE: u8 = 0x80;
    /// The cylinder, head and sector that say to go by sector numbers.
    const BY_NUMBER: [u8; 3] = [0xfe, 0xff, 0xff];
    let entry = [
        &[BOOTABLE][..],
        &BY_NUMBER,
        &[FAT32_TYPE],
        &BY_NUMBER,
        &start.to_le_bytes(),
        &sectors.to_le_bytes(),
    ];
    let unused_entries = [0; 48];
    [
        &[0; BOOT_CODE_LENGTH][..],
        &disk_id.to_le_bytes(),
        &[0; 2],
        &entry.concat(),
        &unused_entries,
        &[0x55, 0xaa],
    ]
    .concat()
}
