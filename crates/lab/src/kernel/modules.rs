//! Gathers the modules that the guest needs. An unpacked package has no modules.dep, so
//! dependencies come from each module's own `.modinfo` section.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use isobench_telemetry::pseudo_file::entries;

use super::Purpose;
use crate::{LabError, elf};

pub struct Module {
    pub name: String,
    /// The image is decompressed, since not every kernel can do that itself.
    pub image: Vec<u8>,
    /// The guest can do without the module.
    pub optional: bool,
}

pub struct ModuleTree {
    dir: PathBuf,
    files: BTreeMap<String, PathBuf>,
    built_in: BTreeSet<String>,
}

impl ModuleTree {
    /// `dir` is a `lib/modules/RELEASE`.
    pub fn scan(dir: &Path) -> Self {
        let mut files = BTreeMap::new();
        let mut unvisited = vec![dir.join("kernel")];
        while let Some(path) = unvisited.pop() {
            if let Some(name) = module_name(&path) {
                files.insert(name, path);
            } else if !path.is_symlink() {
                unvisited.extend(entries(&path));
            }
        }
        let built_in = fs::read_to_string(dir.join("modules.builtin")).unwrap_or_default();
        let built_in = built_in.lines().filter_map(|line| module_name(line.as_ref())).collect();
        Self { dir: dir.into(), files, built_in }
    }

    pub fn has_needed(&self, purpose: &Purpose) -> bool {
        purpose
            .needed_modules
            .iter()
            .all(|&name| self.built_in.contains(name) || self.files.contains_key(name))
    }

    /// Each module comes after those that it depends on.
    pub fn read_needed(&self, purpose: &Purpose) -> Result<Vec<Module>, LabError> {
        let (mut seen, mut modules) = (self.built_in.clone(), Vec::new());
        for (names, optional) in [(purpose.needed_modules, false), (purpose.wanted_modules, true)] {
            names.iter().try_for_each(|name| self.gather(name, optional, &mut seen, &mut modules))?;
        }
        Ok(modules)
    }

    fn gather(
        &self,
        name: &str,
        optional: bool,
        seen: &mut BTreeSet<String>,
        modules: &mut Vec<Module>,
    ) -> Result<(), LabError> {
        if !seen.insert(name.to_owned()) {
            return Ok(());
        }
        let path = match self.files.get(name) {
            Some(path) => path,
            None if optional => return Ok(()),
            None => return Err(LabError::MissingModule { module: name.into(), dir: self.dir.clone() }),
        };
        let image = fs::read(path).and_then(decompress).map_err(LabError::file("read", path))?;
        let needs = elf::section(&image, ".modinfo")
            .map(Dependencies::parse)
            .ok_or_else(|| LabError::Malformed { path: path.clone(), expected: "a kernel module" })?;
        for provider in needs.soft.iter().flat_map(|alias| self.providers(alias)) {
            self.gather(provider, true, seen, modules)?;
        }
        for dependency in &needs.hard {
            self.gather(dependency, optional, seen, modules)?;
        }
        modules.push(Module { name: name.into(), image, optional });
        Ok(())
    }

    /// A soft dependency is a module or an algorithm. Reading every module for its aliases would
    /// take seconds, so this goes by their names: `crypto-crc32c` is in `crc32c_intel`.
    fn providers(&self, alias: &str) -> impl Iterator<Item = &String> {
        let stem = alias.strip_prefix("crypto_").unwrap_or(alias);
        let provides = move |name: &&String| {
            name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        self.files.keys().filter(provides)
    }
}

/// The kernel takes `-` and `_` in a module's name as the same.
fn canonical(name: &str) -> String {
    name.replace('-', "_")
}

fn module_name(path: &Path) -> Option<String> {
    let (name, compression) = path.file_name()?.to_str()?.rsplit_once(".ko")?;
    ["", ".xz", ".zst", ".gz"].contains(&compression).then(|| canonical(name))
}

fn decompress(file: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut image = Vec::new();
    let source = file.as_slice();
    match source {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            lzma_rust2::XzReader::new(source, false).read_to_end(&mut image)?
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ruzstd::decoding::StreamingDecoder::new(source)
            .map_err(io::Error::other)?
            .read_to_end(&mut image)?,
        [0x1f, 0x8b, ..] => flate2::read::GzDecoder::new(source).read_to_end(&mut image)?,
        _ => return Ok(file),
    };
    Ok(image)
}

/// What should be loaded before a module.
#[derive(Debug, Default, PartialEq)]
struct Dependencies {
    hard: Vec<String>,
    soft: Vec<String>,
}

impl Dependencies {
    fn parse(modinfo: &[u8]) -> Self {
        let mut needs = Self::default();
        for field in String::from_utf8_lossy(modinfo).split('\0') {
            if let Some(names) = field.strip_prefix("depends=") {
                needs.hard.extend(names.split(',').filter(|name| !name.is_empty()).map(canonical));
            } else if let Some(words) = field.strip_prefix("softdep=") {
                let before = words.split_whitespace().skip_while(|&word| word != "pre:").skip(1);
                needs.soft.extend(before.take_while(|&word| word != "post:").map(canonical));
            }
        }
        needs
    }
}

#[cfg(test)]
mod tests;
