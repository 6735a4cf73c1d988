//! Takes out of a result whatever could name a machine, a person or one drive.
//!
//! Each job is written anew from our own types, so a key that we do not know cannot get through.

use std::collections::BTreeMap;

use isobench_model::extension::WarningKind;
use isobench_model::job::Job;
use isobench_model::spec::Kind;
use isobench_model::sysinfo::Sysinfo;
use isobench_store::FileError;

use super::job::StoredJob;

const OUR_MARK: &str = " isobench";

/// `jobs` are all finished.
pub fn scrubbed(jobs: Vec<Job>) -> Result<Vec<StoredJob>, FileError> {
    let mut numbers = BTreeMap::new();
    let scrub = |mut job: Job| {
        // An id may be a host's name, but it also tells two jobs of a kind apart.
        let next = numbers.len() + 1;
        job.spec.id = job.spec.id.map(|id| numbers.entry(id).or_insert(next).to_string());
        for warning in job.extension_mut().into_iter().flat_map(|extension| &mut extension.warnings) {
            if warning.kind == WarningKind::KernelChanged {
                warning.text = "the sweep began and ended on different kernels".to_owned();
            }
        }
        let verifications = job.tuned_mut().into_iter().flat_map(|result| &mut result.verifications);
        verifications.flat_map(|each| &mut each.drive).for_each(|drive| drive.fingerprint = None);
        StoredJob::edited(&Job { sysinfo: anonymous(job.sysinfo), ..job }, Some(redacted))
    };
    // All that a merge's record holds is the names of files.
    let measured = jobs.into_iter().filter(|job| job.spec.kind != Kind::MergeInfo);
    measured.map(scrub).collect::<Result<_, _>>().map_err(FileError::Encode)
}

fn anonymous(mut sysinfo: Sysinfo) -> Sysinfo {
    let shorten = |version: &mut String| {
        *version = release_of(version) + if version.ends_with(OUR_MARK) { OUR_MARK } else { "" };
    };
    shorten(&mut sysinfo.bench_version);
    sysinfo.sysreqs_missed.values_mut().for_each(Vec::clear);
    if let Some(system) = &mut sysinfo.sysreqs_report {
        [&mut system.kernel_version, &mut system.agent_version, &mut system.hashd_version]
            .into_iter()
            .for_each(shorten);
        system.missed.values_mut().for_each(Vec::clear);
        system.scr_dev_fingerprint = None;
    }
    sysinfo
}

/// Whoever builds a kernel may end its version with any name.
fn release_of(version: &str) -> String {
    let end = version.find(|c: char| !c.is_ascii_digit() && !".-".contains(c)).unwrap_or(version.len());
    version[..end].trim_end_matches(['.', '-']).to_owned()
}

fn redacted(key: &str, text: &str) -> String {
    if key == "kernel" { release_of(text) } else { without_paths(text) }
}

/// Messages quote work directories, which are named after people and machines.
fn without_paths(text: &str) -> String {
    let is_path = |word: &str| word.trim_start_matches(['"', '\'', '`', '(', '.', '~']).starts_with('/');
    text.split(' ')
        .map(|word| if word.len() > 1 && is_path(word) { "[path]" } else { word })
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_keep_their_numbers_and_messages_their_units() {
        let versions = ["6.1.0-27-amd64", "6.0.0-work-07872-dirty", "5.14.0-427.el9", "mine"];
        assert_eq!(versions.map(release_of), ["6.1.0-27", "6.0.0", "5.14.0-427", ""]);
        assert_eq!(without_paths("9 MB/s in \"/home/ann/w\" and /srv/db7"), "9 MB/s in [path] and [path]");
    }
}
