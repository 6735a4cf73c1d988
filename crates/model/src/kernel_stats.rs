//! The kernel statistics that a sample holds, in the order in which it holds them.
//!
//! resctl-bench needs every one of these names in a result. Stored samples go by position, so a
//! change to these lists is a new format version.

/// The keys of `memory.stat` that count the page cache which has yet to reach the disk.
pub const UNWRITTEN: [&str; 2] = ["file_dirty", "file_writeback"];

/// Keys of a cgroup's `memory.stat`.
#[rustfmt::skip]
pub const MEMORY_STAT: [&str; 39] = [
    "active_anon", "active_file", "anon", "anon_thp", "file", "file_dirty", "file_mapped", "file_thp",
    "file_writeback", "inactive_anon", "inactive_file", "kernel_stack", "pagetables", "percpu",
    "pgactivate", "pgdeactivate", "pgfault", "pglazyfree", "pglazyfreed", "pgmajfault", "pgrefill",
    "pgscan", "pgsteal", "shmem", "shmem_thp", "slab", "slab_reclaimable", "slab_unreclaimable", "sock",
    "thp_collapse_alloc", "thp_fault_alloc", "unevictable", "workingset_activate_anon",
    "workingset_activate_file", "workingset_nodereclaim", "workingset_refault_anon",
    "workingset_refault_file", "workingset_restore_anon", "workingset_restore_file",
];

/// Keys of the disk's line in a cgroup's `io.stat`.
#[rustfmt::skip]
pub const IO_STAT: [&str; 11] = [
    "cost.indebt", "cost.indelay", "cost.usage", "cost.vrate", "cost.wait", "dbytes", "dios", "rbytes",
    "rios", "wbytes", "wios",
];

/// Keys of `/proc/vmstat`.
#[rustfmt::skip]
pub const VMSTAT: [&str; 154] = [
    "allocstall_dma", "allocstall_dma32", "allocstall_movable", "allocstall_normal", "balloon_deflate",
    "balloon_inflate", "balloon_migrate", "compact_daemon_free_scanned", "compact_daemon_migrate_scanned",
    "compact_daemon_wake", "compact_fail", "compact_free_scanned", "compact_isolated",
    "compact_migrate_scanned", "compact_stall", "compact_success", "drop_pagecache", "drop_slab",
    "htlb_buddy_alloc_fail", "htlb_buddy_alloc_success", "kswapd_high_wmark_hit_quickly",
    "kswapd_inodesteal", "kswapd_low_wmark_hit_quickly", "nr_active_anon", "nr_active_file",
    "nr_anon_pages", "nr_anon_transparent_hugepages", "nr_bounce", "nr_dirtied", "nr_dirty",
    "nr_dirty_background_threshold", "nr_dirty_threshold", "nr_file_hugepages", "nr_file_pages",
    "nr_file_pmdmapped", "nr_foll_pin_acquired", "nr_foll_pin_released", "nr_free_cma", "nr_free_pages",
    "nr_inactive_anon", "nr_inactive_file", "nr_isolated_anon", "nr_isolated_file",
    "nr_kernel_misc_reclaimable", "nr_kernel_stack", "nr_mapped", "nr_mlock", "nr_page_table_pages",
    "nr_shmem", "nr_shmem_hugepages", "nr_shmem_pmdmapped", "nr_slab_reclaimable", "nr_slab_unreclaimable",
    "nr_unevictable", "nr_unstable", "nr_vmscan_immediate_reclaim", "nr_vmscan_write", "nr_writeback",
    "nr_writeback_temp", "nr_written", "nr_zone_active_anon", "nr_zone_active_file",
    "nr_zone_inactive_anon", "nr_zone_inactive_file", "nr_zone_unevictable", "nr_zone_write_pending",
    "nr_zspages", "numa_foreign", "numa_hint_faults", "numa_hint_faults_local", "numa_hit",
    "numa_huge_pte_updates", "numa_interleave", "numa_local", "numa_miss", "numa_other",
    "numa_pages_migrated", "numa_pte_updates", "oom_kill", "pageoutrun", "pgactivate", "pgalloc_dma",
    "pgalloc_dma32", "pgalloc_movable", "pgalloc_normal", "pgdeactivate", "pgfault", "pgfree",
    "pginodesteal", "pglazyfree", "pglazyfreed", "pgmajfault", "pgmigrate_fail", "pgmigrate_success",
    "pgpgin", "pgpgout", "pgrefill", "pgreuse", "pgrotated", "pgscan_anon", "pgscan_direct",
    "pgscan_direct_throttle", "pgscan_file", "pgscan_kswapd", "pgskip_dma", "pgskip_dma32",
    "pgskip_movable", "pgskip_normal", "pgsteal_anon", "pgsteal_direct", "pgsteal_file", "pgsteal_kswapd",
    "pswpin", "pswpout", "slabs_scanned", "swap_ra", "swap_ra_hit", "thp_collapse_alloc",
    "thp_collapse_alloc_failed", "thp_deferred_split_page", "thp_fault_alloc", "thp_fault_fallback",
    "thp_fault_fallback_charge", "thp_file_alloc", "thp_file_fallback", "thp_file_fallback_charge",
    "thp_file_mapped", "thp_migration_fail", "thp_migration_split", "thp_migration_success",
    "thp_split_page", "thp_split_page_failed", "thp_split_pmd", "thp_split_pud", "thp_swpout",
    "thp_swpout_fallback", "thp_zero_page_alloc", "thp_zero_page_alloc_failed", "unevictable_pgs_cleared",
    "unevictable_pgs_culled", "unevictable_pgs_mlocked", "unevictable_pgs_munlocked",
    "unevictable_pgs_rescued", "unevictable_pgs_scanned", "unevictable_pgs_stranded",
    "workingset_activate_anon", "workingset_activate_file", "workingset_nodereclaim", "workingset_nodes",
    "workingset_refault_anon", "workingset_refault_file", "workingset_restore_anon",
    "workingset_restore_file", "zone_reclaim_failed",
];

/// One of the three lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatFile {
    Memory,
    Io,
    Vm,
}

impl StatFile {
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Memory => &MEMORY_STAT,
            Self::Io => &IO_STAT,
            Self::Vm => &VMSTAT,
        }
    }

    /// A counter is stored as its growth over the sample and reported as a rate.
    pub fn is_counter(self, name: &str) -> bool {
        match self {
            Self::Memory => ["pg", "thp_", "workingset_"].iter().any(|prefix| name.starts_with(prefix)),
            Self::Io => name != "cost.vrate",
            Self::Vm => !name.starts_with("nr_") && name != "workingset_nodes",
        }
    }

    /// Picks `name` out of values held in this list's order.
    pub fn pick(self, values: &[Option<u64>], name: &str) -> Option<u64> {
        *values.get(self.names().iter().position(|known| *known == name)?)?
    }
}
