//! The settings of one unit: as a drop-in, and against its cgroup.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use isobench_linux::journal::{Change, DiskRef};
use isobench_linux::limits::{BFQ_WEIGHT, LATENCY, MAX};
use isobench_linux::systemd::DROP_IN;
use isobench_model::parse::{self, BadValue};
use isobench_model::scenario::Weights;
use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;
use isobench_telemetry::counters::{keyed, labelled};
use serde::{Deserialize, Serialize};

use super::path::UnitPath;
use crate::machine::Machine;

pub(crate) const NOTE: &str = "# Written by `isobench protect`; `isobench restore` removes it.\n";
pub(crate) const EXPORT_NOTE: &str = "# Written by `isobench protect -o`.\n";
/// These have systemd-oomd end a unit once it has mostly waited for memory for 30 seconds, or when swap is nearly full.
const OOMD_SETTINGS: [&str; 3] =
    ["ManagedOOMMemoryPressure=kill", "ManagedOOMMemoryPressureLimit=50%", "ManagedOOMSwap=kill"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitSettings {
    pub path: UnitPath,
    pub weights: Option<Weights>,
    pub memory_low: Option<MemoryLow>,
    pub(crate) limits: Vec<DiskLimit>,
    /// systemd works this out from the IO weight, so it has no line of its own.
    pub(crate) bfq_weight: Option<u32>,
    pub(crate) memory_high: Option<Bytes>,
    /// Whether systemd-oomd may end the unit.
    pub(crate) is_killable: bool,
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
    pub file: &'static str,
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

    fn file(self) -> &'static str {
        if self == Self::Target { LATENCY } else { MAX }
    }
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
    pub(crate) fn new(path: UnitPath) -> Self {
        Self {
            path,
            weights: None,
            memory_low: None,
            limits: Vec::new(),
            bfq_weight: None,
            memory_high: None,
            is_killable: false,
        }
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
        weights
            .chain(self.memory_low.map(|low| format!("MemoryLow={}", show(low))))
            .chain(limits)
            .chain(self.memory_high.map(|high| format!("MemoryHigh={}", high.0)))
            .chain(OOMD_SETTINGS.into_iter().filter(|_| self.is_killable).map(str::to_owned))
            .collect()
    }

    /// The path and the text of the unit's drop-in under one of systemd's folders.
    pub(crate) fn drop_in(&self, folder: &str, is_export: bool) -> (PathBuf, String) {
        let (note, lines) = (if is_export { EXPORT_NOTE } else { NOTE }, self.lines(|low| low.to_string()));
        let path = Path::new(folder).join(format!("{}.d", self.path.name())).join(DROP_IN);
        (path, format!("{note}[{}]\n{}\n", self.path.section(), lines.join("\n")))
    }

    /// The unit's settings on one line, with the protected memory rounded.
    pub fn summary(&self) -> String {
        self.lines(|low| if let MemoryLow::Size(size) = low { size.to_string() } else { low.to_string() })
            .join(" ")
    }

    pub(crate) fn limits_to_undo(&self) -> impl Iterator<Item = Change> {
        self.limits.iter().filter_map(|DiskLimit { kind, disk, .. }| {
            Some(Change::Limit {
                cgroup: self.path.to_string().into(),
                file: kind.file().to_owned(),
                disk: disk.clone()?,
            })
        })
    }

    /// A unit that does not run has no differences. A running unit's weight counts as it is on `disks`.
    pub(crate) fn differences(&self, disks: &[&Disk], machine: &Machine) -> Vec<Difference> {
        let (cgroup, mut all) = (machine.cgroup(&self.path), Vec::new());
        let mut compare = |file: &'static str, wanted: String, pick: &dyn Fn(&str) -> Option<String>| {
            let found = cgroup.get(file).ok().map(|text| pick(&text).unwrap_or_else(|| "nothing".to_owned()));
            // A kernel may lack the CPU's controller.
            if found.as_ref().map_or(file != "cpu.weight", |found| *found != wanted) {
                all.push(Difference { file, found, wanted });
            }
        };
        let whole = |text: &str| Some(text.to_owned());
        let weight = |text: &str, wanted: u32| {
            let overrides = disks.iter().filter_map(|disk| keyed(text, &disk.number.to_string()));
            overrides
                .chain(keyed(text, "default"))
                .max_by_key(|found| *found != u64::from(wanted))
                .map(|found| found.to_string())
        };
        if let Some(Weights { io, cpu }) = self.weights {
            compare("io.weight", io.to_string(), &|text| weight(text, io));
            compare("cpu.weight", cpu.to_string(), &whole);
        }
        self.bfq_weight
            .into_iter()
            .for_each(|bfq| compare(BFQ_WEIGHT, bfq.to_string(), &|text| weight(text, bfq)));
        for DiskLimit { kind, disk, value, .. } in &self.limits {
            let Some(disk) = disk.as_ref().and_then(|known| known.find_in(&machine.disks, true)) else {
                continue;
            };
            let pick = |text: &str| labelled::<String>(text, &disk.number.to_string(), &kind.to_string());
            compare(kind.file(), format!("{kind}={value}"), &|text| Some(format!("{kind}={}", pick(text)?)));
        }
        self.memory_low.into_iter().for_each(|low| compare("memory.low", low.to_string(), &whole));
        self.memory_high.into_iter().for_each(|high| compare("memory.high", high.0.to_string(), &whole));
        // The cgroup is looked for last, since the unit may have stopped meanwhile.
        if cgroup.path().exists() { all } else { Vec::new() }
    }
}
