//! The figures and conditions by which micro results are compared.

use isobench_analysis::compare::Bearing::{Caveat, Decisive};
use isobench_analysis::compare::{
    Bearing, Better, Class, Comparison, Condition, Estimate, Gate, Metric, Quantity, Subject,
};
use isobench_model::extension::WarningKind;

use crate::result::{self as micro, Bench, Conditions, MicroResult, Unit};

pub fn compare(results: &[MicroResult], gate: &Gate) -> Comparison {
    Comparison::of(&results.iter().map(subject).collect::<Vec<_>>(), gate)
}

fn subject(result: &MicroResult) -> Subject {
    let mut figures = Vec::new();
    for bench in Bench::ALL {
        for entry in result.results.iter().filter(|entry| entry.bench == bench) {
            figures.extend(
                entry
                    .figure()
                    .map(|found| figure(bench, &entry.metric, found.unit, allowing_for_sibling(found))),
            );
        }
        // The other curves have a cliff, beside which a point says little. Their entries stand for them.
        let is_smooth = matches!(bench, Bench::TcpBandwidth | Bench::FileRead);
        for curve in result.curves.iter().filter(|curve| is_smooth && curve.bench == bench) {
            figures.extend(curve.points.iter().map(|point| {
                let (metric, estimate) = figure(bench, &curve.metric, curve.unit, point.estimate);
                let key = format!("{}.{}", metric.key, point.size.0);
                (
                    Metric {
                        key,
                        label: format!("{} at {}", metric.label, size_name(point.size.0)),
                        ..metric
                    },
                    estimate,
                )
            }));
        }
    }
    let unsteady = result.warnings.iter().filter(|warning| warning.kind == WarningKind::Unsteady);
    let mut doubts: Vec<String> = unsteady.map(|warning| warning.text.clone()).collect();
    let shared = result.results.iter().filter(|entry| entry.figure().is_some_and(|found| found.shared_core));
    let shared: Vec<String> = shared.map(|entry| format!("{} {}", entry.bench, entry.metric)).collect();
    doubts
        .extend((!shared.is_empty()).then(|| format!("a busy sibling thread slowed {}", shared.join(", "))));
    Subject { conditions: conditions(result), figures, doubts }
}

/// A busy sibling thread can double a time or halve a cache, so such a figure is only a bound.
fn allowing_for_sibling(figure: &micro::Figure) -> micro::Estimate {
    let (low, high) = figure.estimate.interval;
    let interval = match (figure.shared_core, figure.unit) {
        (false, _) => (low, high),
        (true, Unit::Nanoseconds) => (low / 2.0, high),
        (true, Unit::Bytes | Unit::BytesPerSecond) => (low, high * 2.0),
    };
    micro::Estimate { interval, ..figure.estimate }
}

fn size_name(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} B"),
    }
}

/// The rounds of one run share its minute, so their interval misses what drifts between runs: the clock
/// rate, a neighbour's load, where a file lies. A range reaches at least this share to either side.
fn least_half_width(bench: Bench) -> f64 {
    if bench.uses_files() || bench.uses_network() { 0.1 } else { 0.05 }
}

fn figure(bench: Bench, name: &str, unit: Unit, estimate: micro::Estimate) -> (Metric, Estimate) {
    let (quantity, better) = match unit {
        Unit::Nanoseconds => (Quantity::Nanoseconds, Better::Lower),
        Unit::BytesPerSecond => (Quantity::DecimalBytesPerSecond, Better::Higher),
        Unit::Bytes => (Quantity::Bytes, Better::Higher),
    };
    let micro::Estimate { median: value, interval: (low, high), .. } = estimate;
    let half_width = least_half_width(bench) * value;
    (
        Metric { key: format!("{bench}.{name}"), label: format!("{bench} {name}"), quantity, better },
        Estimate { value, low: low.min(value - half_width), high: high.max(value + half_width) },
    )
}

fn conditions(MicroResult { origin, conditions: machine, .. }: &MicroResult) -> Vec<Condition> {
    let known = |name, bearing, value: &Option<String>| {
        value.as_ref().map(|value| Condition::new(name, bearing, value))
    };
    let choice = |is_first, first: &'static str, second| if is_first { first } else { second };
    let all = [
        known("CPU", Bearing::Subject, &machine.cpu),
        Some(Condition::new("kernel", Bearing::Subject, &machine.kernel)),
        Some(Condition::new("hypervisor", Caveat, machine.hypervisor.as_deref().unwrap_or("none"))),
        Some(Condition::new("CPU count", Caveat, machine.cpus.len())),
        Some(Condition::new("pinned CPU", Caveat, machine.pinned_cpu)),
        machine.core_kind.map(|kind| Condition::new("kind of core", Caveat, kind.name())),
        machine.memory_node.map(|node| Condition::new("memory node", Caveat, node)),
        machine.smt.map(|is_on| Condition::new("SMT", Caveat, choice(is_on, "on", "off"))),
        known("governor", Caveat, &machine.governor),
        known("clocksource", Caveat, &machine.clocksource),
        known("huge page mode", Caveat, &machine.huge_pages),
        Some(mitigations(machine)),
        known("filesystem", Caveat, &machine.filesystem),
        origin.file_size.map(|size| Condition::new("file size", Caveat, size)),
        known("peer", Caveat, &origin.peer),
        origin.lab_disk.map(|disk| Condition::new("lab disk", Bearing::Subject, disk)),
        Some(Condition::new("origin", Decisive, origin.provenance.name())),
        Some(Condition::new("method", Decisive, format!("micro {}", origin.method_version))),
        Some(Condition::new("profile", Decisive, choice(origin.quick, "quick", "standard"))),
        Some(Condition::new("build", Decisive, choice(origin.debug_build, "debug", "release"))),
    ];
    all.into_iter().flatten().collect()
}

fn mitigations(machine: &Conditions) -> Condition {
    let [mitigated, open] = machine.vulnerabilities().map(|names| names.len());
    let class = Class::Text(format!("{:?}", machine.mitigations));
    Condition { class, ..Condition::new("mitigation list", Caveat, format!("{mitigated} on and {open} off")) }
}
