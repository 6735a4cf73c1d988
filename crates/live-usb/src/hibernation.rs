//! A system that is hibernated to a swap file expects all its filesystems as it left them.

use anyhow::{Result, ensure};
use isobench_linux::volume::{Content, FilesystemKind, Volume};

use crate::menu::Candidate;
use crate::run::MOUNT_POINT;

/// Fails if any disk has such a file, so that `chosen` must not be written.
pub fn rule_out(candidates: &[Candidate], chosen: &Volume) -> Result<()> {
    let mut found = Vec::new();
    for volume in candidates.iter().flat_map(|candidate| &candidate.volumes) {
        let Content::Filesystem(filesystem) = &volume.content else { continue };
        if filesystem.kind == FilesystemKind::Ext4 && filesystem.left_mounted_on.is_none() {
            continue;
        }
        match volume.hibernation_files(filesystem.kind, MOUNT_POINT.as_ref()) {
            Ok(files) => found.extend(files.iter().map(|file| format!("{file:?} on {}", volume.name))),
            Err(error) if volume.name == chosen.name => return Err(error.into()),
            Err(error) => isobench_tui::notice(&format!("a hibernated system may go unseen: {error}")),
        }
    }
    ensure!(
        found.is_empty(),
        "nothing was written, since a system is hibernated in {}; wake it and shut it down",
        found.join(", ")
    );
    Ok(())
}
