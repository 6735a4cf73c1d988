//! The settings of one unit: as a drop-in, and against its cgroup.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use isobench_linux::journal::{Change, DiskRef};
use isobench_linux::limits::{BFQ_WEIGHT, LATENCY, MAX};
use isobench_linux::systemd::DROP_IN;
use isobench_linux::udev::rule::CgroupLine;
use isobench_model::control::bfq_weight;
use isobench_model::parse::{self, BadValue};
use isobench_model::scenario::Weights;
use isobench_model::units::Bytes;
use isobench_names::Name;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;
use isobench_telemetry::counters::keyed;
use serde::{Deserialize, Serialize};

use super::target::{BACKGROUND_SLICE, Target};
use crate::machine::Machine;

pub(crate) const NOTE: &str = "# Written by `isobench protect`; `isobench restore` removes it.\n";
pub(crate) const EXPORT_NOTE: &str = "# Written by `isobench protect -o`.\n";
pub(super) const DEVICE_WEIGHT: &str = "IODeviceWeight";
/// These have systemd-oomd end a unit that keeps waiting for memory, or when swap is nearly full. A leak that is held
/// at its `MemoryHigh=` still runs for much of the time, so it would never reach oomd's usual limit.
const OOMD_SETTINGS: [&str; 3] =
    ["ManagedOOMMemoryPressure=kill", "ManagedOOMMemoryPressureLimit=25%", "ManagedOOMSwap=kill"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitSettings {
    pub path: Target,
    pub weights: Option<Weights>,
    pub memory_low: Option<MemoryLow>,
    pub(crate) limits: Vec<DiskLimit>,
    /// systemd works this out from the IO weight, so it has no line of its own.
    pub(crate) bfq_weight: Option<u32>,
    pub(crate) memory_high: Option<Bytes>,
    /// Whether systemd-oomd may end the unit.
    pub(crate) is_killable: bool,
    /// The admin's values that protect more than ours, and that the drop-in therefore leaves alone.
    #[serde(default)]
    pub(crate) kept: BTreeMap<Knob, u64>,
    /// A followed target does not stand for the cgroups that these names fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) except: Vec<Name>,
}

/// A setting for which any value will do that is at least as strong as ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Knob {
    IoWeight,
    CpuWeight,
    MemoryLow,
}

impl Knob {
    pub fn setting(self) -> &'static str {
        match self {
            Self::IoWeight => "IOWeight",
            Self::CpuWeight => "CPUWeight",
            Self::MemoryLow => "MemoryLow",
        }
    }

    pub fn file(self) -> &'static str {
        match self {
            Self::IoWeight => "io.weight",
            Self::CpuWeight => "cpu.weight",
            Self::MemoryLow => "memory.low",
        }
    }

    pub fn default_value(self) -> u64 {
        if self == Self::MemoryLow { 0 } else { DEFAULT_WEIGHT.into() }
    }

    pub fn show(self, value: u64) -> String {
        match (self, value) {
            (Self::MemoryLow, u64::MAX) => "infinity".to_owned(),
            (Self::MemoryLow, _) => Bytes(value).to_string(),
            _ => value.to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryLow {
    #[display("{}", _0.0)]
    Size(Bytes),
    /// A percentage of the machine's memory.
    #[display("{_0}%")]
    Percent(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DiskLimit {
    pub kind: LimitKind,
    /// The path by which the drop-in names the disk.
    pub device: String,
    /// An export knows no disk.
    pub disk: Option<DiskRef>,
    pub value: u64,
}

/// The names are the keys of `io.max` and `io.latency`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub(crate) enum LimitKind {
    Rbps,
    Wbps,
    Riops,
    Wiops,
    Target,
}

/// A file of a running unit's cgroup that is not as its settings have it.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}, and not {wanted}", found.as_ref().map_or(format!("no {file}"), |found| format!("{found} in {file}")))]
pub struct Difference {
    pub file: String,
    pub found: Option<String>,
    pub wanted: String,
}

impl LimitKind {
    /// The name of systemd's setting for this limit.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Rbps => "IOReadBandwidthMax",
            Self::Wbps => "IOWriteBandwidthMax",
            Self::Riops => "IOReadIOPSMax",
            Self::Wiops => "IOWriteIOPSMax",
            Self::Target => "IODeviceLatencyTargetSec",
        }
    }

    pub fn file(self) -> &'static str {
        if self == Self::Target { LATENCY } else { MAX }
    }
}

/// The value in a file that holds one, or its default if it has one for each disk too.
pub(super) fn number(text: &str) -> Option<u64> {
    if text == "max" { Some(u64::MAX) } else { text.parse().ok().or(keyed(text, "default")) }
}

impl FromStr for MemoryLow {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let read = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            // A small bare number was meant in some unit.
            None => {
                parse::size(text).ok().filter(|size| size.0 == 0 || *size >= Bytes::mib(1)).map(Self::Size)
            }
        };
        read.ok_or_else(|| {
            BadValue::new(text, "a size of 1M or more, such as 4G, a whole percentage such as 25%, or 0")
        })
    }
}

impl UnitSettings {
    pub fn new(path: Target) -> Self {
        Self {
            path,
            weights: None,
            memory_low: None,
            limits: Vec::new(),
            bfq_weight: None,
            memory_high: None,
            is_killable: false,
            kept: BTreeMap::new(),
            except: Vec::new(),
        }
    }

    /// Whether the unit is to get more than its siblings, and not less.
    pub fn is_favoured(&self) -> bool {
        self.weights.is_none_or(|weights| weights.io > DEFAULT_WEIGHT)
    }

    /// A pod's CPU weight follows from its requests, and is the kubelet's.
    pub(crate) fn takes_cpu_weight(&self) -> bool {
        !self.path.followed().is_some_and(Name::is_in_kubernetes)
    }

    /// The weakest values that the unit may have. Only a machine turns a percentage of memory into one.
    pub(super) fn bounds(&self) -> Vec<(Knob, u64)> {
        let weights = self
            .weights
            .iter()
            .flat_map(|weights| [(Knob::IoWeight, weights.io.into()), (Knob::CpuWeight, weights.cpu.into())]);
        let low = if let Some(MemoryLow::Size(size)) = self.memory_low {
            Some((Knob::MemoryLow, size.0))
        } else {
            None
        };
        weights.chain(low).collect()
    }

    pub(super) fn is_met(&self, knob: Knob, wanted: u64, found: u64) -> bool {
        if knob == Knob::MemoryLow || self.is_favoured() { found >= wanted } else { found <= wanted }
    }

    /// The weights that the unit gets, with the admin's where those stay.
    pub fn effective_weights(&self) -> Option<Weights> {
        let of = |knob, ours| self.kept.get(&knob).and_then(|kept| u32::try_from(*kept).ok()).unwrap_or(ours);
        self.weights
            .map(|Weights { io, cpu }| Weights { io: of(Knob::IoWeight, io), cpu: of(Knob::CpuWeight, cpu) })
    }

    pub fn effective_memory_low(&self) -> Option<MemoryLow> {
        self.kept.get(&Knob::MemoryLow).map(|kept| MemoryLow::Size(Bytes(*kept))).or(self.memory_low)
    }

    /// What the unit's cgroup needs once a disk is there. `is_on_it` says whether a limit is on that disk.
    pub(crate) fn cgroup_lines(
        &self,
        has_bfq: bool,
        is_on_it: impl Fn(&DiskLimit) -> bool,
    ) -> Vec<CgroupLine> {
        let limits = self.limits.iter().filter(|limit| is_on_it(limit));
        let lines =
            limits.map(|DiskLimit { kind, value, .. }| (kind.file(), format!("%M:%m {kind}={value}")));
        let weights = self.effective_weights().filter(|_| has_bfq && self.bfq_weight.is_some());
        let bfq = weights.map(|weights| (BFQ_WEIGHT, bfq_weight(weights.io).to_string()));
        lines
            .chain(bfq)
            .filter(|_| self.path.is_unit())
            .map(|(file, line)| CgroupLine { cgroup: self.path.to_string(), file, line })
            .collect()
    }

    fn lines(&self, show: fn(MemoryLow) -> String) -> Vec<String> {
        let weights = self
            .weights
            .into_iter()
            .flat_map(|Weights { io, cpu }| [format!("IOWeight={io}"), format!("CPUWeight={cpu}")]);
        let limits = self.limits.iter().map(|DiskLimit { kind, device, value, .. }| {
            format!(
                "{}={device} {value}{}",
                kind.setting(),
                if *kind == LimitKind::Target { "us" } else { "" }
            )
        });
        let is_kept =
            |line: &String| self.kept.keys().any(|knob| line.split('=').next() == Some(knob.setting()));
        (self
            .path
            .is_moved()
            .then(|| format!("Slice={BACKGROUND_SLICE}"))
            .filter(|_| self.path.section() == "Service")
            .into_iter())
        .chain(weights)
        .chain(self.memory_low.map(|low| format!("MemoryLow={}", show(low))))
        .chain(limits)
        .chain(self.memory_high.map(|high| format!("MemoryHigh={}", high.0)))
        .chain(OOMD_SETTINGS.into_iter().filter(|_| self.is_killable).map(str::to_owned))
        .filter(|line| !is_kept(line) && (self.takes_cpu_weight() || !line.starts_with("CPUWeight=")))
        .collect()
    }

    /// The assignments that give a unit these settings.
    pub fn properties(&self) -> Vec<String> {
        self.lines(|low| low.to_string())
    }

    /// The path and the text of the unit's drop-in under one of systemd's folders.
    pub(crate) fn drop_in(&self, folder: &str, is_export: bool) -> (PathBuf, String) {
        let (note, lines) = (if is_export { EXPORT_NOTE } else { NOTE }, self.properties());
        let path = Path::new(folder).join(format!("{}.d", self.path.name())).join(DROP_IN);
        (path, format!("{note}[{}]\n{}\n", self.path.section(), lines.join("\n")))
    }

    /// The unit's settings on one line, with the protected memory rounded.
    pub fn summary(&self) -> String {
        self.lines(|low| if let MemoryLow::Size(size) = low { size.to_string() } else { low.to_string() })
            .join(" ")
    }

    /// The same, with the admin's values that stay.
    pub fn summary_with_kept(&self) -> String {
        let kept = self
            .kept
            .iter()
            .map(|(knob, value)| format!("{}={} (its own)", knob.setting(), knob.show(*value)));
        [self.summary()].into_iter().filter(|ours| !ours.is_empty()).chain(kept).collect::<Vec<_>>().join(" ")
    }

    /// The same, with what the unit has now after each setting.
    pub(crate) fn summary_against(&self, machine: &Machine) -> String {
        let in_files = if self.path.is_unit() {
            isobench_linux::unit_files::assignments(&machine.root, self.path.name())
        } else {
            Vec::new()
        };
        let cgroup = self.cgroups(machine).pop().map(|path| machine.cgroup(path));
        let with_old = |line: String| {
            let key = line.split('=').next().unwrap_or_default();
            let written = in_files.iter().rfind(|each| each.key == key).map(|each| each.value.as_str());
            let old = match self.bounds().into_iter().find(|(knob, _)| knob.setting() == key) {
                Some((knob, _)) => {
                    let in_force = cgroup.as_ref().and_then(|cgroup| number(&cgroup.get(knob.file()).ok()?));
                    knob.show(
                        in_force.or_else(|| machine.value_of(knob, written?)).unwrap_or(knob.default_value()),
                    )
                }
                None => written.filter(|value| !value.is_empty()).unwrap_or("not set").to_owned(),
            };
            if line == format!("{key}={old}") { line } else { format!("{line} (now {old})") }
        };
        let lines = self
            .lines(|low| if let MemoryLow::Size(size) = low { size.to_string() } else { low.to_string() });
        lines.into_iter().map(with_old).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn limits_to_undo(&self, machine: &Machine) -> Vec<Change> {
        if !self.path.is_unit() {
            return Vec::new();
        }
        let mut cgroups = self.cgroups(machine);
        cgroups.extend((!cgroups.contains(&self.path.to_string())).then(|| self.path.to_string()));
        let undo = |DiskLimit { kind, disk, .. }: &DiskLimit, cgroup: &String| {
            Some(Change::Limit { cgroup: cgroup.into(), file: kind.file().to_owned(), disk: disk.clone()? })
        };
        cgroups
            .iter()
            .flat_map(|cgroup| self.limits.iter().filter_map(move |limit| undo(limit, cgroup)))
            .collect()
    }
}
