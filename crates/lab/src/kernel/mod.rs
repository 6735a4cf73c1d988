//! Chooses the guest's kernel: the user's, a cached one, the host's, or the distribution's.

pub mod apt;
mod image;
pub mod modules;
mod purpose;
mod release;

use std::fs;
use std::path::Path;

pub use image::Kernel;
use isobench_telemetry::pseudo_file::entries;
pub use purpose::{LAB, Purpose, STICK};
use release::Series;

use crate::LabError;
use crate::cache::{Cache, fingerprint};

const DEFAULT_ENTRY: &str = "default";
/// This directory holds the user's own packages, which never become the default.
const UNPACKED_DIR: &str = "packages";

pub fn find(
    request: Option<&str>,
    purpose: &Purpose,
    cache: &Cache,
    notice: &mut dyn FnMut(&str),
) -> Result<Kernel, LabError> {
    let Some(request) = request else { return default(purpose, cache, notice) };
    let path = Path::new(request);
    if let Some(series) = Series::parse(request) {
        find_in_series(series, purpose, cache, notice)
    } else if path.is_dir() {
        best_under(path)
    } else if path.extension().is_some_and(|extension| extension == "deb") {
        let entry = format!("{UNPACKED_DIR}/{}", fingerprint(path)?);
        forget_if_damaged(&entry, cache, notice)?;
        best_under(&cache.dir(&entry, |dir| {
            notice(&format!("unpacking {request} into {}", cache.path(&entry).display()));
            apt::unpack(path, dir)
        })?)
    } else {
        Kernel::at(path)
    }
}

/// A series that was once asked for by name does not become the default, unless it is the
/// preferred one or nothing else can be had.
fn default(purpose: &Purpose, cache: &Cache, notice: &mut dyn FnMut(&str)) -> Result<Kernel, LabError> {
    let settled = best(cached(purpose, cache).filter(|kernel| Series::PREFERRED.includes(&kernel.release)))
        .or_else(|| best(Kernel::all_under(&cache.path(purpose.fetched_dir).join(DEFAULT_ENTRY))))
        .or_else(|| best(installed(purpose)));
    match settled {
        Some(kernel) => Ok(kernel),
        None => {
            fetch(None, purpose, cache, notice).or_else(|error| best(cached(purpose, cache)).ok_or(error))
        }
    }
}

fn find_in_series(
    series: Series,
    purpose: &Purpose,
    cache: &Cache,
    notice: &mut dyn FnMut(&str),
) -> Result<Kernel, LabError> {
    match best(
        cached(purpose, cache).chain(installed(purpose)).filter(|kernel| series.includes(&kernel.release)),
    ) {
        Some(kernel) => Ok(kernel),
        None => fetch(Some(series), purpose, cache, notice),
    }
}

fn fetch(
    series: Option<Series>,
    purpose: &Purpose,
    cache: &Cache,
    notice: &mut dyn FnMut(&str),
) -> Result<Kernel, LabError> {
    let name = series.map_or(DEFAULT_ENTRY.to_owned(), |series| series.to_string());
    let entry = &format!("{}/{name}", purpose.fetched_dir);
    forget_if_damaged(entry, cache, notice)?;
    best_under(&cache.dir(entry, |dir| {
        let packages = apt::choose(series, purpose)?;
        let (names, target) = (packages.join(" and "), cache.path(entry));
        notice(&format!("downloading {names} with apt into {}; nothing is installed", target.display()));
        apt::download_and_unpack(&packages, dir)?;
        best_under(dir).map(drop)
    })?)
}

fn forget_if_damaged(entry: &str, cache: &Cache, notice: &mut dyn FnMut(&str)) -> Result<(), LabError> {
    let path = cache.path(entry);
    if path.is_dir() && Kernel::all_under(&path).is_empty() {
        notice(&format!("the kernel in {} is damaged or cut short, so it is fetched again", path.display()));
        fs::remove_dir_all(&path).map_err(LabError::file("remove", &path))?;
    }
    Ok(())
}

fn cached(purpose: &Purpose, cache: &Cache) -> impl Iterator<Item = Kernel> {
    entries(&cache.path(purpose.fetched_dir)).into_iter().flat_map(|root| Kernel::all_under(&root))
}

/// The host's own kernels that are readable and can do the work.
fn installed(purpose: &Purpose) -> impl Iterator<Item = Kernel> {
    Kernel::all_under(Path::new("/")).into_iter().filter(|kernel| {
        let config = fs::read_to_string(format!("/boot/config-{}", kernel.release));
        config.is_ok_and(|config| has_needed_features(&config)) && kernel.has_needed_modules(purpose)
    })
}

fn has_needed_features(config: &str) -> bool {
    ["BLK_CGROUP_IOCOST", "PSI", "DEBUG_INFO_BTF", "MEMCG", "SWAP"].iter().all(|feature| {
        let built_in = format!("CONFIG_{feature}=y");
        config.lines().any(|line| line == built_in)
    })
}

fn best(kernels: impl IntoIterator<Item = Kernel>) -> Option<Kernel> {
    kernels.into_iter().max_by_key(|kernel| release::rank(&kernel.release))
}

fn best_under(root: &Path) -> Result<Kernel, LabError> {
    best(Kernel::all_under(root))
        .ok_or_else(|| LabError::NoKernel(format!("{} holds no readable boot/vmlinuz*", root.display())))
}

#[cfg(test)]
mod tests {
    use super::image::tests::write_package;
    use super::*;

    #[test]
    fn asking_for_a_series_does_not_change_the_default() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().into()).unwrap();
        let found = |request| find(request, &LAB, &cache, &mut |notice| panic!("{notice}")).unwrap().release;
        write_package(&cache.path("kernels/default"), "6.8.0-45-generic");
        write_package(&cache.path("kernels/9.1"), "9.1.0-1-generic");
        assert_eq!(found(Some("9.1")), "9.1.0-1-generic");
        assert_eq!(found(None), "6.8.0-45-generic");
        write_package(&cache.path("kernels/6.12"), "6.12.9-generic");
        assert_eq!(found(None), "6.12.9-generic");
    }

    #[test]
    fn only_a_damaged_entry_is_forgotten() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().into()).unwrap();
        let image = write_package(&cache.path("kernels/default"), "6.12.9-generic");
        forget_if_damaged("kernels/default", &cache, &mut |notice| panic!("{notice}")).unwrap();
        fs::write(image, "").unwrap();
        forget_if_damaged("kernels/default", &cache, &mut |_| {}).unwrap();
        assert!(!cache.path("kernels/default").exists());
    }

    #[test]
    fn paths_name_an_image_or_an_unpacked_package() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().join("cache")).unwrap();
        let found = |path: &Path| find(path.to_str(), &LAB, &cache, &mut |_| {}).map(|kernel| kernel.release);
        assert!(matches!(found(root.path()), Err(LabError::NoKernel(_))));
        let older = write_package(root.path(), "6.1.0-9");
        write_package(root.path(), "6.1.0-10");
        assert_eq!(found(root.path()).unwrap(), "6.1.0-10");
        assert_eq!(found(&older).unwrap(), "6.1.0-9");
        assert!(matches!(found(&root.path().join("absent.deb")), Err(LabError::File { .. })));
    }

    #[test]
    fn every_feature_must_be_built_in() {
        let config = "CONFIG_BLK_CGROUP_IOCOST=y\nCONFIG_PSI=y\nCONFIG_DEBUG_INFO_BTF=y\nCONFIG_MEMCG=y\n";
        assert!(has_needed_features(&format!("{config}CONFIG_SWAP=y\n")));
        assert!(!has_needed_features(&format!("{config}# CONFIG_SWAP is not set\nCONFIG_ZSWAP=y\n")));
    }
}
