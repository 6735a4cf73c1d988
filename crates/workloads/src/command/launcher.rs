//! Starts a script as an unprivileged user.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown, fchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use isobench_model::load::{Account, Shell};
use rustix::process::{Gid, Uid, chdir};
use rustix::thread::{set_no_new_privs, set_thread_gid, set_thread_groups, set_thread_uid};

use super::output::Output;
use crate::WorkloadError;

/// A script gets only these variables of root's environment.
const INHERITED: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];

pub(crate) struct Launcher {
    shell: Shell,
    /// The script's folder, which is on the disk under test and belongs to the user.
    scratch: PathBuf,
    procs: Option<File>,
    pub output: Output,
}

impl Launcher {
    pub fn new(shell: Shell, dir: &Path, output: Output) -> Result<Self, WorkloadError> {
        let Account { uid, gid, .. } = shell.account;
        let prepare = || {
            DirBuilder::new().mode(0o700).recursive(true).create(dir)?;
            chown(dir, Some(uid), Some(gid))?;
            // Programs go by whole paths. The others' files there stay closed to the user.
            dir.parent()
                .map(|above| fs::set_permissions(above, Permissions::from_mode(0o711)))
                .transpose()?;
            // Otherwise the script could not open /dev/stdout.
            fchown(&output.input, Some(uid), None)?;
            fs::canonicalize(dir)
        };
        let scratch = prepare().map_err(|cause| WorkloadError::new("prepare its folder", cause))?;
        Ok(Self { shell, scratch, procs: None, output })
    }

    /// Has scripts run in the cgroup of `procs`, and not in that of this process.
    pub fn into_cgroup(self, procs: &Path) -> Result<Self, WorkloadError> {
        let file = File::options()
            .write(true)
            .open(procs)
            .map_err(|cause| WorkloadError::on("open", procs, cause))?;
        Ok(Self { procs: Some(file), ..self })
    }

    pub fn spawn(&self, script: &str) -> Result<Child, WorkloadError> {
        let Shell { account, folder: own_folder, is_folder_optional, environment, .. } = &self.shell;
        let spawn = || {
            let mut command = Command::new("/bin/sh");
            command.args(["-ec", script]).env_clear();
            command.envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            command.envs(["HOME", "ISOBENCH_SCRATCH"].map(|name| (name, &self.scratch)));
            command.envs(["USER", "LOGNAME"].map(|name| (name, &account.name))).envs(environment);
            command
                .stdin(Stdio::null())
                .stdout(self.output.input.try_clone()?)
                .stderr(self.output.input.try_clone()?);
            let procs = self.procs.as_ref().map(File::try_clone).transpose()?;
            let c_string = |path: &PathBuf| CString::new(path.as_os_str().as_encoded_bytes());
            let (scratch, own_folder) =
                (c_string(&self.scratch)?, own_folder.as_ref().map(c_string).transpose()?);
            let is_optional = *is_folder_optional;
            let (uid, gid) = (Uid::from_raw(account.uid), Gid::from_raw(account.gid));
            let groups: Vec<Gid> = account.groups.iter().copied().map(Gid::from_raw).collect();
            let become_user = move || -> io::Result<()> {
                procs.as_ref().map(|mut procs| procs.write_all(b"0")).transpose()?;
                chdir(&*scratch)?;
                set_thread_groups(&groups)?;
                set_thread_gid(gid)?;
                set_thread_uid(uid)?;
                // Entered as root, a folder would open all below it that its parents keep from the user.
                own_folder
                    .as_deref()
                    .map_or(Ok(()), chdir)
                    .or_else(|cause| if is_optional { Ok(()) } else { Err(cause) })?;
                Ok(set_no_new_privs(true)?)
            };
            // SAFETY: the closure makes only system calls, and allocates nothing. The child has one thread.
            unsafe { command.pre_exec(become_user) }.spawn()
        };
        let (action, folder) =
            (format!("run /bin/sh as {} in", account.name), own_folder.as_ref().unwrap_or(&self.scratch));
        spawn().map_err(|cause| WorkloadError::on(&action, folder, cause))
    }

    pub fn succeeds(&self, script: &str) -> Result<bool, WorkloadError> {
        let status = self.spawn(script)?.wait().map_err(|cause| WorkloadError::new("wait for it", cause))?;
        Ok(status.success())
    }
}
