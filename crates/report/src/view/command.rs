//! Commands for a reader to paste.

use std::path::Path;
use std::sync::OnceLock;

use isobench_document::printable;
use isobench_model::job::Job;
use isobench_model::lab_disk::LabDisk;

const NAME: &str = "isobench";
static CALLED_AS: OnceLock<String> = OnceLock::new();

/// Makes [`NextCommand::for_terminal`] name the program by this path, for a user whose `PATH` lacks it.
pub fn set_program(path: &str) {
    let _ = CALLED_AS.set(quoted(path));
}

/// A command to run next. It is displayed with the program's plain name, as pages and JSON have it.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{}", self.calling(NAME))]
pub struct NextCommand {
    needs_root: bool,
    /// The arguments, quoted for a shell.
    words: String,
}

impl NextCommand {
    pub fn new(words: impl Into<String>) -> Self {
        Self { needs_root: false, words: words.into() }
    }

    pub fn on(result: &Path, words: &str) -> Self {
        Self::new(format!("-r {} {words}", quoted(&printable(&result.to_string_lossy()))))
    }

    pub fn as_root(self) -> Self {
        Self { needs_root: true, ..self }
    }

    pub fn for_terminal(&self) -> String {
        self.calling(CALLED_AS.get().map_or(NAME, String::as_str))
    }

    fn calling(&self, program: &str) -> String {
        format!("{}{program} {}", if self.needs_root { "sudo " } else { "" }, self.words)
    }
}

/// How isobench is called for one result.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// The result's path, quoted for a shell.
    file: String,
    in_lab: bool,
    /// The flags that choose the disk and the profile, except `--lab` and `--quick`.
    flags: Vec<String>,
    pub is_quick: bool,
}

impl Invocation {
    /// Recovers the flags that the result itself records.
    pub fn of(job: &Job, file: Option<&str>) -> Self {
        let lab_disk = job.origin().and_then(|origin| origin.lab_disk);
        let named = lab_disk.filter(|disk| *disk != LabDisk::default());
        Self {
            file: file.map_or_else(|| "FILE".to_owned(), quoted),
            in_lab: lab_disk.is_some(),
            flags: named.iter().map(|disk| format!("--lab-disk {disk}")).collect(),
            is_quick: job.profile().name.is_quick(),
        }
    }

    /// Adds these flags, each with its value if it has one.
    pub fn with(mut self, flags: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        self.flags.extend(flags.into_iter().map(|(flag, value)| match value.is_empty() {
            true => flag.to_owned(),
            false => format!("{flag} {}", quoted(&value)),
        }));
        self
    }

    pub fn reading(&self, command: &str) -> NextCommand {
        NextCommand::new(format!("-r {} {command}", self.file))
    }

    /// A command that adds to the file.
    pub fn measuring(&self, command: &str) -> NextCommand {
        self.anew(&self.reading(command).words)
    }

    /// A command that makes a file of its own. Some flags are taken only before the command.
    pub fn anew(&self, command: &str) -> NextCommand {
        let flags = self.flags.iter().map(String::as_str).chain(self.is_quick.then_some("--quick"));
        let words: Vec<&str> =
            self.in_lab.then_some("--lab").into_iter().chain(flags).chain([command]).collect();
        NextCommand { needs_root: !self.in_lab, words: words.join(" ") }
    }
}

/// Quotes `name` so that a shell takes it as one word, and isobench does not take it for a flag.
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
