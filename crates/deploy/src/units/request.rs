//! What the user asked for the units.

use std::collections::BTreeMap;

use isobench_model::parse;
use isobench_names::ends_in;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;
use serde::{Deserialize, Serialize};

use super::settings::{MemoryLow, UnitSettings};
use super::target::Target;
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// If this list is empty, the background yields to everything else.
    pub services: Vec<Target>,
    /// If this list is empty, everything but the services is the background.
    pub background: Vec<Target>,
    /// The memory that each service keeps under pressure.
    pub memory_low: Option<MemoryLow>,
    /// Whether systemd-oomd is to end a background unit that leaks.
    pub kills_leaks: bool,
    /// What single units get instead of the usual, by their names.
    #[serde(default)]
    pub own: BTreeMap<String, OwnSettings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnSettings {
    pub memory_low: Option<MemoryLow>,
    pub io_weight: Option<u32>,
}

impl Request {
    pub fn has_background(&self) -> bool {
        !self.background.is_empty()
    }

    pub fn units(&self) -> impl Iterator<Item = &Target> {
        self.services.iter().chain(&self.background)
    }

    /// Whether the set-up needs the daemon for its targets.
    pub fn follows(&self) -> bool {
        self.units().any(|unit| !unit.is_unit())
    }

    /// A target with no settings yet. It leaves to the other side each cgroup that a narrower name fits, and of two names
    /// that are as narrow, the service's has it.
    pub fn bare_settings(&self, target: &Target) -> UnitSettings {
        let is_service = self.services.contains(target);
        let others = if is_service { &self.background } else { &self.services };
        let breadth = target.followed().map_or(0, |name| name.breadth() + u8::from(!is_service));
        let except = others.iter().filter_map(Target::followed).filter(|other| other.breadth() < breadth);
        UnitSettings { except: except.cloned().collect(), ..UnitSettings::new(target.clone()) }
    }

    pub(super) fn own_of(&self, unit: &Target) -> OwnSettings {
        self.own.get(unit.name()).copied().unwrap_or_default()
    }

    /// Takes in a later request. A unit that both name gets the later role.
    pub fn add(&mut self, later: Self) {
        for unit in later.units() {
            let had = |units: &[Target]| units.iter().any(|known| known.name() == unit.name());
            if had(&self.services) != had(&later.services) {
                self.own.remove(unit.name());
            }
            self.drop_named(unit.name());
        }
        self.services.extend(later.services);
        self.background.extend(later.background);
        self.memory_low = later.memory_low.or(self.memory_low);
        self.kills_leaks |= later.kills_leaks;
        for (name, OwnSettings { memory_low, io_weight }) in later.own {
            let own = self.own.entry(name).or_default();
            *own = OwnSettings {
                memory_low: memory_low.or(own.memory_low),
                io_weight: io_weight.or(own.io_weight),
            };
        }
    }

    /// An umbrella's name, such as `postgresql`, stands for the instances of that template too, and a bare name for a container.
    pub fn remove(&mut self, unit: &Target) -> Result<()> {
        let names: Vec<String> = self.units().map(|known| known.name().to_owned()).collect();
        let instances = unit.name().replace("@.", ".").replace(".service", "@");
        let is_meant = |name: &&String| {
            *name == unit.name()
                || ((name.starts_with(&instances) || ends_in(name, unit.name().trim_end_matches(".service")))
                    && !names.iter().any(|name| name == unit.name()))
        };
        if !names.iter().any(|name| is_meant(&name)) {
            let known: Vec<&str> = names.iter().map(String::as_str).collect();
            refuse!("{} is not in the set-up: {}", unit.name(), parse::suggest(unit.name(), &known));
        }
        for name in names.iter().filter(is_meant) {
            self.drop_named(name);
            self.own.remove(name);
        }
        Ok(())
    }

    fn drop_named(&mut self, name: &str) {
        self.services.retain(|known| known.name() != name);
        self.background.retain(|known| known.name() != name);
    }

    /// Fails if a unit's own settings do not suit its role.
    pub(super) fn check(&self) -> Result<()> {
        for (name, own) in &self.own {
            let has = |units: &[Target]| units.iter().any(|unit| unit.name() == name);
            match (has(&self.services), has(&self.background), own.io_weight) {
                (false, false, _) => refuse!(
                    "{name} has settings of its own, but is neither a --service nor --background; name it as one"
                ),
                (true, _, Some(..=DEFAULT_WEIGHT)) => {
                    refuse!("{name} is a service, so give it a weight over the default of {DEFAULT_WEIGHT}")
                }
                (false, _, Some(DEFAULT_WEIGHT..)) => {
                    refuse!("{name} is background, so give it a weight under the default of {DEFAULT_WEIGHT}")
                }
                (false, ..) if own.memory_low.is_some() => {
                    refuse!("{name} is background, and only a service keeps memory")
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The request that these settings came from, as far as they show it. A slice that holds others only passes weights on.
    pub(crate) fn behind(units: &[UnitSettings]) -> Self {
        let mut request = Self::default();
        for unit in units.iter().filter(|unit| unit.weights.is_some()) {
            if units.iter().any(|other| other.path != unit.path && unit.path.holds(&other.path)) {
                continue;
            }
            if unit.is_favoured() {
                request.services.push(unit.path.clone());
                let memory_low = unit.memory_low.or(Some(MemoryLow::Percent(0)));
                request.own.insert(unit.path.name().to_owned(), OwnSettings { memory_low, io_weight: None });
            } else {
                request.background.push(unit.path.clone());
            }
        }
        request
    }
}
