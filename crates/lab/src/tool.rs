//! Finds and runs the host's programs so that none outlives us or touches the terminal.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

use crate::LabError;

pub struct Tool {
    pub name: &'static str,
    pub path: PathBuf,
}

impl Tool {
    /// Also looks in the sbin directories, which an ordinary user's PATH may lack.
    pub fn find(name: &'static str, remedy: &'static str) -> Result<Self, LabError> {
        let search = |folders| which::which_in_global(name, folders).ok()?.find(|path| path.is_absolute());
        let path = search(env::var_os("PATH")).or_else(|| search(Some("/usr/sbin:/sbin".into())));
        path.map(|path| Self { name, path }).ok_or(LabError::MissingTool { program: name, remedy })
    }

    /// A command that inherits `fds`, and that the kernel kills when the *thread* that spawns
    /// it ends. The caller keeps `fds` open until then.
    pub fn command(&self, fds: &[RawFd]) -> Command {
        let (parent, fds) = (getpid(), fds.to_vec());
        let tie_to_parent = move || -> io::Result<()> {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The parent may have died before the signal was armed.
            if getppid() != Some(parent) {
                return Err(Errno::SRCH.into());
            }
            for &fd in &fds {
                // SAFETY: the descriptor was open at the fork, and nothing here closes it.
                fcntl_setfd(unsafe { BorrowedFd::borrow_raw(fd) }, FdFlags::empty())?;
            }
            Ok(())
        };
        let mut command = Command::new(&self.path);
        command.stdin(Stdio::null()).process_group(0);
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(tie_to_parent) };
        command
    }

    /// Runs a command of this tool to its end and returns its stdout.
    pub fn run(&self, command: &mut Command) -> Result<String, LabError> {
        let output = command.output().map_err(LabError::file("run", &self.path))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let output = format!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status);
        Err(LabError::ToolFailed { program: self.name, output })
    }
}

/// How a tool names a file that it inherits. Such a name never needs quoting.
pub fn inherited_path(file: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_tool_opens_a_nameless_file_only_if_handed_it() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"text").unwrap();
        let cat = Tool::find("cat", "").unwrap();
        assert_eq!(cat.run(cat.command(&[file.as_raw_fd()]).arg(inherited_path(&file))).unwrap(), "text");
        let refused = cat.run(cat.command(&[]).arg(inherited_path(&file)));
        assert!(matches!(refused, Err(LabError::ToolFailed { .. })));
    }

    #[test]
    fn a_missing_tool_comes_with_its_remedy() {
        let error = Tool::find("no-such-program", "install it").err().unwrap();
        assert_eq!(error.to_string(), "no-such-program was not found: install it");
    }
}
