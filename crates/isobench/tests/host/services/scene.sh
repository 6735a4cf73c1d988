#!/bin/bash
# Runs in the guest beside cell.sh: scene.sh SCENE plants one cause of stalls, and scene.sh end takes it away.
# The neighbour is always noisy.service. Two innocent units are busy meanwhile, on the CPU and on the other disk.
set -euo pipefail
disk=/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank
unit=$(bash /root/cell.sh unit)
number=$(<"/sys/block/$(basename "$(realpath $disk)")/dev")

start() {
    systemd-run --quiet --collect --working-directory=/mnt --unit="$1" "${@:2}"
}

noisy() {
    start noisy "${@:2}" bash -c "$1"
}

# clients reads|commits THREADS RATE
clients() {
    start clients --slice=client.slice bash /root/cell.sh load "$1" 600 "$2" "$3"
}

reader() {
    noisy 'exec fio --name=r --filename=source/1 --rw=randread --direct=1 --ioengine=libaio --iodepth=32 --time_based --runtime=1d' "$@"
}

# A mail spool makes a file and syncs it, which needs the journal.
spool() {
    # shellcheck disable=SC2016
    start spool perl -MIO::Handle -e 'while (1) { open my $file, ">", "mail"; $file->sync; unlink "mail"; select undef, undef, undef, 0.1 }'
}

if [[ $1 == end ]]; then
    fsfreeze --unfreeze /mnt 2>/dev/null || true
    systemctl stop noisy clients spool innocent-cpu innocent-disk 2>/dev/null || true
    echo "$number enable=0" >/sys/fs/cgroup/io.cost.qos
    systemctl set-property --runtime "$unit" CPUQuota= IOReadIOPSMax= IOAccounting=no
    [[ $(findmnt -no FSTYPE /mnt) != ext4 ]] || mount -o remount,commit=5 /mnt
    rm -rf /mnt/copy* /mnt/repository
    if [[ -e /mnt/swap ]]; then
        systemctl stop "$unit"
        swapoff /mnt/swap
        rm /mnt/swap
        systemctl start "$unit"
    fi
    sync
    echo 1 >/proc/sys/vm/drop_caches
    exit
fi

install -d -m 777 /run/cell
# shellcheck disable=SC2016
start innocent-cpu perl -e 'while (1) { $end = times + 0.02; 1 while times < $end; select undef, undef, undef, 0.06 }'
start innocent-disk fio --name=w --filename=/var/tmp/innocent --size=32M --rw=write --bs=1M --direct=1 --rate=20M --time_based --runtime=1d
case $1 in
calm-reads) clients reads 8 20 ;;
calm-commits) clients commits 4 5 ;;
calm-spool) spool ;;
calm-neighbour)
    clients reads 8 20
    noisy 'exec fio --name=w --filename=copy --size=8M --rw=write --bs=16k --direct=1 --rate=1M --time_based --runtime=1d'
    ;;
tar)
    noisy 'while :; do tar -cf copy.tar source; done'
    clients reads 8 40
    ;;
restic)
    # An emulated CPU is so slow at hashing that restic would otherwise stall the service through it.
    noisy 'while :; do rm -rf repository; cp -a empty repository; restic backup -q --no-cache --insecure-no-password --compression off -r repository source; done' -p CPUWeight=1
    clients reads 8 40
    ;;
reader)
    reader
    clients reads 8 40
    ;;
journal)
    noisy 'while :; do dd if=/dev/zero of=copy bs=1M count=16 conv=fsync; done'
    spool
    ;;
iocost)
    systemctl set-property --runtime "$unit" IOAccounting=yes
    echo "$number rbps=2000000 rseqiops=100 rrandiops=100" >/sys/fs/cgroup/io.cost.model
    echo "$number enable=1 rlat=25000 wlat=25000 min=100 max=100" >/sys/fs/cgroup/io.cost.qos
    reader -p IOWeight=1000
    clients reads 8 40
    ;;
io-max)
    systemctl set-property --runtime "$unit" "IOReadIOPSMax=$disk 20"
    clients reads 8 0
    ;;
dirty-pages)
    # A commit of ext4 would hold the writer for longer than the dirty pages do.
    [[ $(findmnt -no FSTYPE /mnt) != ext4 ]] || mount -o remount,commit=300 /mnt
    # shellcheck disable=SC2016
    noisy 'for part in {1..8}; do dd if=/dev/zero of=copy$part bs=1M & done; wait'
    start spool dd if=/dev/zero of=copy.log bs=64k
    ;;
leak)
    install -m 600 /dev/null /mnt/swap
    fallocate -l 2G /mnt/swap
    mkswap --quiet /mnt/swap
    swapon /mnt/swap
    clients reads 8 40
    noisy "exec perl -e 'while (1) { push @kept, 1 x 2**20; select undef, undef, undef, 0.03 }'"
    timeout 120 sh -c "until awk '\$4 + 0 > 40000 { found = 1 } END { exit !found }' /proc/swaps; do sleep 1; done"
    ;;
cpu)
    clients reads 8 40
    sleep 4
    noisy 'for part in {1..8}; do while :; do :; done & done; wait' -p CPUWeight=10000
    ;;
cpu-quota)
    clients reads 8 0
    sleep 4
    systemctl set-property --runtime "$unit" CPUQuota=5%
    ;;
own-load) start spool fio --name=r --filename=source/2 --rw=randread --direct=1 --numjobs=4 --time_based --runtime=1d ;;
frozen)
    spool
    fsfreeze --freeze /mnt
    ;;
esac
sleep 8
