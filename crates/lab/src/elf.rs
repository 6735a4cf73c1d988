//! The little that the lab reads from 64-bit little-endian ELF files.

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

type Header = FileHeader64<LE>;

/// The dynamic loader that an executable names; none if it is static.
pub fn interpreter(file: &[u8]) -> Option<&[u8]> {
    let segments = Header::parse(file).ok()?.program_headers(LE, file).ok()?;
    segments.iter().find_map(|segment| segment.interpreter(LE, file).ok()?)
}

/// The file up to the end of its last segment: all that running it takes, without symbols or
/// debug information.
pub fn loadable_part(file: &[u8]) -> Option<Vec<u8>> {
    let header = Header::parse(file).ok()?;
    let segments = header.program_headers(LE, file).ok()?;
    if segments.is_empty() {
        return None;
    }
    let mut end = header.e_phoff(LE).checked_add(size_of_val(segments) as u64)?;
    for (offset, size) in segments.iter().map(|segment| segment.file_range(LE)) {
        end = end.max(offset.checked_add(size)?);
    }
    let mut part = file.get(..usize::try_from(end).ok()?)?.to_vec();
    // The section table is gone, so the header must not point at it.
    let (header, _) = object::pod::from_bytes_mut::<Header>(&mut part).ok()?;
    header.e_shoff.set(LE, 0);
    header.e_shnum.set(LE, 0);
    header.e_shstrndx.set(LE, 0);
    Some(part)
}

pub fn section<'a>(file: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let sections = Header::parse(file).ok()?.sections(LE, file).ok()?;
    sections.section_by_name(LE, name.as_bytes())?.1.data(LE, file).ok()
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Stands in for a module's metadata.
    #[used]
    #[unsafe(link_section = ".modinfo")]
    static SECTION: [u8; 5] = *b"a=b\0\0";

    #[test]
    fn trimming_keeps_the_segments_and_drops_the_sections() {
        let whole = std::fs::read("/proc/self/exe").unwrap();
        assert_eq!(section(&whole, ".modinfo"), Some(&std::hint::black_box(&SECTION)[..]));
        let part = loadable_part(&whole).unwrap();
        assert!(part.len() < whole.len());
        assert!(part[64..] == whole[64..part.len()]);
        assert_eq!(section(&part, ".modinfo"), None);
        assert_eq!(interpreter(&part).is_none(), cfg!(target_feature = "crt-static"));
        assert!(loadable_part(&part).unwrap() == part);
        assert!(loadable_part(&part[..part.len() - 1]).is_none());
    }

    /// A header and one segment that covers the first 200 of 256 bytes.
    fn small_executable() -> Vec<u8> {
        let mut file = vec![0; 256];
        file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
        for (offset, value) in [(32, 64), (54, 56), (56, 1), (64, 1), (96, 200)] {
            file[offset] = value;
        }
        file
    }

    #[test]
    fn the_last_segment_sets_the_length() {
        assert_eq!(loadable_part(&small_executable()).unwrap().len(), 200);
        assert_eq!(loadable_part(b"#!/bin/sh"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn damaged_files_never_yield_more_than_they_hold(
            damage in prop::collection::vec((0..120usize, any::<u8>()), 0..6),
        ) {
            let mut file = small_executable();
            for (offset, byte) in damage {
                file[offset] = byte;
            }
            let part = loadable_part(&file);
            for found in [part.as_deref(), interpreter(&file), section(&file, ".modinfo")] {
                prop_assert!(found.is_none_or(|bytes| bytes.len() <= file.len()));
            }
        }
    }
}
