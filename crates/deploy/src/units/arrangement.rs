//! Which unit gets which weights and memory protection.
//!
//! A weight counts only among siblings, and `memory.low` is capped by every ancestor.

use std::collections::BTreeMap;

use isobench_model::profile::MemoryProfile;
use isobench_model::scenario::Weights;
use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};

use super::path::UnitPath;
use super::settings::{MemoryLow, UnitSettings};
use crate::error::{Result, refuse};
use crate::notes::Notes;

/// Against systemd's default weight of 100, these weights give the ratio that is measured.
const OVER_ALL_ELSE: Weights = Weights { io: 1000, cpu: 1000 };

/// What the user asked for the units.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub services: Vec<UnitPath>,
    /// If this list is empty, everything but the services is the background.
    pub background: Vec<UnitPath>,
    /// The memory that each service keeps under pressure.
    pub memory_low: Option<MemoryLow>,
    /// Whether systemd-oomd is to end a background unit that leaks.
    pub kills_leaks: bool,
}

impl Request {
    pub fn has_background(&self) -> bool {
        !self.background.is_empty()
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
}

pub(crate) struct Arrangement<'a> {
    pub request: &'a Request,
    /// Each slice stands before its units.
    pub units: Vec<UnitSettings>,
}

impl<'a> Arrangement<'a> {
    pub fn new(
        request @ Request { services, background, memory_low, .. }: &'a Request,
        notes: &mut Notes,
    ) -> Result<Self> {
        let mut services = services.to_vec();
        services.sort();
        services.dedup();
        let mut weights = BTreeMap::new();
        if background.is_empty() {
            weights.extend(services.iter().flat_map(UnitPath::lineage).map(|path| (path, OVER_ALL_ELSE)));
        }
        for (service, neighbour) in
            services.iter().flat_map(|service| background.iter().map(move |each| (service, each)))
        {
            let (ours, theirs) = (service.name(), neighbour.name());
            if service == neighbour {
                refuse!("{ours} is named as a service and as background; name it once");
            }
            if neighbour.holds(service) {
                refuse!(
                    "{ours} lies in {theirs}, and would be held back with it; leave --background out to protect it from all else"
                );
            }
            weights.extend([(service.clone(), Weights::PROTECTED), (neighbour.clone(), Weights::NEIGHBOUR)]);
            let Some((high, low)) = service.parting(neighbour) else { continue };
            let is_shared = services.iter().any(|other| low.holds(other));
            if is_shared {
                notes.warn(
                format!("{theirs} shares {} with another service, so it is not held back against {ours}; give it a slice of its own with Slice=", low.name()));
            }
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
            is_killable: request.kills_leaks && background.contains(&path),
            ..UnitSettings::new(path)
        };
        Ok(Self { request, units: counts.into_iter().map(settings).collect() })
    }

    pub(super) fn background(&mut self) -> impl Iterator<Item = &mut UnitSettings> {
        let background = &self.request.background;
        self.units.iter_mut().filter(|unit| background.contains(&unit.path))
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

    fn request(services: &str, background: &str) -> Request {
        Request { services: paths(services), background: paths(background), ..Request::default() }
    }

    fn arranged(services: &str, background: &str) -> Vec<String> {
        let units = Arrangement::new(&request(services, background), &mut Notes::default()).unwrap().units;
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
            let (request, mut notes) = (request(&services, &background), Notes::default());
            let Request { services, background, .. } = &request;
            let Ok(Arrangement { units, .. }) = Arrangement::new(&request, &mut notes) else {
                prop_assert!(background.iter().any(|each| services.iter().any(|service| each.holds(service))));
                return Ok(());
            };
            let settings = |path: &UnitPath| units.iter().find(|unit| unit.path == *path).unwrap();
            for service in services {
                prop_assert!(service.lineage().all(|above| settings(&above).memory_low.is_some() && settings(&above).weights != Some(Weights::NEIGHBOUR)));
                for (high, low) in background.iter().filter_map(|each| service.parting(each)) {
                    prop_assert!(settings(&high).weights.unwrap().io == 10 * settings(&low).weights.unwrap().io || !notes.0.is_empty());
                }
            }
        }
    }
}
