//! What a blocked thread waits for, by the functions in its kernel stack.
//!
//! The whole stack counts, since inlining changes its top from one kernel to the next.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Disk,
    Journal,
    Iocost,
    DirtyPages,
    Memory,
    Unknown,
}

/// Each name is the start of a function's. The first row with a match counts, since an outer cause leads to the inner ones:
/// reclaim ends in a wait for the disk, and so does a commit. `None` is a sleep that is no stall.
const SIGNS: [(Option<Wait>, &[&str]); 7] = [
    (None, &["kernel_clone", "wait_for_vfork_done", "__refrigerator", "do_coredump", "vfs_coredump"]),
    // These wait for pages as a disk's filesystem does, but no disk of ours is behind them.
    (
        Some(Wait::Unknown),
        &["nfs_", "nfs4_", "rpc_", "fuse_", "ceph_", "cifs_", "smb2_", "v9fs_", "zfs_", "zpl_"],
    ),
    (
        Some(Wait::Memory),
        &[
            "try_to_free_",
            "shrink_node",
            "reclaim_throttle",
            "mem_cgroup_handle_over_high",
            "__mem_cgroup_handle_over_high",
            "__alloc_pages_slowpath",
            "do_swap_page",
            "shmem_swapin",
        ],
    ),
    (Some(Wait::Iocost), &["ioc_rqos_throttle", "blkcg_maybe_throttle"]),
    (Some(Wait::DirtyPages), &["balance_dirty_pages"]),
    (
        Some(Wait::Journal),
        &[
            "jbd2_log_wait_commit",
            "jbd2_complete_transaction",
            "jbd2_log_do_checkpoint",
            "__jbd2_log_wait_for_space",
            "wait_transaction_",
            "add_transaction_credits",
            "start_this_handle",
            "do_get_write_access",
            "jbd2_fc_begin_commit",
            "xlog_wait",
            "xlog_cil_",
            "xlog_force_",
            "xlog_grant_head_wait",
            "xlog_state_",
            "xfs_log_force",
            "btrfs_commit_transaction",
            "wait_for_commit",
            "wait_current_trans",
            "wait_log_commit",
            "btrfs_sync_log",
            "f2fs_issue_checkpoint",
        ],
    ),
    (
        Some(Wait::Disk),
        &[
            "__iomap_dio_rw",
            "iomap_dio_rw",
            "blkdev_direct_IO",
            "__blkdev_direct_IO",
            "__blockdev_direct_IO",
            "inode_dio_wait",
            "submit_bio_wait",
            "bio_await",
            "blk_wait_io",
            "blk_io_schedule",
            "blkdev_issue_",
            "blk_mq_get_tag",
            "rq_qos_wait",
            "wbt_wait",
            "__bio_queue_enter",
            "folio_wait_",
            "wait_on_page_",
            "__folio_lock",
            "__lock_page",
            "__wait_on_buffer",
            "__lock_buffer",
            "wb_wait_for_completion",
            "xfs_buf_iowait",
            "xfs_buf_lock",
            "read_extent_buffer_pages",
            "btrfs_start_ordered_extent",
            "md_write_start",
            "wait_barrier",
        ],
    ),
];

/// The functions in the text of a `stack` file, the innermost first.
pub fn functions(stack: &str) -> impl Iterator<Item = &str> + Clone {
    stack.lines().filter_map(|line| line.split(' ').nth(1)?.split('+').next())
}

impl Wait {
    pub fn in_stack(stack: &str) -> Option<Self> {
        let has = |starts: &[&str]| {
            functions(stack).any(|function| starts.iter().any(|start| function.starts_with(start)))
        };
        SIGNS.iter().find(|(_, starts)| has(starts)).map_or(Some(Self::Unknown), |(wait, _)| *wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outer_cause_counts_and_a_strange_stack_is_unknown() {
        for (names, wait) in [
            ("folio_wait_bit_common filemap_read vfs_read", Some(Wait::Disk)),
            ("folio_wait_bit_common do_swap_page handle_mm_fault", Some(Wait::Memory)),
            ("folio_wait_bit_common filemap_read nfs_file_read", Some(Wait::Unknown)),
            ("ioc_rqos_throttle __rq_qos_throttle __iomap_dio_rw", Some(Wait::Iocost)),
            ("balance_dirty_pages.isra.0 generic_perform_write", Some(Wait::DirtyPages)),
            ("jbd2_log_wait_commit ext4_sync_file", Some(Wait::Journal)),
            ("xlog_wait_on_iclog xfs_log_force_seq xfs_file_fsync", Some(Wait::Journal)),
            ("percpu_rwsem_wait vfs_write", Some(Wait::Unknown)),
            ("kernel_clone __do_sys_vfork", None),
        ] {
            let stack: String =
                names.split(' ').map(|name| format!("[<0>] {name}+0x1f/0x90 [module]\n")).collect();
            assert_eq!(Wait::in_stack(&stack), wait, "{names}");
        }
    }
}
