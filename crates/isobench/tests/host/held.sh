#!/bin/bash
# Runs in the guest. Prints, five times a second, which control is on for the disk $1 and what the kernel's counters
# say of the neighbour. It forks nothing, since an emulated fork would disturb the run.
disk=$1 ours=/sys/fs/cgroup/isobench.scope
number=$(<"/sys/block/$disk/dev")
exec 3<> <(:)

line_of() {
    local line
    found=
    while read -r line; do [[ $line != "$number "* ]] || found=${line#* }; done 2>/dev/null <"$1"
}

busy_in() {
    local line file
    busy=0
    for file in "/sys/kernel/debug/block/$disk"/hctx*/"$1"; do
        while read -r line; do [[ $line != busy=* ]] || busy=$((busy + ${line#busy=})); done 2>/dev/null <"$file"
    done
}

while ! read -rt 0.2 -u 3; do
    control=none
    read -r scheduler <"/sys/block/$disk/queue/scheduler"
    line_of $ours/system/io.max
    [[ -z $found ]] || control="io.max $found"
    # On a slow disk, iocost comes with an io.max on the neighbour's writes.
    line_of /sys/fs/cgroup/io.cost.qos
    qos=$found
    [[ $found != enable=1* ]] || control=iocost
    line_of $ours/workload/io.latency
    [[ -z $found ]] || control=io.latency
    if [[ $scheduler == *"[bfq]"* ]]; then
        busy_in sched_tags
        queued=$busy
        busy_in tags
        control="bfq held=$((queued > busy ? queued - busy : 0))"
    fi
    line_of $ours/system/io.stat
    of_all=$found
    line_of $ours/system/neighbour/io.stat
    line="$control time=$EPOCHREALTIME $of_all $found"
    # iocost may have been turned on while the counters were read.
    line_of /sys/fs/cgroup/io.cost.qos
    [[ $found != "$qos" ]] || echo "$line"
done
