//! The rows that describe a cgroup's use of resources, and the kernel's statistics.

use isobench_model::dist::Dist;
use isobench_model::records::{ResourceStat, StatTable};
use isobench_model::units::Bytes;

use crate::layout::KernelStats;
use crate::text::percent;

#[rustfmt::skip]
const MAIN_MEMORY_STAT: &[&str] = &[
    "anon", "file", "file_dirty", "file_writeback", "inactive_anon", "active_anon", "inactive_file",
    "active_file", "workingset_refault_anon", "workingset_refault_file", "workingset_activate_anon",
    "workingset_activate_file", "workingset_restore_anon", "workingset_restore_file",
    "workingset_nodereclaim", "pgfault", "pgmajfault", "pgrefill", "pgscan", "pgsteal",
];
#[rustfmt::skip]
const MAIN_IO_STAT: &[&str] = &[
    "rbytes", "rios", "wbytes", "wios", "dbytes", "dios", "cost.vrate", "cost.usage", "cost.wait",
    "cost.indebt", "cost.indelay",
];
#[rustfmt::skip]
const MAIN_VMSTAT: &[&str] = &[
    "nr_free_pages", "nr_inactive_anon", "nr_active_anon", "nr_inactive_file", "nr_active_file",
    "nr_unevictable", "nr_slab_reclaimable", "nr_slab_unreclaimable", "nr_isolated_anon",
    "nr_isolated_file", "workingset_nodes", "workingset_refault_anon", "workingset_refault_file",
    "workingset_activate_anon", "workingset_activate_file", "workingset_restore_anon",
    "workingset_restore_file", "workingset_nodereclaim", "nr_anon_pages", "nr_mapped", "nr_file_pages",
    "nr_dirty", "nr_writeback", "nr_writeback_temp", "nr_shmem", "nr_dirtied", "nr_written", "pgpgin",
    "pgpgout", "pswpin", "pswpout", "allocstall_normal", "allocstall_movable", "pgfault", "pgmajfault",
    "pgsteal_kswapd", "pgsteal_direct", "pgscan_kswapd", "pgscan_direct", "pgscan_direct_throttle",
    "pgscan_anon", "pgscan_file", "pgsteal_anon", "pgsteal_file", "zone_reclaim_failed", "pginodesteal",
    "kswapd_inodesteal",
];

pub struct Row {
    /// The label ends in `%` where the values are fractions.
    pub label: String,
    pub dist: Dist,
    pub show: fn(f64) -> String,
}

/// resctl-bench 2.1 did not record swap, so its results lack that row.
pub fn overview(stat: &ResourceStat) -> Vec<Row> {
    let rows = [
        ("cpu%", &stat.cpu_util),
        ("sys%", &stat.cpu_sys),
        ("mem", &stat.mem_bytes),
        ("swap", &stat.swap_bytes),
        ("io%", &stat.io_util),
        ("rbps", &stat.io_bps.0),
        ("wbps", &stat.io_bps.1),
        ("cpu-some%", &stat.psi_cpu),
        ("mem-some%", &stat.psi_mem.0),
        ("mem-full%", &stat.psi_mem.1),
        ("io-some%", &stat.psi_io.0),
        ("io-full%", &stat.psi_io.1),
    ];
    let recorded = rows.into_iter().filter(|(_, dist)| !dist.0.is_empty());
    let row = |(label, dist): (&str, &Dist)| {
        let show = if label.ends_with('%') { percent } else { binary };
        Row { label: label.to_owned(), dist: dist.clone(), show }
    };
    recorded.map(row).collect()
}

/// Each table has the name of the kernel's file. Statistics that were not recorded are left out.
pub fn kernel_tables(stat: &ResourceStat, stats: KernelStats) -> Vec<(&'static str, Vec<Row>)> {
    let files = [
        ("memory.stat", &stat.mem_stat, MAIN_MEMORY_STAT),
        ("io.stat", &stat.io_stat, MAIN_IO_STAT),
        ("vmstat", &stat.vmstat, MAIN_VMSTAT),
    ];
    let wanted = files.into_iter().filter(|_| stats != KernelStats::None);
    let tables = wanted.map(|(file, table, main)| (file, kernel_rows(table, main, stats)));
    tables.filter(|(_, rows)| !rows.is_empty()).collect()
}

fn kernel_rows(table: &StatTable, main: &[&str], stats: KernelStats) -> Vec<Row> {
    let mut dists = table.clone();
    let first: Vec<_> = main.iter().filter_map(|name| dists.remove_entry(*name)).collect();
    let row = |(label, dist): (String, Dist)| {
        let is_decimal = label.starts_with("cost.") || ["rios", "wios", "dios"].contains(&label.as_str());
        Row { label, dist, show: if is_decimal { decimal } else { binary } }
    };
    first.into_iter().chain(dists.into_iter().filter(|_| stats == KernelStats::All)).map(row).collect()
}

fn binary(value: f64) -> String {
    Bytes(value as u64).to_string()
}

/// Shows a value below 1000 as it is, and a larger one with k, m, g or t for the powers of 1000.
fn decimal(value: f64) -> String {
    if value < 1000.0 {
        return (value as u64).to_string();
    }
    let units = [(1e12, 't'), (1e9, 'g'), (1e6, 'm')];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| value >= *unit).unwrap_or((1e3, 'k'));
    let scaled = value / unit;
    format!("{scaled:.*}{suffix}", usize::from(scaled < 99.95))
}
