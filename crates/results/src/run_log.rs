//! What `doctor` found and what the runs logged, kept beside their result for `pack`.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_store::{self as store, FileError};
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file;

const HEADER: &str = "# The log of isobench's runs. `isobench pack` adds it to their result.\n";
const FINDING: &str = "doctor: ";
/// Once the log is larger than this, the next run drops the earlier ones.
const MAX_EARLIER_BYTES: usize = 8 << 20;

pub struct RunLog {
    pub findings: String,
    pub log: String,
}

fn path_for(result: &Path) -> PathBuf {
    store::beside(result, "runlog")
}

impl RunLog {
    pub fn beside(result: &Path) -> Option<Self> {
        let path = path_for(result);
        let is_plain = fs::symlink_metadata(&path).is_ok_and(|file| file.is_file());
        let text = is_plain.then(|| fs::read_to_string(path).ok())??;
        let (findings, log): (Vec<&str>, Vec<&str>) =
            text.strip_prefix(HEADER)?.split_inclusive('\n').partition(|line| line.starts_with(FINDING));
        Some(Self {
            findings: findings.iter().map(|line| &line[FINDING.len()..]).collect(),
            log: log.concat(),
        })
    }

    /// This run's findings replace the earlier ones, and its log is appended to the earlier log.
    pub fn add_to(&self, result: &Path) -> Result<(), FileError> {
        let earlier = Self::beside(result)
            .map(|earlier| earlier.log)
            .filter(|log| log.len() <= MAX_EARLIER_BYTES)
            .unwrap_or_default();
        let findings: String = self.findings.lines().map(|line| format!("{FINDING}{line}\n")).collect();
        let text =
            HEADER.to_owned() + &anonymous(&format!("{findings}{earlier}{}", self.log), &names_of_machine());
        store::replace_unfollowed(&path_for(result), |out| out.write_all(text.as_bytes()))
    }
}

/// The machine's host name, whole and short, and its disks' serial numbers.
fn names_of_machine() -> Vec<String> {
    let host = pseudo_file::read("/proc/sys/kernel/hostname").unwrap_or_default();
    let serial_numbers = |disk: Disk| {
        [pseudo_file::read(disk.device_file("serial")).ok(), disk.identity.map(|identity| identity.value)]
    };
    let short = host.split('.').next().unwrap_or_default().to_owned();
    [host, short]
        .into_iter()
        .chain(Disk::all(Path::new("/")).into_iter().flat_map(serial_numbers).flatten())
        .collect()
}

/// A name counts only as a whole word, or a host called `b` would take every b.
fn anonymous(text: &str, names: &[String]) -> String {
    names.iter().filter(|name| !name.is_empty()).fold(text.to_owned(), |text, name| {
        let (mut clean, mut done) = (String::new(), 0);
        for (start, _) in text.match_indices(name.as_str()) {
            let end = start + name.len();
            if !text[..start].ends_with(char::is_alphanumeric)
                && !text[end..].starts_with(char::is_alphanumeric)
            {
                clean.extend([&text[done..start], "[hidden]"]);
                done = end;
            }
        }
        clean + &text[done..]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_and_the_words_that_hold_them_stay() {
        let names = ["db1.example.org", "db1", "S4EWNX0", ""].map(String::from);
        assert_eq!(
            anonymous("/srv/db1/db12 on nvme-Acme_S4EWNX0, db1.example.org", &names),
            "/srv/[hidden]/db12 on nvme-Acme_[hidden], [hidden]"
        );
    }

    #[test]
    fn a_later_run_adds_its_log_and_replaces_the_findings() {
        let folder = tempfile::tempdir().unwrap();
        let result = folder.path().join("r.json.gz");
        for number in [1, 2] {
            RunLog { findings: format!("met {number}\n"), log: format!("job {number}\n") }
                .add_to(&result)
                .unwrap();
        }
        let RunLog { findings, log } = RunLog::beside(&result).unwrap();
        assert_eq!((&*findings, &*log), ("met 2\n", "job 1\njob 2\n"));
    }
}
