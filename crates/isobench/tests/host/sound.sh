#!/bin/bash
# Runs in the guest. Judges by the kernel's files alone whether db is protected from backup on the disk /run/disk,
# as `protect --iops 600 --bps 10M --persist` leaves it, and whether the files that keep it so are there.
set -ex
queue=/sys/block/$(basename "$(realpath -e /run/disk)")/queue
number=$(<"$queue/../dev")
cd /sys/fs/cgroup
grep -q "^$number enable=1 .* min=50.00 max=100.00" io.cost.qos
grep -q "^$number .* rbps=9437184 " io.cost.model
grep -qF '[none]' "$queue/scheduler"
(($(<"$queue/max_sectors_kb") <= 64 && $(<"$queue/nr_requests") <= 12))
[[ $(</sys/module/blk_cgroup/parameters/blkcg_debug_stats) == Y ]]

weight() {
    awk -v disk="$number" '$1 == "default" || $1 == disk { weight = $2 } END { print weight }' "$1/io.weight"
}
memory=$(awk '/MemTotal/ { print $2 * 512 }' /proc/meminfo)
db=$(systemctl show -P ControlGroup db) backup=$(systemctl show -P ControlGroup backup)
if [[ $db ]]; then
    (($(weight ".$db") >= 500 && $(<".$db/cpu.weight") >= 100 && $(<".$db/memory.low") > memory))
fi
slice=$(systemctl show -P Slice db)
if [[ -d $slice ]]; then
    (($(<"$slice/memory.low") > memory))
    [[ $slice == system.slice ]] || (($(weight "$slice") >= 10 * $(weight system.slice)))
fi
if [[ $backup ]]; then
    (($(weight ".$backup") <= 50 && $(<".$backup/cpu.weight") <= 10))
    grep -q "^$number .*wbps=9437184 riops=200" ".$backup/io.max"
fi

ls /etc/systemd/system/{db,backup}.service.d/90-isobench.conf
[[ $(grep -lF "$(<"$queue/../device/model" xargs)" /etc/udev/*/99-isobench-* | wc -l) == 2 ]]
if grep -s ^IOWeight=7 /etc/systemd/system/{db,backup}.service.d/override.conf | grep .; then false; fi
