//! What a run was measured under, and how much a difference in each matters.

use isobench_model::environment::Environment;
use isobench_model::extension::Origin;
use isobench_model::job::Job;
use isobench_model::profile::Profile;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::{Sysinfo, SystemReport};
use isobench_model::tune::TuneResult;
use isobench_model::units::Bytes;

use super::Bearing::{Caveat, Decisive, Subject};
use super::Condition;
use crate::compare::Class;

pub fn of(main: &Job, profile: &Profile, sweep: Option<&TuneResult>, jobs: &[&Job]) -> Vec<Condition> {
    let (sysinfo, origin, provenance) = (&main.sysinfo, main.origin(), main.provenance());
    let mut all = sysinfo.sysreqs_report.as_ref().map(machine_conditions).unwrap_or_default();
    all.extend(
        origin.and_then(|origin| origin.host.as_ref()).map(|host| Condition::new("filesystem", Caveat, host)),
    );

    let class = Class::Profile(profile.essentials_for_any_memory());
    all.extend([
        Condition {
            class: Class::Text(provenance.kind_of_run().name().to_owned()),
            ..Condition::new("origin", Decisive, provenance.name())
        },
        Condition::new("tool", Caveat, if origin.is_some() { "isobench" } else { "resctl-bench" }),
        method(sysinfo, origin),
        Condition { class, ..Condition::new("profile", Decisive, profile.name.to_string()) },
    ]);
    let gib = sweep.map_or(sysinfo.mem.profile, |sweep| sweep.measured.mem_profile);
    all.extend(gib.map(|gib| Condition::new("memory profile", Decisive, Bytes::gib(gib.into()))));
    all.extend(sweep.map(|result| Condition::new("criterion", Decisive, result.measured.criterion)));
    all.extend(sweep.map(|result| {
        Condition::new(
            "approach",
            Caveat,
            if result.measured.search.is_some() { "search for the cliff" } else { "sweep" },
        )
    }));
    let single_runs = jobs.iter().filter(|job| matches!(job.spec.kind, Kind::Storage | Kind::Protection));
    let specs: Vec<String> =
        single_runs.map(|job| JobSpec { id: None, ..job.spec.clone() }.to_string()).collect();
    all.extend((!specs.is_empty()).then(|| Condition::new("job list", Caveat, specs.join(" "))));
    all
}

pub(crate) fn machine_conditions(system: &SystemReport) -> Vec<Condition> {
    // The kernel's own reservations move the total a little.
    let memory_class = (4.0 * system.total_memory.as_f64().log2()).round().to_string();
    let mut all = Vec::from([
        Condition::new("drive", Subject, system.drive().model()),
        Condition::new("firmware", Subject, system.drive().firmware()),
        Condition::new("kernel", Subject, &system.kernel_version),
        Condition::new("CPU count", Caveat, system.nr_cpus),
        Condition {
            class: Class::Text(memory_class),
            ..Condition::new("memory", Caveat, system.total_memory)
        },
    ]);
    if let Some(Environment { page_size, numa_nodes, pcie, .. }) = &system.environment {
        all.extend([
            Condition::new("page size", Caveat, page_size),
            Condition::new("NUMA nodes", Caveat, numa_nodes),
        ]);
        all.extend(pcie.map(|links| Condition::new("PCIe link", Caveat, links.current)));
    }
    all
}

fn method(sysinfo: &Sysinfo, origin: Option<&Origin>) -> Condition {
    let release: Vec<&str> = sysinfo.bench_version.split([' ', '.', '-']).take(2).collect();
    let value = match origin {
        Some(origin) => format!("isobench method {}", origin.method_version),
        None => format!("resctl-bench {}", release.join(".")),
    };
    Condition::new("method", Decisive, value)
}
