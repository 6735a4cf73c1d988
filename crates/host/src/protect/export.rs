//! The same set-up as files, for configuration management to install on other machines.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_document::printable;
use isobench_linux::systemd::{DROP_IN, DropIn, UNIT_FOLDERS};
use isobench_linux::udev::rule::{self, Selector};
use isobench_model::iocost::Setting;
use isobench_model::recipe::Recipe;
use isobench_model::volume::Volume;
use isobench_telemetry::KernelError;
use isobench_telemetry::pseudo_file::under;

use super::arrangement::Arrangement;
use crate::HostError;
use crate::apply::{holds, write_with_folders};

pub(super) const NOTE: &str = "# Written by `isobench protect -o`.\n";
/// It sorts after the rule of systemd's iocost helper, and so has the last word.
const RULES: &str = "/etc/udev/rules.d/99-isobench.rules";

pub struct Rule {
    pub disks: Selector,
    pub setting: Setting,
    pub source: String,
    recipe: Recipe,
}

impl Rule {
    pub fn new(disks: Selector, setting: Setting, source: String) -> Self {
        Self { disks, setting, source, recipe: Recipe::of(&setting) }
    }

    pub fn of_volume(disks: Selector, volume: Volume, has_background: bool) -> Self {
        let (params, recipe) = volume.set_up(has_background);
        Self { disks, setting: Setting::User(params), source: volume.to_string(), recipe }
    }

    /// Gives the background units their limits. A unit file can name a disk only by a path.
    pub fn limit(&self, arrangement: &mut Arrangement) -> Result<(), HostError> {
        if let Selector::Kernel(name) | Selector::Link(name) = &self.disks {
            return arrangement.limit_elsewhere(&format!("/dev/{name}"), &self.recipe);
        }
        if arrangement.has_background() && self.recipe.write_limit().is_some() {
            arrangement.warnings.push(format!(
                "on {}, commits on ext4 can wait for the background's writeback; the limit that prevents it needs -D",
                self.disks
            ));
        }
        Ok(())
    }
}

/// A disk of another machine: its kernel name, or a link under `/dev`.
pub fn disk_named(name: &str) -> Result<Selector, HostError> {
    let short = name.trim().trim_start_matches("/dev/");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:+/=@".contains(c);
    match short.contains('/') {
        _ if short.is_empty() || short.starts_with('/') || !short.chars().all(is_plain) => {
            Err(HostError::Refused(format!(
                "{name:?} is not a disk's name; give -D one such as nvme0n1, or a link such as /dev/disk/by-id/NAME"
            )))
        }
        true => Ok(Selector::Link(short.to_owned())),
        false => Ok(Selector::Kernel(short.to_owned())),
    }
}

pub struct Export {
    /// Each with its text.
    pub files: Vec<(PathBuf, String)>,
    /// Drop-ins of an earlier export, for units that this one leaves alone.
    pub stale: Vec<PathBuf>,
}

impl Export {
    /// `folder` stands for `/`.
    pub fn new(folder: &Path, arrangement: &Arrangement, rules: &[Rule]) -> Self {
        let place = |unit: &str| under(folder, UNIT_FOLDERS[0]).join(format!("{unit}.d")).join(DROP_IN);
        let mut files: Vec<_> =
            arrangement.units.iter().map(|unit| (place(unit.path.name()), unit.drop_in(NOTE))).collect();
        let of_rule = |Rule { disks, setting, source, recipe }: &Rule| {
            // A backslash at a comment's end would join the next line to it.
            format!(
                "\n# {}.\n{}",
                printable(&format!("For {disks}, from {source}")),
                rule::exported(disks, setting, recipe)
            )
        };
        files.push((under(folder, RULES), NOTE.to_owned() + &rules.iter().map(of_rule).collect::<String>()));
        let earlier = DropIn::all(folder).into_iter().filter(|drop_in| drop_in.text.starts_with(NOTE));
        let stale = earlier
            .map(|drop_in| drop_in.path)
            .filter(|path| files.iter().all(|(new, _)| new != path))
            .collect();
        Self { files, stale }
    }

    pub fn is_written(&self) -> bool {
        self.stale.is_empty() && self.files.iter().all(|(path, text)| holds(path, text))
    }

    pub fn write(&self) -> Result<(), HostError> {
        for (path, text) in self.files.iter().filter(|(path, text)| !holds(path, text)) {
            write_with_folders(path, text)?;
        }
        for path in &self.stale {
            fs::remove_file(path)
                .map_err(|cause| KernelError::call(format!("remove {}", path.display()), cause))?;
            let _ = path.parent().map(fs::remove_dir);
        }
        Ok(())
    }
}
