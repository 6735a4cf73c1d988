//! Which unit gets which weights and memory protection.
//!
//! A weight counts only among siblings, and `memory.low` is capped by every ancestor.

use std::collections::BTreeMap;

use isobench_model::profile::MemoryProfile;
use isobench_model::scenario::Weights;
use isobench_model::units::Bytes;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;

use super::request::Request;
use super::settings::{MemoryLow, UnitSettings};
use super::target::Target;
use crate::error::{Result, refuse};
use crate::notes::Notes;

/// Against systemd's default weight of 100, these weights give the ratio that is measured.
const OVER_ALL_ELSE: Weights = Weights { io: 1000, cpu: 1000 };
pub(crate) const UNDER_ALL_ELSE: Weights = Weights { io: 10, cpu: 10 };

impl MemoryLow {
    /// The share of memory that is protected when a disk is measured, parted among the services.
    fn as_measured(services: usize) -> Self {
        Self::Percent((100.0 * MemoryProfile::protected_share() / services as f64).max(1.0) as u32)
    }

    /// A size and a percentage have no sum without a machine, so a slice then passes on whatever its units ask for.
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Size(one), Self::Size(other)) => Self::Size(Bytes(one.0.saturating_add(other.0))),
            (Self::Percent(one), Self::Percent(other)) => Self::Percent((one + other).min(100)),
            _ => Self::Percent(100),
        }
    }
}

pub(crate) struct Arrangement<'a> {
    pub request: &'a Request,
    /// Each slice stands before its units.
    pub units: Vec<UnitSettings>,
}

impl<'a> Arrangement<'a> {
    pub fn new(request: &'a Request, notes: &mut Notes) -> Result<Self> {
        request.check()?;
        let mut services = request.services.clone();
        services.sort();
        services.dedup();
        let mut units = BTreeMap::<Target, UnitSettings>::new();
        for (path, weights) in weights(request, &services, notes)? {
            let unit = units.entry(path.clone()).or_insert_with(|| request.bare_settings(&path));
            // A slice is as strong as the strongest service in it, or else yields as far as any unit in it.
            let strength =
                |weights: &Weights| (weights.io > DEFAULT_WEIGHT, weights.io.abs_diff(DEFAULT_WEIGHT));
            unit.weights = unit.weights.into_iter().chain([weights]).max_by_key(strength);
            unit.is_killable = request.kills_leaks && request.background.contains(&unit.path);
            if unit.is_killable && !unit.path.is_unit() {
                refuse!(
                    "--kill-leaks works only on systemd's own units; leave it out, and give {} a limit on its memory",
                    unit.path
                );
            }
        }
        // The shell's protection lies within that of its user, and so takes none of the share.
        let sharing =
            services.iter().filter(|service| !service.name().ends_with("/session.slice")).count().max(1);
        for service in &services {
            let own = request.own_of(service).memory_low.or(request.memory_low);
            let low = own.unwrap_or(MemoryLow::as_measured(sharing));
            for path in service
                .lineage()
                .filter(|_| ![MemoryLow::Size(Bytes(0)), MemoryLow::Percent(0)].contains(&low))
            {
                let unit = units.entry(path.clone()).or_insert_with(|| UnitSettings::new(path));
                unit.memory_low = Some(unit.memory_low.map_or(low, |earlier| earlier.plus(low)));
            }
        }
        Ok(Self { request, units: units.into_values().collect() })
    }

    pub(super) fn background(&mut self) -> impl Iterator<Item = &mut UnitSettings> {
        let background = &self.request.background;
        self.units.iter_mut().filter(|unit| background.contains(&unit.path))
    }
}

/// The weights that each unit and slice needs. A slice may be listed several times.
fn weights(request: &Request, services: &[Target], notes: &mut Notes) -> Result<Vec<(Target, Weights)>> {
    let of = |unit: &Target, usual: Weights| Weights {
        io: request.own_of(unit).io_weight.unwrap_or(usual.io),
        ..usual
    };
    let mut all = Vec::new();
    for service in services.iter().filter(|_| !request.has_background()) {
        all.extend(service.lineage().map(|path| (path, of(service, OVER_ALL_ELSE))));
    }
    for neighbour in request.background.iter().filter(|_| services.is_empty()) {
        all.push((neighbour.clone(), of(neighbour, UNDER_ALL_ELSE)));
        match neighbour.parent() {
            Some(slice) if neighbour.is_moved() => all.push((slice, UNDER_ALL_ELSE)),
            Some(slice) => notes.warn(format!(
                "{} yields only to the others in {1}, since a weight counts only among siblings; name {1} itself, or name the --service to protect",
                neighbour.name(),
                slice.name()
            )),
            None => {}
        }
    }
    for (service, neighbour) in
        services.iter().flat_map(|service| request.background.iter().map(move |each| (service, each)))
    {
        let (ours, theirs) = (service.name(), neighbour.name());
        if ours == theirs {
            refuse!("{ours} is named as a service and as background; name it once");
        }
        if neighbour.holds(service) {
            refuse!(
                "{ours} lies in {theirs}, and would be held back with it; leave --background out to protect it from all else"
            );
        }
        let (raised, lowered) = (of(service, Weights::PROTECTED), of(neighbour, Weights::NEIGHBOUR));
        all.extend([(service.clone(), raised), (neighbour.clone(), lowered)]);
        let Some((high, low)) = service.parting(neighbour) else { continue };
        let is_shared = services.iter().any(|other| low.holds(other));
        if is_shared {
            notes.warn(format!(
                "{theirs} shares {} with another service, so it is not held back against {ours}; give it a slice of its own with Slice=",
                low.name()
            ));
        }
        all.extend([(high, raised), (low, if is_shared { Weights::PROTECTED } else { lowered })]);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn paths(names: &str) -> Vec<Target> {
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
                prop_assert!(background.iter().any(|each| services.iter().any(|service| each.holds(service) || each.name() == service.name())));
                return Ok(());
            };
            let settings = |path: &Target| units.iter().find(|unit| unit.path == *path).unwrap();
            for service in services {
                prop_assert!(service.lineage().all(|above| settings(&above).memory_low.is_some() && settings(&above).weights != Some(Weights::NEIGHBOUR)));
                for (high, low) in background.iter().filter_map(|each| service.parting(each)) {
                    prop_assert!(settings(&high).weights.unwrap().io == 10 * settings(&low).weights.unwrap().io || !notes.0.is_empty());
                }
            }
        }
    }
}
