//! Which unit gets which weights and memory protection.
//!
//! A weight counts only among siblings, and `memory.low` is capped by every ancestor.

use std::collections::BTreeMap;
use std::str::FromStr;

use isobench_linux::journal::DiskRef;
use isobench_model::parse::{self, BadValue};
use isobench_model::profile::MemoryProfile;
use isobench_model::scenario::Weights;
use isobench_model::units::Bytes;
use serde::Serialize;

use super::unit::UnitPath;
use crate::HostError;

/// Against systemd's default of 100, this is the ratio that is measured.
const OVER_ALL_ELSE: Weights = Weights { io: 1000, cpu: 1000 };
/// systemd-oomd ends such a unit once it has mostly waited for memory for 30 seconds, or when swap is nearly full.
const OOMD_SETTINGS: [&str; 3] =
    ["ManagedOOMMemoryPressure=kill", "ManagedOOMMemoryPressureLimit=50%", "ManagedOOMSwap=kill"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum MemoryLow {
    #[display("{}", _0.0)]
    Size(Bytes),
    /// Of the machine's memory.
    #[display("{_0}%")]
    Percent(u32),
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

impl MemoryLow {
    /// The share of memory that is protected when a disk is measured, parted among the services.
    fn as_measured(services: usize) -> Self {
        Self::Percent((100.0 * MemoryProfile::protected_share() / services as f64).max(1.0) as u32)
    }

    fn times(self, count: u32) -> Self {
        match self {
            Self::Size(size) => Self::Size(Bytes(size.0.saturating_mul(count.into()))),
            Self::Percent(percent) => Self::Percent((percent * count).min(100)),
        }
    }

    pub(super) fn of(self, memory: Bytes) -> Bytes {
        match self {
            Self::Size(size) => size,
            Self::Percent(percent) => memory.scaled(f64::from(percent) / 100.0),
        }
    }
}

#[derive(Clone, Debug)]
pub struct UnitSettings {
    pub path: UnitPath,
    pub weights: Option<Weights>,
    pub memory_low: Option<MemoryLow>,
    /// As opposed to a slice above one, or a background unit.
    pub is_service: bool,
    pub(super) is_background: bool,
    /// Whether systemd-oomd may end it.
    pub(super) is_killable: bool,
    pub(super) controls: Vec<UnitControl>,
}

/// One setting of a unit for an IO control other than iocost.
#[derive(Clone, Debug)]
pub(super) struct UnitControl {
    /// For its drop-in.
    pub line: Option<String>,
    pub file: &'static str,
    /// The first word of a line in that file of the cgroup, and another that the line then has.
    pub shown: Option<(String, String)>,
    /// The disk of this machine that `line` is about.
    pub disk: Option<DiskRef>,
}

#[derive(Debug)]
pub struct Arrangement {
    /// Each slice before what is in it.
    pub units: Vec<UnitSettings>,
    pub warnings: Vec<String>,
}

impl Arrangement {
    /// Has systemd-oomd end a background unit that leaks.
    pub fn kill_leaks(&mut self) {
        self.units.iter_mut().for_each(|unit| unit.is_killable = unit.is_background);
    }

    /// `memory_low` is that of each service. With no background, all else is the background.
    pub fn of(
        services: &[UnitPath],
        background: &[UnitPath],
        memory_low: Option<MemoryLow>,
    ) -> Result<Self, HostError> {
        let mut services = services.to_vec();
        services.sort();
        services.dedup();
        let (mut weights, mut warnings) = (BTreeMap::new(), Vec::new());
        if background.is_empty() {
            weights.extend(services.iter().flat_map(UnitPath::lineage).map(|path| (path, OVER_ALL_ELSE)));
        }
        for (service, neighbour) in
            services.iter().flat_map(|service| background.iter().map(move |each| (service, each)))
        {
            let (ours, theirs) = (service.name(), neighbour.name());
            if neighbour.holds(service) {
                return Err(HostError::Refused(match service == neighbour {
                    true => format!("{ours} is named as a service and as background; name it once"),
                    false => format!(
                        "{ours} lies in {theirs}, and would be held back with it; leave --background out to protect it from all else"
                    ),
                }));
            }
            weights.extend([(service.clone(), Weights::PROTECTED), (neighbour.clone(), Weights::NEIGHBOUR)]);
            let Some((high, low)) = service.parting(neighbour) else { continue };
            let is_shared = services.iter().any(|other| low.holds(other));
            warnings.extend(is_shared.then(|| {
                format!("{theirs} shares {} with another service, so it is not held back against {ours}; give it a slice of its own with Slice=", low.name())
            }));
            weights.extend([
                (high, Weights::PROTECTED),
                (low, if is_shared { Weights::PROTECTED } else { Weights::NEIGHBOUR }),
            ]);
        }

        let each = memory_low.unwrap_or(MemoryLow::as_measured(services.len()));
        let mut counts: BTreeMap<UnitPath, u32> = weights.keys().map(|path| (path.clone(), 0)).collect();
        if ![MemoryLow::Size(Bytes(0)), MemoryLow::Percent(0)].contains(&each) {
            services
                .iter()
                .flat_map(UnitPath::lineage)
                .for_each(|path| *counts.entry(path).or_default() += 1);
        }
        let settings = |(path, count): (UnitPath, u32)| UnitSettings {
            weights: weights.get(&path).copied(),
            memory_low: (count > 0).then(|| each.times(count)),
            is_service: services.contains(&path),
            is_background: background.contains(&path),
            is_killable: false,
            controls: Vec::new(),
            path,
        };
        Ok(Self { units: counts.into_iter().map(settings).collect(), warnings })
    }
}

impl UnitSettings {
    fn lines(&self, show: fn(MemoryLow) -> String) -> Vec<String> {
        let weights = self
            .weights
            .into_iter()
            .flat_map(|Weights { io, cpu }| [format!("IOWeight={io}"), format!("CPUWeight={cpu}")]);
        let of_control = self.controls.iter().filter_map(|control| control.line.clone());
        let of_oomd = OOMD_SETTINGS.into_iter().filter(|_| self.is_killable).map(str::to_owned);
        weights
            .chain(self.memory_low.map(|low| format!("MemoryLow={}", show(low))))
            .chain(of_control)
            .chain(of_oomd)
            .collect()
    }

    pub(super) fn drop_in(&self, note: &str) -> String {
        format!("{note}[{}]\n{}\n", self.path.section(), self.lines(|low| low.to_string()).join("\n"))
    }

    /// With sizes rounded.
    pub fn summary(&self) -> String {
        self.lines(|low| if let MemoryLow::Size(size) = low { size.to_string() } else { low.to_string() })
            .join(" ")
    }
}

impl Serialize for UnitSettings {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Keys<'a> {
            unit: &'a str,
            cgroup: String,
            io_weight: Option<u32>,
            cpu_weight: Option<u32>,
            memory_low: Option<String>,
        }
        let (io_weight, cpu_weight) = self.weights.map(|weights| (weights.io, weights.cpu)).unzip();
        let memory_low = self.memory_low.map(|low| low.to_string());
        Keys { unit: self.path.name(), cgroup: self.path.to_string(), io_weight, cpu_weight, memory_low }
            .serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn paths(names: &str) -> Vec<UnitPath> {
        names.split_whitespace().map(|name| name.parse().unwrap()).collect()
    }

    fn arranged(services: &str, background: &str) -> Vec<String> {
        let units = Arrangement::of(&paths(services), &paths(background), None).unwrap().units;
        units.iter().map(|unit| format!("{} {}", unit.path.name(), unit.summary())).collect()
    }

    #[test]
    fn weights_go_where_the_paths_part_and_protection_on_every_ancestor() {
        assert_eq!(
            arranged("db@main web", "backup user-7.slice"),
            [
                "system.slice IOWeight=500 CPUWeight=100 MemoryLow=56%",
                "backup.service IOWeight=50 CPUWeight=10",
                "system-db.slice IOWeight=500 CPUWeight=100 MemoryLow=28%",
                "db@main.service IOWeight=500 CPUWeight=100 MemoryLow=28%",
                "web.service IOWeight=500 CPUWeight=100 MemoryLow=28%",
                "user.slice IOWeight=50 CPUWeight=10",
                "user-7.slice IOWeight=50 CPUWeight=10",
            ]
        );
        assert_eq!(arranged("db", "backup")[0], "system.slice MemoryLow=56%");
        assert_eq!(arranged("db", "")[0], "system.slice IOWeight=1000 CPUWeight=1000 MemoryLow=56%");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_service_has_ten_times_each_neighbours_weight_unless_it_is_said(
            services in "([ab](-[ab])?\\.slice(/[xy])? ){1,3}", background in "([abc](-[ab])?\\.slice(/[yz])? ){1,3}",
        ) {
            let (services, background) = (paths(&services), paths(&background));
            let Ok(Arrangement { units, warnings }) = Arrangement::of(&services, &background, None) else {
                prop_assert!(background.iter().any(|each| services.iter().any(|service| each.holds(service))));
                return Ok(());
            };
            let of = |path: &UnitPath| units.iter().find(|unit| unit.path == *path).unwrap();
            for service in &services {
                prop_assert!(service.lineage().all(|above| of(&above).memory_low.is_some() && of(&above).weights != Some(Weights::NEIGHBOUR)));
                for (high, low) in background.iter().filter_map(|each| service.parting(each)) {
                    prop_assert!(of(&high).weights.unwrap().io == 10 * of(&low).weights.unwrap().io || !warnings.is_empty());
                }
            }
        }
    }
}
