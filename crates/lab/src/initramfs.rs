//! Packs the running executable, any tools, their libraries, the modules and the plan into an initramfs.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cpio::NewcBuilder;
use libc::{S_IFCHR, S_IFDIR, S_IFLNK, S_IFREG};

use crate::cache::Cache;
use crate::init::plan::{BootPlan, INIT_PATH, LIBRARY_DIR, PLAN_PATH, PROGRAM_DIR, PlannedModule, Role};
use crate::kernel::modules::Module;
use crate::tool::Tool;
use crate::{LabError, elf};

pub fn build(
    cache: &Cache,
    role: Role,
    args: Vec<String>,
    modules: &[Module],
    tools: &[&Tool],
) -> Result<File, LabError> {
    let executable = read_loadable(Path::new("/proc/self/exe"))?;
    let mut paths = BTreeSet::new();
    if let Some(loader) = elf::interpreter(&executable) {
        paths = mapped_libraries();
        paths.insert(OsStr::from_bytes(loader).into());
    }
    let (mut programs, mut libraries) = (Vec::new(), Vec::new());
    for tool in tools {
        let program = read_loadable(&tool.path)?;
        if elf::interpreter(&program).is_some() {
            paths.extend(libraries_of(tool)?);
        }
        programs.push((program, Path::new(PROGRAM_DIR).join(tool.name)));
    }
    for path in paths {
        libraries.push((read_loadable(&path)?, path));
    }
    let archive = Archive { file: cache.nameless_file()?, present: BTreeSet::new() };
    let pack = |mut archive: Archive| {
        // The kernel opens this as init's stdio before anything is mounted.
        archive.add(Path::new("/dev/console"), S_IFCHR, &[])?;
        archive.add(Path::new(INIT_PATH), S_IFREG, &executable)?;
        for (contents, path) in &programs {
            archive.add(path, S_IFREG, contents)?;
        }
        for (contents, path) in &libraries {
            archive.add_library(path, contents)?;
        }
        let mut plan = BootPlan { modules: Vec::new(), role, args };
        for Module { name, image, optional } in modules {
            let path = PathBuf::from(format!("/{name}.ko"));
            archive.add(&path, S_IFREG, image)?;
            plan.modules.push(PlannedModule { path, optional: *optional });
        }
        archive.add(Path::new(PLAN_PATH), S_IFREG, &serde_json::to_vec(&plan)?)?;
        cpio::newc::trailer(archive.file)
    };
    pack(archive).map_err(LabError::system("write the lab's initramfs"))
}

fn read_loadable(path: &Path) -> Result<Vec<u8>, LabError> {
    let file = fs::read(path).map_err(LabError::file("read", path))?;
    elf::loadable_part(&file)
        .ok_or_else(|| LabError::Malformed { path: path.to_owned(), expected: "a 64-bit ELF program" })
}

fn libraries_of(tool: &Tool) -> Result<Vec<PathBuf>, LabError> {
    let ldd = Tool::find("ldd", "install your C library's tools")?;
    let listing = ldd.run(ldd.command(&[]).arg(&tool.path))?;
    let path_in = |line: &str| Some(PathBuf::from(line.rsplit("=> ").next()?.rsplit_once(" (")?.0.trim()));
    Ok(listing.lines().filter_map(path_in).filter(|path| path.is_absolute()).collect())
}

/// The shared objects of this process. Unlike /proc/self/maps, the loader lists them by the
/// names that it looks for, such as `libz.so.1` and not `libz.so.1.2.13`.
fn mapped_libraries() -> BTreeSet<PathBuf> {
    unsafe extern "C" fn collect(info: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and `paths` is the set lent below.
        let (name, paths) = unsafe { ((*info).dlpi_name, &mut *paths.cast::<BTreeSet<PathBuf>>()) };
        if !name.is_null() {
            // SAFETY: a name is a C string that lives as long as its object is loaded.
            let name = unsafe { CStr::from_ptr(name) }.to_bytes();
            // The executable and the vDSO have no path.
            if name.contains(&b'/') {
                paths.insert(OsStr::from_bytes(name).into());
            }
        }
        0
    }
    let mut paths = BTreeSet::<PathBuf>::new();
    // SAFETY: `collect` runs only during this call, while `paths` is alive and not otherwise used.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
    paths
}

/// An uncompressed cpio archive: inflating one would be slow under emulation.
struct Archive {
    file: File,
    present: BTreeSet<PathBuf>,
}

impl Archive {
    /// Adds missing parent directories too. The first entry for a path stands.
    fn add(&mut self, path: &Path, file_type: u32, contents: &[u8]) -> io::Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        if !self.present.insert(path.to_owned()) {
            return Ok(());
        }
        self.add(parent, S_IFDIR, &[])?;
        let mut entry = NewcBuilder::new(path.to_string_lossy().trim_start_matches('/'))
            .ino(self.present.len() as u32)
            .mode(file_type | 0o755);
        if file_type == S_IFCHR {
            // The console is the archive's only device.
            entry = entry.rdev_major(5).rdev_minor(1);
        }
        let mut writer = entry.write(&mut self.file, contents.len().try_into().map_err(io::Error::other)?);
        writer.write_all(contents)?;
        writer.finish().map(drop)
    }

    /// Puts a library on the guest's library path, with a link from where the host has it, since the
    /// loader itself is opened by that name.
    fn add_library(&mut self, host_path: &Path, contents: &[u8]) -> io::Result<()> {
        let path = Path::new(LIBRARY_DIR).join(host_path.file_name().unwrap_or_default());
        self.add(&path, S_IFREG, contents)?;
        self.add(host_path, S_IFLNK, path.as_os_str().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use super::*;

    #[test]
    fn parents_come_first_and_nothing_comes_twice() {
        let mut archive = Archive { file: tempfile::tempfile().unwrap(), present: BTreeSet::new() };
        archive.add_library(Path::new("/usr/lib64/ld.so"), b"one").unwrap();
        archive.add_library(Path::new("/lib/libc.so.6"), b"other").unwrap();
        let mut file = cpio::newc::trailer(archive.file).unwrap();
        file.rewind().unwrap();
        let mut listing = Vec::new();
        loop {
            let reader = cpio::NewcReader::new(file).unwrap();
            if reader.entry().is_trailer() {
                break;
            }
            listing.push((reader.entry().name().to_owned(), reader.entry().mode() & libc::S_IFMT));
            file = reader.finish().unwrap();
        }
        let expected = [
            ("lib", S_IFDIR),
            ("lib/ld.so", S_IFREG),
            ("usr", S_IFDIR),
            ("usr/lib64", S_IFDIR),
            ("usr/lib64/ld.so", S_IFLNK),
            ("lib/libc.so.6", S_IFREG),
        ];
        assert_eq!(listing, expected.map(|(name, file_type)| (name.to_owned(), file_type)));
    }
}
