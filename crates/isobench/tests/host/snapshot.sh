#!/bin/bash
# Runs in the guest. Prints all that a run must leave as it was.
udevadm settle
find /sys/fs/cgroup -type d | sort
grep -r . /sys/fs/cgroup --include=cgroup.subtree_control | sort
grep -r . /sys/fs/cgroup --include=io.weight --include=cpu.weight --include=memory.low --include=io.max --include=io.latency | sort
# The one difference that cannot be avoided: a disk that iocost has seen keeps its lines.
grep -v 'enable=0 ctrl=auto' /sys/fs/cgroup/io.cost.qos
grep -v 'ctrl=auto' /sys/fs/cgroup/io.cost.model
grep -s . /sys/block/{nvme,sd}*/queue/{scheduler,wbt_lat_usec,nomerges,nr_requests,max_sectors_kb,iosched/*}
grep -s . /proc/sys/vm/* /sys/module/{zswap,blk_cgroup}/parameters/* /sys/kernel/mm/lru_gen/*
cut -f1 /proc/swaps
cat /proc/self/mounts
systemctl list-units --all --plain --no-legend | tr -s ' '
ps --no-headers --ppid 2 -p 2 --deselect -o pid,cgroup:60,comm | grep -vE 'udev-worker|(bash|ps|grep)$'
find /etc/udev /{etc,run}/systemd/system /mnt /var/lib/isobench /run/systemd/transient/* 2>/dev/null | sort
