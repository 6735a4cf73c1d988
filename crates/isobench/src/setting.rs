//! Where a command measures and by which profile, worked out once from its flags.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use isobench_host::{Needs, Survey, fitting_memory_profile};
use isobench_linux::block::Disk;
use isobench_linux::journal::STATE_DIR;
use isobench_model::annex::{METHOD_VERSION, Origin, Provenance};
use isobench_model::profile::{MemoryProfile, Profile};
use isobench_model::units::Bytes;
use isobench_store as store;
use serde_json::Value;

use crate::cli::{Cli, MemProfile, UsageError};

/// An emulated machine with less memory than this is measured with the lab's sizes.
const SMALL_GUEST: Bytes = Bytes::mib(3584);

pub fn survey(cli: &Cli) -> Survey {
    let flags = &cli.inherited;
    Survey::take(flags.dir.as_deref().unwrap_or(Path::new(STATE_DIR)), flags.dev.as_deref())
}

pub fn check_lab_flags(cli: &Cli) -> Result<()> {
    if !cli.lab && (cli.lab_disk.is_some() || cli.lab_kernel.is_some() || cli.lab_accel.is_some()) {
        bail!(UsageError("--lab-disk, --lab-kernel and --lab-accel describe the lab; add --lab".to_owned()));
    }
    Ok(())
}

pub fn origin(cli: &Cli, quick: bool) -> Result<Origin> {
    check_lab_flags(cli)?;
    let host = (!cli.lab).then(|| survey(cli));
    let is_emulated =
        host.as_ref().is_none_or(|host| host.disk.as_ref().is_ok_and(|disk| disk.is_emulated()));
    let profile = profile(cli, host.as_ref().map(|host| host.meminfo.total), is_emulated, quick)?;
    Ok(Origin {
        provenance: if is_emulated { Provenance::Emulated } else { Provenance::Hardware },
        lab_disk: cli.lab.then(|| cli.lab_disk.unwrap_or_default()),
        host: host.and_then(|host| host.storage()),
        method_version: METHOD_VERSION,
        profile,
    })
}

/// What `tune` would take of this machine, for a disk that has no work directory yet.
pub fn needs_on(cli: &Cli, disk: &Disk) -> Result<Needs> {
    Ok(Needs::of(&profile(cli, Some(survey(cli).meminfo.total), disk.is_emulated(), cli.quick)?))
}

fn profile(cli: &Cli, host_memory: Option<Bytes>, is_emulated: bool, quick: bool) -> Result<Profile> {
    let memory = host_memory.and_then(|total| match cli.inherited.mem_profile {
        Some(MemProfile::Gib(gib)) => Some(MemoryProfile::of_machine(gib)),
        Some(MemProfile::Off) => Some(MemoryProfile::of_share(total)),
        None => (!is_emulated || total >= SMALL_GUEST).then(|| fitting_memory_profile(total)),
    });
    let mut profile = Profile::new(memory.is_none(), quick || cli.inherited.test);
    profile.memory = memory.unwrap_or(profile.memory);
    if let Some(margin) = cli.inherited.mem_margin.filter(|margin| *margin != MemoryProfile::STANDARD_MARGIN)
    {
        profile.memory.protected = profile.memory.share.scaled(1.0 - margin);
        profile.name = format!("{}-margin-{margin}", profile.name);
    }
    let Some(path) = &cli.profile_changes else { return Ok(profile) };
    changed(&profile, path).with_context(|| format!("cannot change the profile by {}", path.display()))
}

/// The new profile gets a name of its own, so that it is never taken for the old.
fn changed(profile: &Profile, path: &Path) -> Result<Profile> {
    let mut value = serde_json::to_value(profile)?;
    overlay(&mut value, serde_json::from_str(&store::read_text(path)?)?)?;
    let changed = Profile { name: format!("{}-changed", profile.name), ..serde_json::from_value(value)? };
    let (sizing, protection) = (changed.sizing, changed.protection);
    ensure!((0.5..0.999).contains(&sizing.refine_step), "refine_step must be from 0.5 to 0.999");
    ensure!(
        sizing.loops.min(protection.loops).min(changed.service.rps_max).min(changed.service.chunk_pages) > 0
            && changed.cliff.is_none_or(|cliff| cliff.trial_seconds > 0),
        "a count is 0"
    );
    Ok(changed)
}

fn overlay(base: &mut Value, changes: Value) -> Result<()> {
    let Value::Object(changes) = changes else {
        *base = changes;
        return Ok(());
    };
    for (key, change) in changes {
        overlay(base.get_mut(&key).with_context(|| format!("a profile has no {key:?}"))?, change)?;
    }
    Ok(())
}
