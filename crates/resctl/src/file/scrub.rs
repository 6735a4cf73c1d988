//! Takes out of a result whatever could name a machine, a person or one drive.
//!
//! Each job is written anew from our own types, so a key that we do not know cannot get through.

use std::collections::BTreeMap;

use isobench_model::job::Job;
use isobench_model::spec::Kind;
use isobench_model::sysinfo::Sysinfo;
use isobench_store::FileError;
use serde_json::Value;

use super::job::StoredJob;
use super::layout;

const OUR_MARK: &str = " isobench";

/// `jobs` are all finished.
pub fn scrubbed(jobs: Vec<Job>) -> Result<Vec<StoredJob>, FileError> {
    let mut numbers = BTreeMap::new();
    let scrub = |mut job: Job| {
        // An id may be a host's name, but it also tells two jobs of a kind apart.
        let next = numbers.len() + 1;
        job.spec.id = job.spec.id.map(|id| numbers.entry(id).or_insert(next).to_string());
        let mut clean = StoredJob::new(&Job { sysinfo: anonymous(job.sysinfo), ..job })?;
        for part in clean.record.iter_mut().chain(&mut clean.result) {
            let mut value = serde_json::from_str(part.get())?;
            redact(&mut value);
            *part = layout::job_part(&value)?;
        }
        Ok(clean)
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
    }
    sysinfo
}

/// Whoever builds a kernel may end its version with any name.
fn release_of(version: &str) -> String {
    let end = version.find(|c: char| !c.is_ascii_digit() && !".-".contains(c)).unwrap_or(version.len());
    version[..end].trim_end_matches(['.', '-']).to_owned()
}

fn redact(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_paths(text),
        Value::Array(items) => items.iter_mut().for_each(redact),
        Value::Object(fields) => {
            if let Some(Value::String(kernel)) = fields.get_mut("kernel") {
                *kernel = release_of(kernel);
            }
            if fields.get("kind").is_some_and(|kind| kind == "kernel-changed") {
                fields.insert("text".to_owned(), "the sweep began and ended on different kernels".into());
            }
            fields.values_mut().for_each(redact);
        }
        _ => {}
    }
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
