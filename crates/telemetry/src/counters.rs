//! Parsers of the kernel's statistics files. They return raw values, and `None` for one that the
//! kernel lacks.

use isobench_model::dist::ReadWrite;
use isobench_model::units::Micros;

/// The `key value` lines of `memory.stat`, `cpu.stat`, `/proc/vmstat` or `/proc/meminfo`.
pub fn keyed_lines(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        Some((words.next()?.trim_end_matches(':'), words.next()?.parse().ok()?))
    })
}

pub fn keyed(text: &str, key: &str) -> Option<u64> {
    keyed_lines(text).find_map(|(name, value)| (name == key).then_some(value))
}

/// The value of a `key=value` word after `label`. Lines do not count, since some kernels end none for a disk without IO.
pub fn labelled<T: std::str::FromStr>(text: &str, label: &str, key: &str) -> Option<T> {
    let after = text.split_ascii_whitespace().skip_while(|word| *word != label).skip(1);
    after.map_while(|word| word.split_once('=')).find(|(name, _)| *name == key)?.1.parse().ok()
}

/// The values of keyed lines in the order of `names`, which is sorted.
pub(crate) fn in_order(names: &[&str], text: &str) -> Vec<Option<u64>> {
    let mut ordered = vec![None; names.len()];
    for (name, value) in keyed_lines(text) {
        if let Ok(index) = names.binary_search(&name) {
            ordered[index] = Some(value);
        }
    }
    ordered
}

/// A pressure file's stall times since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pressure {
    pub some: Micros,
    pub full: Micros,
    /// The percentage of the last ten seconds or so in which all tasks stalled.
    pub full_avg10: f64,
}

/// Before Linux 5.13 the CPU has no `full` line, and it never stalls whole.
pub fn pressure(text: &str) -> Option<Pressure> {
    Some(Pressure {
        some: Micros(labelled(text, "some", "total")?),
        full: Micros(labelled(text, "full", "total").unwrap_or(0)),
        full_avg10: labelled(text, "full", "avg10").unwrap_or(0.0),
    })
}

/// Reads and writes completed, from a disk's `stat` file. The kernel counts an empty flush, as
/// from `fsync`, as a write.
pub fn disk_completions(text: &str) -> Option<ReadWrite<u64>> {
    let field = |index| text.split_ascii_whitespace().nth(index)?.parse::<u64>().ok();
    Some(ReadWrite(field(0)?, field(4)?))
}

#[cfg(test)]
mod tests {
    use isobench_model::kernel_stats::{IO_STAT, MEMORY_STAT, VMSTAT};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_lists_of_names_are_sorted() {
        assert!(MEMORY_STAT.is_sorted() && IO_STAT.is_sorted() && VMSTAT.is_sorted());
    }

    #[test]
    fn a_label_has_only_its_own_values() {
        let rbytes = |label| labelled("254:01 rbytes=9\n8:0 254:0 rbytes=4096\n", label, "rbytes");
        assert_eq!(["254:0", "8:0"].map(rbytes), [Some(4096), None]);
    }

    #[test]
    fn pressure_without_a_full_line_is_zero_there() {
        let parsed = pressure("some avg10=1.50 avg60=0.00 avg300=0.00 total=77\n");
        assert_eq!(parsed, Some(Pressure { some: Micros(77), ..Pressure::default() }));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_value_is_found_among_junk(junk in "[a-z0-9 =:.\n-]{0,80}", value: u64) {
            prop_assert_eq!(keyed(&format!("{junk}\nMemTotal:  {value} kB\n{junk}"), "MemTotal"), Some(value));
        }
    }
}
