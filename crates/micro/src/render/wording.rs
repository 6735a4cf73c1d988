//! The words and numbers that the text and the documents share.

use isobench_document::{self as document, Text};
use isobench_model::extension::Provenance;

use crate::result::{Bench, Conditions, Estimate, Figure, MicroResult, Unit};

/// The stored percentiles that are spelt out.
const SHOWN_PERCENTS: [f64; 3] = [99.0, 99.9, 99.99];

const HEADLINES: [(&str, Bench, &str); 15] = [
    ("System call", Bench::Syscall, "getppid"),
    ("Context switch", Bench::ContextSwitch, "process-same-core"),
    ("Life of a process", Bench::Process, "create-run-reap"),
    ("Load from DRAM", Bench::MemoryLatency, "dram-latency"),
    ("DRAM read, all CPUs", Bench::MemoryBandwidth, "read-all-threads"),
    ("Major page fault", Bench::PageFault, "major"),
    ("Loopback TCP RTT", Bench::TcpRtt, "loopback-round-trip"),
    ("Peer TCP RTT", Bench::TcpRtt, "peer-round-trip"),
    ("Loopback TCP rate", Bench::TcpBandwidth, "loopback-stream"),
    ("Peer TCP rate", Bench::TcpBandwidth, "peer-stream"),
    ("File cache", Bench::FileCache, "size"),
    ("Random 4 KiB read", Bench::FileRead, "random-4k"),
    ("Sequential read", Bench::FileRead, "sequential-1m"),
    ("Sequential write", Bench::FileWrite, "sequential-1m"),
    ("Sync of a log", Bench::Fsync, "fdatasync-overwrite"),
];

pub fn headlines(result: &MicroResult) -> impl Iterator<Item = (&'static str, &Figure)> {
    HEADLINES.into_iter().filter_map(|(label, bench, metric)| Some((label, result.figure(bench, metric)?)))
}

/// The interval, and whether it is wide.
pub fn spread(figure: &Figure) -> String {
    interval(figure.unit, figure.estimate) + if figure.has_wide_interval() { " (wide)" } else { "" }
}

/// Rates are decimal, and sizes binary.
pub fn shown_unit(unit: Unit) -> document::Unit {
    match unit {
        Unit::Nanoseconds => document::Unit::Nanoseconds,
        Unit::BytesPerSecond => document::Unit::DecimalBytesPerSecond,
        Unit::Bytes => document::Unit::Bytes,
    }
}

/// Formats a value, as in `1.25 µs`, `11.9 GB/s` or `32 KiB`.
pub fn show(unit: Unit, value: f64) -> String {
    let (three_digits, round) = (shown_unit(unit).show(value), shown_unit(unit).show_round(value));
    if unit == Unit::Bytes && round.len() < three_digits.len() { round } else { three_digits }
}

/// Formats an interval as `21.1 to 34.7 GB/s`, or with both units where they differ.
pub fn interval(unit: Unit, Estimate { interval: (low, high), .. }: Estimate) -> String {
    let (low, high) = (show(unit, low), show(unit, high));
    let shared = high.find(' ').and_then(|space| low.strip_suffix(&high[space..]));
    format!("{} to {high}", shared.unwrap_or(&low))
}

/// The median, or the bound of a figure that is below resolution.
pub fn value(figure: &Figure) -> String {
    match figure.below_resolution {
        true => format!("< {}", show(figure.unit, figure.estimate.interval.1)),
        false => show(figure.unit, figure.estimate.median),
    }
}

/// All that is known of a figure beyond its estimate.
pub fn remarks(bench: Bench, figure: &Figure) -> Vec<String> {
    let resolution = figure.below_resolution.then(|| "below resolution".to_owned());
    let shared = figure.shared_core.then(|| "ON A SHARED CORE".to_owned());
    let wide = figure.has_wide_interval().then(|| "WIDE INTERVAL".to_owned());
    // One reread may take minutes.
    let rereads =
        (bench == Bench::FileCache && figure.size.is_some()).then(|| "the range of the rereads".to_owned());
    let size = figure.size.map(|size| format!("at {}", show(Unit::Bytes, size.as_f64())));
    let percentiles = SHOWN_PERCENTS.iter().filter_map(|percent| {
        Some(format!("p{percent} {}", show(figure.unit, figure.tail.as_ref()?.at(*percent)?)))
    });
    let source = match bench {
        Bench::MemoryBandwidth => "the theoretical peak is",
        Bench::FileCache => "the memory available was",
        _ => "the kernel says",
    };
    let nominal = figure.nominal.map(|nominal| format!("{source} {}", show(figure.unit, nominal)));
    let evidence = (figure.evidence.as_ref())
        .map(|evidence| format!("{}: {:.1}% counted", evidence.event, 100.0 * evidence.ratio()));
    let leading = [resolution, wide, shared, size, rereads, figure.note.clone()].into_iter().flatten();
    leading.chain(percentiles).chain(nominal).chain(evidence).collect()
}

pub fn banner<'a>(results: impl IntoIterator<Item = &'a MicroResult>) -> Option<Text> {
    let is_emulated = results.into_iter().any(|result| result.origin.provenance != Provenance::Hardware);
    is_emulated.then(|| "Emulated CPU or disk: its figures describe no real hardware.".into())
}

/// Labelled lines on where and how the result was measured.
pub fn facts(result: &MicroResult) -> Vec<(&'static str, String)> {
    let conditions = &result.conditions;
    let known = |fact: &Option<String>| fact.clone().unwrap_or_else(|| "unknown".to_owned());
    let smt = conditions.smt.map(|on| if on { "on" } else { "off" }.to_owned());
    let partner = conditions.partner_cpu.map(|cpu| format!(" with {cpu} as its partner")).unwrap_or_default();
    let kind = conditions.core_kind.map(|kind| format!(" ({} core)", kind.name())).unwrap_or_default();
    let node = conditions.cpu_node.map(|node| format!(" on node {node}")).unwrap_or_default();
    let cpu = format!(
        "{} ({}); {} allowed, pinned to {}{kind}{node}{partner}; SMT {}, governor {}",
        known(&conditions.cpu),
        conditions.architecture,
        conditions.cpus.len(),
        conditions.pinned_cpu,
        known(&smt),
        known(&conditions.governor),
    );
    let kernel = format!(
        "{}; hypervisor {}, clocksource {}, huge pages {}",
        conditions.kernel,
        conditions.hypervisor.as_deref().unwrap_or("none"),
        known(&conditions.clocksource),
        known(&conditions.huge_pages),
    );
    let [mitigated, open] = conditions
        .vulnerabilities()
        .map(|names| if names.is_empty() { "none".to_owned() } else { names.join(", ") });
    let mut facts = vec![
        ("Origin", format!("{}; {}, {:.1} s", result.origin, result.started.rfc3339(), result.duration.0)),
        ("CPU", cpu),
        ("Memory", memory(conditions)),
        ("Kernel", kernel),
        ("Mitigations", format!("{mitigated}; unmitigated: {open}")),
    ];
    facts.extend(conditions.filesystem.clone().map(|filesystem| ("Files", filesystem)));
    facts
}

fn memory(conditions: &Conditions) -> String {
    let peak = conditions.memory_peak.map_or_else(
        || "unknown (it needs DMI, root and bare metal)".to_owned(),
        |peak| show(Unit::BytesPerSecond, peak.as_f64()),
    );
    let nodes = isobench_report::counted(conditions.numa_nodes, "NUMA node");
    let bound = conditions.memory_node.map(|node| format!(", taken from node {node}")).unwrap_or_default();
    format!("{} in {nodes}{bound}; theoretical peak {peak}", show(Unit::Bytes, conditions.memory.as_f64()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_decimal_and_round_sizes_are_short() {
        let cases = [
            (Unit::Nanoseconds, 0.271, "0.27 ns"),
            (Unit::Nanoseconds, 2000.0, "2.00 µs"),
            (Unit::BytesPerSecond, 119.4e9, "119 GB/s"),
            (Unit::Bytes, 32_768.0, "32 KiB"),
            (Unit::Bytes, 1_572_864.0, "1.5 MiB"),
            (Unit::Bytes, 25e9, "23.3 GiB"),
        ];
        for (unit, value, text) in cases {
            assert_eq!(show(unit, value), text);
        }
    }

    #[test]
    fn an_interval_names_its_unit_once_if_it_can() {
        let shown =
            |interval| super::interval(Unit::Nanoseconds, Estimate { median: 0.0, interval, samples: 1 });
        assert_eq!([(183.0, 203.0), (726.0, 1040.0)].map(shown), ["183 to 203 ns", "726 ns to 1.04 µs"]);
    }
}
