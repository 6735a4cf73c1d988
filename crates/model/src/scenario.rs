//! The state that a rig is asked to be in: its settings, and the workloads that run.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::control::IoControl;
use crate::io_job::IoJob;
use crate::load::{Command, Noise, Request};
use crate::service::{ServiceConfig, ServiceLoad};
use crate::sysinfo::Enforce;
use crate::units::Bytes;

/// `io.weight` and `cpu.weight`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weights {
    pub io: u32,
    pub cpu: u32,
}

impl Weights {
    /// Every result rests on these two sets of weights, and `protect` deploys them.
    pub const PROTECTED: Self = Self { io: 500, cpu: 100 };
    pub const NEIGHBOUR: Self = Self { io: 50, cpu: 10 };
}

/// The weights of the two roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shares {
    pub protected: Weights,
    pub neighbours: Weights,
}

impl Default for Shares {
    fn default() -> Self {
        Self { protected: Weights::PROTECTED, neighbours: Weights::NEIGHBOUR }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    pub setup: Setup,
    pub workloads: BTreeMap<Name, Workload>,
}

/// The name of a workload, and of the cgroup that it runs in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
pub struct Name(Cow<'static, str>);

impl Name {
    pub const SERVICE: Self = Self::new("service");
    pub const HOG: Self = Self::new("hog");
    pub const BALLOON: Self = Self::new("balloon");

    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub role: Role,
    pub program: Program,
    /// A workload that has died stays dead until this changes, and a living one is then replaced.
    pub instance: u32,
    /// The workload's `memory.high`. At `memory.max`, the kernel would kill a writer whose pages are all dirty.
    pub memory: Option<Bytes>,
    /// A paused workload stands still. Once a neighbour is paused, all that it wrote is on the disk.
    pub is_paused: bool,
}

impl Workload {
    pub fn new(role: Role, program: Program) -> Self {
        Self { role, program, instance: 0, memory: None, is_paused: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// This role has the high weight, and the memory protection.
    Protected,
    Neighbour,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// The load can change while the service runs. With a new `round`, it takes even the same load on afresh.
    Service {
        config: ServiceConfig,
        load: ServiceLoad,
        round: u32,
    },
    MemoryHog(Hog),
    /// Requests are due at this rate, whether or not earlier ones have ended. Any update drops those that wait.
    Paced {
        request: Request,
        rate: f64,
        round: u32,
    },
    Noise(Noise),
    Command(Command),
    /// The IO generator ends by itself. `weight` is its `io.weight` beside others of its role.
    Io {
        job: IoJob,
        weight: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hog {
    /// Bytes a second.
    pub rate: Bytes,
    /// The hog gives back its oldest pages to keep its swap near this.
    pub swap_limit: Bytes,
}

/// The machine's settings. Those that `enforce` leaves out go back to how they were found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub enforce: Enforce,
    pub control: IoControl,
    /// Whether iocost comes with the limits on the queue and on the neighbours' writes that `protect` adds.
    #[serde(default)]
    pub has_recipe: bool,
    /// The recipe's [bound on writes](crate::recipe::Recipe::write_bound) follows from this.
    #[serde(default)]
    pub write_bound: Option<Bytes>,
    pub shares: Shares,
    /// Turning merges off keeps small sequential IOs apart, so that each is counted.
    pub no_merges: bool,
    /// The service's `memory.low`.
    pub protected: Bytes,
    /// The neighbours' `memory.high`.
    #[serde(default)]
    pub leak_limit: Option<Bytes>,
    pub balloon: Bytes,
    pub watchdog: Option<Watchdog>,
    /// Swappiness is asked for by name, so `enforce` has no say. `None` is the value that was found.
    pub swappiness: Option<u32>,
}

/// When to kill a workload that is thrashing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watchdog {
    /// Full memory pressure, in percent.
    pub pressure: f64,
    pub seconds: u32,
}

/// One step from one scenario to another.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Stop(Name, Workload),
    Configure(Setup),
    Start(Name, Workload),
    /// The program has new settings, and goes on running.
    Update(Name, Workload),
}

impl Scenario {
    /// Returns the changes in the order in which to make them. Asking for the present scenario sets it up again, which
    /// undoes whatever else has changed the settings.
    pub fn changes_to(&self, wanted: &Self) -> Vec<Change> {
        let counterpart = |among: &Self, name: &Name, workload: &Workload| {
            among.workloads.get(name).filter(|other| other.instance == workload.instance).cloned()
        };
        let mut gone: Vec<_> =
            self.workloads.iter().filter(|(name, old)| counterpart(wanted, name, old).is_none()).collect();
        // Neighbours stop first, since they would slow the end of the workload that they disturb.
        gone.sort_by_key(|(_, old)| old.role == Role::Protected);
        let stops = gone.into_iter().map(|(name, old)| Change::Stop(name.clone(), old.clone()));
        let setup = (self.setup != wanted.setup || self == wanted).then_some(Change::Configure(wanted.setup));
        let starts = wanted.workloads.iter().filter_map(|(name, new)| match counterpart(self, name, new) {
            None => Some(Change::Start(name.clone(), new.clone())),
            Some(old) => (old != *new).then(|| Change::Update(name.clone(), new.clone())),
        });
        stops.chain(setup).chain(starts).collect()
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Stop(name, _) => _ = self.workloads.remove(&name),
            Change::Configure(setup) => self.setup = setup,
            Change::Start(name, workload) | Change::Update(name, workload) => {
                _ = self.workloads.insert(name, workload)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn scenario() -> impl Strategy<Value = Scenario> {
        let workload = (0..2u32, 0..2u64).prop_map(|(instance, rate)| {
            let program = Program::MemoryHog(Hog { rate: Bytes(rate), swap_limit: Bytes(0) });
            Workload { instance, ..Workload::new(Role::Neighbour, program) }
        });
        let names = prop::sample::select(vec![Name::SERVICE, Name::HOG]);
        (any::<bool>(), prop::collection::btree_map(names, workload, 0..3)).prop_map(
            |(no_merges, workloads)| Scenario { setup: Setup { no_merges, ..Setup::default() }, workloads },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(14), ..Default::default() })]

        #[test]
        fn the_changes_lead_to_what_was_wanted_and_start_nothing_twice(mut present in scenario(), wanted in scenario()) {
            for change in present.changes_to(&wanted) {
                prop_assert!(!matches!(&change, Change::Start(name, _) if present.workloads.contains_key(name)));
                present.apply(change);
            }
            prop_assert_eq!(present.changes_to(&wanted), [Change::Configure(wanted.setup)]);
            prop_assert_eq!(present, wanted);
        }
    }
}
