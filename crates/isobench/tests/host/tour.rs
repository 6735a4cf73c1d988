//! The tour on a host. `make test-tour` runs it.

use crate::guest::Disks;
use crate::{ON_BLANK, boot, prepare};

#[test]
#[ignore = "needs a guest; make test-tour"]
fn the_keys_reach_the_kernel_and_all_is_put_back() {
    let (ref mut guest, _turn) = boot(Disks::RootAndBlank);
    prepare(guest, "xfs");
    let before = guest.snapshot();
    guest.sh(&format!(
        r#"mkfifo /run/keys; exec 3<>/run/keys
        script -fqec 'stty rows 24 cols 80; TERM=xterm isobench tour --yes {ON_BLANK} playground' /run/screen <&3 >/dev/null &
        holds() {{
            for _ in {{1..240}}; do
                grep -qs -- "$1" $2 && return; sleep 0.5
            done
            echo "$2 never held $1"; tail -c 2000 /run/screen; false
        }}
        own=/sys/fs/cgroup/isobench.scope
        holds ^1 "$own/system/backup/cgroup.freeze"; sleep 10
        printf b >&3; holds ^0 "$own/system/backup/cgroup.freeze"
        printf i >&3; holds enable=1 /sys/fs/cgroup/io.cost.qos
        printf w >&3; holds 'default 100' "$own/workload/io.weight"
        printf u >&3; holds ^100 "$own/system/cpu.weight"
        printf x >&3; holds 'rbps=[0-9]' "$own/system/io.max"
        printf m >&3; holds '^0$' "$own/workload/memory.low"
        printf h >&3; holds '^[0-9]' "$own/workload/service/memory.high"
        printf f >&3; holds '.bfq]' '/sys/block/nvme*/queue/scheduler'
        printf q >&3; wait $!"#
    ));
    guest.assert_unchanged(&before, "a tour");
}
