//! Gives the followed targets their settings, once a second. It may wait for a disk, and so has a thread of its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use isobench_deploy::follow::{Holder, Sides, Wanted};
use isobench_deploy::{Deployment, Machine};
use isobench_names::{Names, PUBLISHED, pod_uid};
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file::under;

use crate::Result;
use crate::kubernetes::Cluster;

pub(crate) const PERIOD: Duration = Duration::from_secs(1);
/// All names and disks are read anew every so many passes, since a container can be renamed.
const REREADING: u64 = 30;
/// A service that has done no IO for this long is idle.
const IDLE: Duration = Duration::from_secs(10);

pub(crate) struct Follower {
    machine: Machine,
    deployment: Deployment,
    cluster: Cluster,
    holder: Holder,
    /// Each watched cgroup's counters, and when they last changed.
    activity: BTreeMap<String, (String, Instant)>,
    published: Option<Names>,
    passes: u64,
    error: Option<String>,
    log: fn(&str),
}

impl Follower {
    pub fn new(root: &Path, deployment: Deployment, cluster: Cluster, log: fn(&str)) -> Result<Self> {
        let machine = Machine::bare(root);
        let (holder, activity) = (Holder::new(&machine)?, BTreeMap::new());
        Ok(Self {
            machine,
            deployment,
            cluster,
            holder,
            activity,
            published: None,
            passes: 0,
            error: None,
            log,
        })
    }

    pub fn pass(&mut self) -> Sides {
        if self.passes.is_multiple_of(REREADING) {
            self.machine.set_names(Names::default());
            self.machine.disks = Disk::all(&self.machine.root);
        }
        self.passes += 1;
        self.machine.renew_names();
        let machine = &self.machine;
        let classes =
            self.cluster.classes(machine.names().iter().filter_map(|(cgroup, _)| pod_uid(cgroup)).collect());
        let wanted = Wanted::of(&self.deployment, machine, &classes);
        let (sides, earlier) = (wanted.sides.clone(), std::mem::take(&mut self.activity));
        let mut idle_time = |cgroup: &str| {
            let read = || {
                let counters = machine.cgroup(cgroup).get("io.stat").unwrap_or_default();
                earlier
                    .get(cgroup)
                    .filter(|(known, _)| *known == counters)
                    .cloned()
                    .unwrap_or((counters, Instant::now()))
            };
            self.activity.entry(cgroup.to_owned()).or_insert_with(read).1.elapsed()
        };
        let is_borrowed = |above: &str, services: &[String]| {
            let [own, theirs] =
                [Some(idle_time(above)), services.iter().map(|service| idle_time(service)).min()];
            theirs > Some(IDLE) && own < Some(IDLE / 2)
        };
        let outcome = wanted.hold(&mut self.holder, is_borrowed).and(self.publish(&sides));
        let error = outcome.err().map(|error| error.to_string());
        error.iter().filter(|_| self.error.is_none()).for_each(|error| (self.log)(error));
        self.error = error;
        sides
    }

    fn publish(&mut self, Sides { services, background, .. }: &Sides) -> Result<()> {
        let names = self.machine.names().of_only(services.iter().chain(background));
        if self.published.as_ref() != Some(&names) {
            let path = under(&self.machine.root, PUBLISHED);
            isobench_store::replace_unfollowed(&path, |out| Ok(serde_json::to_writer(out, &names)?))?;
            self.published = Some(names);
        }
        Ok(())
    }
}
