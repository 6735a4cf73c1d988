//! Where a command measures and by which profile, worked out once from its flags.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use isobench_linux::memory::Meminfo;
use isobench_results::annex::{METHOD_VERSION, Origin, Provenance};
use isobench_results::file;
use isobench_results::profile::{MemoryProfile, Profile};
use serde_json::Value;

use crate::cli::{Cli, MemProfile, UsageError};

pub fn origin(cli: &Cli, quick: bool) -> Result<Origin> {
    if !cli.lab && (cli.lab_disk.is_some() || cli.lab_kernel.is_some() || cli.lab_accel.is_some()) {
        bail!(UsageError("--lab-disk, --lab-kernel and --lab-accel describe the lab; add --lab".to_owned()));
    }
    let mut profile = with_memory_flags(Profile::new(cli.lab, quick || cli.inherited.test), cli)?;
    if let Some(path) = &cli.profile_changes {
        profile = changed(&profile, path)
            .with_context(|| format!("cannot change the profile by {}", path.display()))?;
    }
    Ok(Origin {
        provenance: if cli.lab { Provenance::Emulated } else { Provenance::Hardware },
        lab_disk: cli.lab.then(|| cli.lab_disk.unwrap_or_default()),
        method_version: METHOD_VERSION,
        profile,
    })
}

fn with_memory_flags(mut profile: Profile, cli: &Cli) -> Result<Profile> {
    profile.memory = match cli.inherited.mem_profile.filter(|_| !cli.lab) {
        Some(MemProfile::Gib(gib)) => MemoryProfile::of_machine(gib),
        Some(MemProfile::Off) => MemoryProfile::of_share(Meminfo::read()?.total),
        None => profile.memory,
    };
    if let Some(margin) = cli.inherited.mem_margin.filter(|margin| *margin != MemoryProfile::STANDARD_MARGIN)
    {
        profile.memory.protected = profile.memory.share.scaled(1.0 - margin);
        profile.name = format!("{}-margin-{margin}", profile.name);
    }
    Ok(profile)
}

/// The new profile gets a name of its own, so that it is never taken for the old.
fn changed(profile: &Profile, path: &Path) -> Result<Profile> {
    let mut value = serde_json::to_value(profile)?;
    overlay(&mut value, serde_json::from_str(&file::read_text(path)?)?)?;
    let changed = Profile { name: format!("{}-changed", profile.name), ..serde_json::from_value(value)? };
    let (sizing, protection) = (changed.sizing, changed.protection);
    ensure!((0.5..0.999).contains(&sizing.refine_step), "refine_step must be from 0.5 to 0.999");
    ensure!(
        sizing.loops.min(protection.loops).min(changed.service.rps_max).min(changed.service.chunk_pages) > 0,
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
