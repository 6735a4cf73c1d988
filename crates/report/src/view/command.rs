//! Commands for a reader to paste.

use isobench_model::job::Job;
use isobench_model::lab_disk::LabDisk;

/// How isobench is called for one result.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// As a shell takes it.
    file: String,
    in_lab: bool,
    /// Those that choose the disk and the profile, but for `--lab` and `--quick`.
    flags: Vec<String>,
    pub is_quick: bool,
}

impl Invocation {
    /// With what the result itself tells of the flags.
    pub fn of(job: &Job, file: Option<&str>) -> Self {
        let lab_disk = job.origin().and_then(|origin| origin.lab_disk);
        let named = lab_disk.filter(|disk| *disk != LabDisk::default());
        Self {
            file: file.map_or_else(|| "FILE".to_owned(), quoted),
            in_lab: lab_disk.is_some(),
            flags: named
                .iter()
                .map(|disk| format!("--lab-disk {disk}"))
                .chain(job.profile().keeps_mglru.then(|| "--keep-mglru".to_owned()))
                .collect(),
            is_quick: job.profile().is_quick(),
        }
    }

    /// With these flags too, and the value of each.
    pub fn with(mut self, flags: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        self.flags.extend(flags.into_iter().map(|(flag, value)| format!("{flag} {}", quoted(&value))));
        self
    }

    pub fn reading(&self, command: &str) -> String {
        format!("isobench -r {} {command}", self.file)
    }

    /// One that adds to the file.
    pub fn measuring(&self, command: &str) -> String {
        self.anew(&format!("-r {} {command}", self.file))
    }

    /// One that makes a file of its own. Some flags are taken only before the command.
    pub fn anew(&self, command: &str) -> String {
        let program = if self.in_lab { "isobench --lab" } else { "sudo isobench" };
        let flags = self.flags.iter().map(String::as_str).chain(self.is_quick.then_some("--quick"));
        [program].into_iter().chain(flags).chain([command]).collect::<Vec<_>>().join(" ")
    }
}

/// One word to a shell, and no flag to isobench.
pub fn quoted(name: &str) -> String {
    let name = if name.starts_with('-') { format!("./{name}") } else { name.to_owned() };
    match name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c)) {
        true => name,
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_a_file_name_back_as_it_was() {
        for (name, read) in
            [("a.json", "a.json"), ("it's $(exit) \"x\"*", "it's $(exit) \"x\"*"), ("-r", "./-r")]
        {
            let shell = Command::new("sh").arg("-c").arg(format!("printf %s {}", quoted(name))).output();
            assert_eq!(shell.unwrap().stdout, read.as_bytes());
        }
    }
}
