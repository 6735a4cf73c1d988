//! One `tune` on a volume, with its result on the stick.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};
use isobench_host::SCRATCH_PREFIX;
use isobench_linux::volume::{Filesystem, Mounted, Volume};
use isobench_store as store;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file;

use crate::options::Options;
use crate::unfinished::Unfinished;

/// ext4 records the mount point, which tells our own cut-off run from a system that is asleep.
pub const MOUNT_POINT: &str = "/isobench-disk";
/// The log is kept in memory, since FAT does not survive a power cut while a file grows.
const LOG: &str = "/tmp/tune.log";
const WORK_FOLDER: &str = "isobench-work";

#[derive(Clone)]
pub struct TestVolume {
    pub disk: Disk,
    pub volume: Volume,
    pub filesystem: Filesystem,
}

impl TestVolume {
    /// Mounting also removes what a run that was cut off left, as the undo journal went with the power.
    pub fn mount_and_tidy(&self) -> Result<Mounted> {
        let kind = self.filesystem.kind;
        let mounted = self.volume.mount(kind.name(), MOUNT_POINT.as_ref(), kind.measuring_options())?;
        remove_scratch(&mounted.path().join(WORK_FOLDER))
            .with_context(|| format!("cannot tidy {WORK_FOLDER} on {}", self.volume.name))?;
        Ok(mounted)
    }

    pub fn tune(&self, stick: &Mounted, options: &Options, mut run: Unfinished) -> Result<()> {
        let disk = self.mount_and_tidy()?;
        let (result, page) = (run.file("json.gz"), run.file("html"));
        run.is_running = true;
        run.save()?;
        let isobench = || -> Result<Command> {
            let mut command = Command::new(env::current_exe()?);
            // The commands that a run suggests are for another machine, where the program is not `/init`.
            command.arg0("isobench").current_dir(stick.path()).arg("--result").arg(&result);
            Ok(command)
        };
        let mut tune = isobench()?;
        tune.arg("--logfile").arg(LOG).args(["--yes", "--dir"]).arg(disk.path().join(WORK_FOLDER));
        // The result is for other machines, so this kernel's MGLRU is beside the point.
        let status =
            tune.args(["tune", "--no-mglru"]).args(&options.words).status().context("cannot start tune")?;
        if status.code().is_none() {
            // A run that was killed outright has left its swap file in use.
            isobench()?.arg("restore").output()?;
        }
        keep_log(&run.file("log"))?;
        // Even a disk that no solution protects has its page.
        if status.success() || page.exists() {
            let pdf = isobench()?.args(["report", "--output"]).arg(run.file("pdf")).output()?;
            if !pdf.status.success() {
                isobench_tui::notice(&format!(
                    "no PDF was written: {}",
                    String::from_utf8_lossy(&pdf.stderr).trim()
                ));
            }
            isobench_tui::log(&format!(
                "\nFinished. The stick holds results/{}.json.gz and its reports.",
                run.name()
            ));
            return run.remove();
        }
        if !result.exists() {
            return run.remove();
        }
        isobench_tui::log(&format!("\n{} is unfinished. The menu offers to go on with it.", run.name()));
        run.is_running = false;
        run.save()
    }
}

fn keep_log(path: &Path) -> Result<()> {
    let parts = [path, LOG.as_ref()].map(|part| fs::read(part).unwrap_or_default());
    let _ = fs::remove_file(LOG);
    Ok(store::replace(path, |out| out.write_all(&parts.concat()))?)
}

/// The folder is somebody else's unless it holds nothing but ours.
fn remove_scratch(work: &Path) -> io::Result<()> {
    match fs::symlink_metadata(work) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Ok(found) if found.is_dir() => {}
        found => return found.and(Err(io::Error::other("it is not a folder; rename it"))),
    }
    let (ours, theirs): (Vec<_>, Vec<_>) = pseudo_file::entries(work)
        .into_iter()
        .partition(|path| pseudo_file::name_of(path).starts_with(SCRATCH_PREFIX));
    ours.iter().try_for_each(fs::remove_dir_all)?;
    if theirs.is_empty() { fs::remove_dir(work) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use isobench_host::SCRATCH_PREFIX;
    use isobench_telemetry::pseudo_file;

    use crate::run::{fs, remove_scratch};

    #[test]
    fn tidying_takes_only_our_own_files_and_follows_no_link() {
        let root = tempfile::tempdir().unwrap();
        let [work, link] = ["work", "link"].map(|name| root.path().join(name));
        let scratch = work.join(format!("{SCRATCH_PREFIX}1"));
        fs::create_dir_all(scratch.join("deep")).unwrap();
        fs::write(work.join("notes"), "").unwrap();
        symlink(&work, &link).unwrap();
        assert!(remove_scratch(&link).is_err() && scratch.exists());
        remove_scratch(&work).unwrap();
        assert_eq!(pseudo_file::entries(&work), [work.join("notes")]);
        fs::remove_file(work.join("notes")).unwrap();
        remove_scratch(&work).unwrap();
        assert!(!work.exists());
    }
}
