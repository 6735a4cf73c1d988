//! Gets a Debian or Ubuntu kernel without root and without installing it.

use std::fs;
use std::path::Path;

use isobench_telemetry::pseudo_file::entries;

use super::Purpose;
use super::release::{Series, rank};
use crate::LabError;
use crate::tool::Tool;

/// Where a release's files are when they are not all in its image package.
const COMPANIONS: [&str; 2] = ["linux-binary-", "linux-modules-"];

/// The packages of the best kernel that apt knows of.
pub fn choose(series: Option<Series>, purpose: &Purpose) -> Result<Vec<String>, LabError> {
    let apt_cache = find("apt-cache")?;
    let known = apt_cache.run(apt_cache.command(&[]).args(["pkgnames", "linux-"]))?;
    choose_among(&known, series, purpose).ok_or_else(|| {
        let wanted = series.map_or("suitable".to_owned(), |series| series.to_string());
        LabError::NoKernel(format!(
            "apt knows of no {wanted} kernel (if its lists are old, run apt-get update)"
        ))
    })
}

pub fn download_and_unpack(packages: &[String], dir: &Path) -> Result<(), LabError> {
    let apt_get = find("apt-get")?;
    apt_get.run(apt_get.command(&[]).args(["download", "--quiet"]).args(packages).current_dir(dir)).map_err(
        |error| LabError::NoKernel(format!("{error}\nif apt's lists are old, run apt-get update")),
    )?;
    for package in entries(dir) {
        unpack(&package, dir)?;
        fs::remove_file(&package).map_err(LabError::file("remove", &package))?;
    }
    Ok(())
}

pub fn unpack(package: &Path, dir: &Path) -> Result<(), LabError> {
    let dpkg_deb =
        Tool::find("dpkg-deb", "install dpkg, or unpack the package and give --lab-kernel its directory")?;
    dpkg_deb.run(dpkg_deb.command(&[]).args(["--extract", "--"]).args([package, dir])).map(drop)
}

fn find(program: &'static str) -> Result<Tool, LabError> {
    Tool::find(program, "").map_err(|_| {
        LabError::NoKernel(
            "/boot has no suitable one, and only Debian's and Ubuntu's can be fetched".to_owned(),
        )
    })
}

/// `known` has one package name a line.
fn choose_among(known: &str, series: Option<Series>, purpose: &Purpose) -> Option<Vec<String>> {
    let release = known
        .lines()
        .filter_map(|name| name.strip_prefix("linux-image-"))
        .filter(|release| suits(release, purpose) && series.is_none_or(|series| series.includes(release)))
        .max_by_key(|release| rank(release))?;
    let companions = COMPANIONS.map(|prefix| format!("{prefix}{release}"));
    let companions = companions.into_iter().filter(|name| known.lines().any(|line| line == name));
    Some([format!("linux-image-{release}")].into_iter().chain(companions).collect())
}

/// Meta packages, which hold no kernel, have at most a series where this wants a full version.
fn suits(release: &str, purpose: &Purpose) -> bool {
    purpose.flavours.iter().filter_map(|flavour| release.strip_suffix(flavour)).any(|version| {
        // A last part such as `rt` or `cloud` makes it another flavour.
        let has_only_versions = version.split('-').all(|part| part.starts_with(|c: char| c.is_ascii_digit()));
        has_only_versions && version.matches('.').count() >= 2
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernel::{LAB, STICK};

    const DEBIAN: &[&str] = &[
        "linux-image-cloud-amd64",
        "linux-image-6.12-cloud-amd64",
        "linux-image-6.1.0-9-cloud-amd64",
        "linux-image-6.1.0-59-cloud-amd64",
        "linux-image-6.1.0-60-cloud-amd64-dbg",
        "linux-image-6.12.99+deb12-cloud-amd64",
        "linux-image-6.12.122+deb12-cloud-amd64",
        "linux-image-6.12.100+deb12-amd64",
        "linux-image-6.12.123+deb12-rt-amd64",
        "linux-image-6.16.3+deb12-cloud-amd64",
    ];

    #[test]
    fn ubuntu_needs_its_modules_package_too() {
        let known = "linux-image-generic\nlinux-image-6.8.0-45-generic\nlinux-modules-6.8.0-45-generic\n\
                     linux-image-unsigned-6.8.0-47-generic\nlinux-image-5.15.0-100-generic\n";
        let chosen = choose_among(known, None, &LAB).unwrap();
        assert_eq!(chosen, ["linux-image-6.8.0-45-generic", "linux-modules-6.8.0-45-generic"]);
        assert_eq!(choose_among("", None, &LAB), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_newest_of_the_series_wins_in_any_order(names in Just(DEBIAN.to_vec()).prop_shuffle()) {
            let chosen = |series| choose_among(&names.join("\n"), series, &LAB).map(|packages| packages.join(" "));
            prop_assert_eq!(chosen(None).unwrap(), "linux-image-6.12.122+deb12-cloud-amd64");
            prop_assert_eq!(chosen(Series::parse("6.1")).unwrap(), "linux-image-6.1.0-59-cloud-amd64");
            prop_assert_eq!(chosen(Series::parse("5.10")), None);
            prop_assert_eq!(choose_among(&names.join("\n"), None, &STICK).unwrap(), ["linux-image-6.12.100+deb12-amd64"]);
        }
    }
}
