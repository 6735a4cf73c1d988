//! Where a disk's parameters came from, and what they are meant to be.

use std::path::Path;

use isobench_linux::journal::Change;
use isobench_linux::udev::Persistence;
use isobench_linux::udev::rule::WANTED;
use isobench_model::given::Form;
use isobench_model::iocost::{IocostState, Setting};
use isobench_model::volume::Volume;
use isobench_telemetry::block::{Disk, udev};
use isobench_telemetry::pseudo_file::under;

const EXPORTED: &str = "a udev rule from `isobench protect -o`";

/// What isobench last put in force, or had udev put in force.
#[derive(Clone, Debug)]
pub struct Intent {
    pub lines: [String; 2],
    pub source: String,
    /// The caps that the lines were worked out from, if any.
    pub volume: Option<Volume>,
}

impl Intent {
    /// `journal` has each change with whether it is of this boot.
    pub fn of(root: &Path, disk: &Disk, journal: &[(Change, bool)]) -> Option<Self> {
        let mut files = disk.identity.iter().flat_map(Persistence::paths);
        let is_persisted = files.any(|path| under(root, path).exists());
        let applied = journal.iter().rev().find_map(|(change, same_boot)| {
            let Change::Iocost { disk: known, applied: Some(setting), source, volume, .. } = change else {
                return None;
            };
            let holds = (*same_boot || is_persisted) && known.find(root, *same_boot)?.number == disk.number;
            let source = source.clone().unwrap_or_else(|| "`isobench apply`".to_owned());
            holds.then(|| Self { lines: setting.lines(), source, volume: *volume })
        });
        applied.or_else(|| {
            let wanted = udev::properties(root, disk).remove(WANTED)?;
            let (model, qos) = wanted.split_once(';')?;
            Some(Self {
                lines: [model.to_owned(), qos.to_owned()],
                source: EXPORTED.to_owned(),
                volume: None,
            })
        })
    }

    pub fn is_met_by(&self, state: &IocostState) -> bool {
        state.setting().is_some_and(|setting| setting.lines() == self.lines)
    }
}

/// `None` while iocost is off.
pub fn source(root: &Path, disk: &Disk, state: &IocostState, intent: Option<&Intent>) -> Option<String> {
    let of_hwdb = || {
        let text: String =
            udev::properties(root, disk).iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        let solutions = Form::Hwdb.read(&text).ok()?.pop()?.solutions;
        // Reading an entry lengthens its period, which systemd's helper does not.
        let in_force = Setting::User(state.active()?.with_safe_period()).lines();
        let (name, _) = solutions.iter().find(|(_, params)| Setting::User(*params).lines() == in_force)?;
        Some(format!("the {name} solution of systemd's hwdb"))
    };
    Some(match (state.setting()?, intent.filter(|intent| intent.is_met_by(state))) {
        (Setting::Auto, _) => "the kernel's own model".to_owned(),
        (_, Some(intent)) => intent.source.clone(),
        (_, None) => of_hwdb().unwrap_or_else(|| "an unknown source, such as a script".to_owned()),
    })
}
