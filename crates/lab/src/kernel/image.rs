//! A kernel image on disk, and the modules that go with it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use isobench_telemetry::pseudo_file::entries;

use super::Purpose;
use super::modules::{Module, ModuleTree};
use crate::LabError;

/// Offsets in the x86 boot protocol's header.
const SETUP_SECTORS_OFFSET: usize = 0x1f1;
const SYSTEM_SIZE_OFFSET: usize = 0x1f4;
const MAGIC_OFFSET: usize = 0x202;
const VERSION_POINTER_OFFSET: usize = 0x20e;
const VERSION_POINTER_BASE: usize = 0x200;
/// The pointer has 16 bits, so the version lies within this much of the image.
const HEAD_BYTES: u64 = 0x11000;

#[derive(Debug)]
pub struct Kernel {
    pub image: PathBuf,
    /// The release, as `uname -r` prints it.
    pub release: String,
    module_dir: Option<PathBuf>,
}

impl Kernel {
    pub fn at(image: &Path) -> Result<Self, LabError> {
        let mut head = Vec::new();
        File::open(image)
            .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
            .map_err(LabError::file("read", image))?;
        let malformed =
            || LabError::Malformed { path: image.into(), expected: "an x86 kernel image (vmlinuz)" };
        let release = release_of(&head).ok_or_else(malformed)?.to_owned();
        if Some(image.metadata().map_err(LabError::file("read", image))?.len()) < least_length(&head) {
            return Err(LabError::CutKernel(image.into()));
        }
        let boot = image.parent().unwrap_or(image);
        let module_dir = ["../lib/modules", "../usr/lib/modules", "/lib/modules"]
            .map(|dir| boot.join(dir).join(&release))
            .into_iter()
            .find(|dir| dir.is_dir());
        Ok(Self { image: image.into(), release, module_dir })
    }

    /// The readable kernels of a root file system or an unpacked package.
    pub fn all_under(root: &Path) -> Vec<Self> {
        entries(&root.join("boot"))
            .iter()
            .filter(|path| {
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"vmlinuz"))
            })
            .filter_map(|path| Self::at(path).ok())
            .collect()
    }

    pub fn has_needed_modules(&self, purpose: &Purpose) -> bool {
        self.module_dir.as_ref().is_some_and(|dir| ModuleTree::scan(dir).has_needed(purpose))
    }

    /// The modules that the guest needs, in the order of loading.
    pub fn read_modules(
        &self,
        purpose: &Purpose,
        notice: &mut dyn FnMut(&str),
    ) -> Result<Vec<Module>, LabError> {
        let Some(dir) = &self.module_dir else {
            let needed = purpose.needed_modules.join(", ");
            notice(&format!("found no lib/modules/{}, so these must be built in: {needed}", self.release));
            return Ok(Vec::new());
        };
        ModuleTree::scan(dir).read_needed(purpose)
    }
}

/// The length of the boot sector, the set-up's sectors and the system, which is counted in units of 16 bytes.
fn least_length(head: &[u8]) -> Option<u64> {
    let units = u32::from_le_bytes(*head.get(SYSTEM_SIZE_OFFSET..)?.first_chunk()?);
    Some(512 * (1 + u64::from(*head.get(SETUP_SECTORS_OFFSET)?)) + 16 * u64::from(units.saturating_sub(1)))
}

/// The first word of a bzImage's version string. It is safe to use as a file name.
fn release_of(head: &[u8]) -> Option<&str> {
    if !head.get(MAGIC_OFFSET..)?.starts_with(b"HdrS") {
        return None;
    }
    let pointer = u16::from_le_bytes(*head.get(VERSION_POINTER_OFFSET..)?.first_chunk()?);
    let version = head.get(VERSION_POINTER_BASE + usize::from(pointer)..)?;
    let word = &version[..version.iter().position(|byte| b" \0".contains(byte))?];
    let plausible = word.first()?.is_ascii_digit() && word.iter().all(|&b| b.is_ascii_graphic() && b != b'/');
    str::from_utf8(word).ok().filter(|_| plausible)
}

#[cfg(test)]
pub(super) mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;

    fn bz_image(pointer: u16, version: &[u8]) -> Vec<u8> {
        let mut image = vec![0; VERSION_POINTER_BASE + usize::from(pointer)];
        image[MAGIC_OFFSET..][..4].copy_from_slice(b"HdrS");
        image[VERSION_POINTER_OFFSET..][..2].copy_from_slice(&pointer.to_le_bytes());
        [&image, version].concat()
    }

    /// Returns the image's path.
    pub fn write_package(root: &Path, release: &str) -> PathBuf {
        let image = root.join(format!("boot/vmlinuz-{release}"));
        fs::create_dir_all(root.join("boot")).unwrap();
        fs::create_dir_all(root.join("usr/lib/modules").join(release)).unwrap();
        fs::write(&image, bz_image(0x3000, format!("{release} (builder@host) #1\0").as_bytes())).unwrap();
        image
    }

    #[test]
    fn modules_are_found_by_the_release_in_the_header() {
        let root = tempfile::tempdir().unwrap();
        let renamed = root.path().join("boot/other");
        fs::rename(write_package(root.path(), "6.1.0-9"), &renamed).unwrap();
        assert!(Kernel::at(&renamed).unwrap().module_dir.unwrap().ends_with("usr/lib/modules/6.1.0-9"));
        fs::write(&renamed, [b'1'; 4096]).unwrap();
        assert!(matches!(Kernel::at(&renamed), Err(LabError::Malformed { .. })));
    }

    #[test]
    fn an_image_that_is_cut_short_is_named_and_never_chosen() {
        let root = tempfile::tempdir().unwrap();
        let image = write_package(root.path(), "6.1.0-9");
        let mut bytes = fs::read(&image).unwrap();
        bytes[SYSTEM_SIZE_OFFSET..][..4].copy_from_slice(&100_000_u32.to_le_bytes());
        fs::write(&image, bytes).unwrap();
        assert!(Kernel::at(&image).unwrap_err().to_string().contains("vmlinuz-6.1.0-9 is cut short"));
        assert!(Kernel::all_under(root.path()).is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_release_is_read_whole_or_not_at_all(
            pointer in 0x10..=u16::MAX, release in "[0-9][0-9a-z.+-]{0,30}", cut in 1..2000usize,
        ) {
            let image = bz_image(pointer, format!("{release} ").as_bytes());
            prop_assert_eq!(release_of(&image), Some(&*release));
            prop_assert_eq!(release_of(&image[..image.len().saturating_sub(cut)]), None);
        }

        #[test]
        fn a_release_never_leaves_its_directory(version in "[6./ é\\x00\\x1b]{0,8}") {
            if let Some(release) = release_of(&bz_image(0x100, version.as_bytes())) {
                prop_assert_eq!(Path::new(release).file_name(), Some(release.as_ref()));
            }
        }
    }
}
