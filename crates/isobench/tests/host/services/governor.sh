#!/bin/bash
# Runs in the guest, beside cell.sh: governor.sh STEP. Neighbours of several kinds take turns as backup.service.
# shellcheck source=crates/isobench/tests/host/services/cell.sh
. /root/cell.sh true

set_up() {
    printf '[Service]\nExecStart=bash /root/governor.sh neighbour\nIOAccounting=yes\n' >/etc/systemd/system/backup.service
    systemctl daemon-reload
}

neighbour() {
    cd /mnt
    local fio=(fio --name=neighbour --direct=1 --ioengine=libaio --time_based --runtime=1d)
    case $(</run/kind) in
    tar) while :; do tar -cf copy.tar source; done ;;
    reader) exec "${fio[@]}" --filename=source/1 --rw=randread --bs=4k --iodepth=32 ;;
    scan) exec "${fio[@]}" --filename=source/2 --rw=read --bs=1M --iodepth=4 ;;
    writer) exec "${fio[@]}" --filename=source/3 --rw=randwrite --bs=16k --iodepth=16 ;;
    esac
}

# beside KIND|none
beside() {
    systemctl stop backup
    rm -f /mnt/copy.tar
    echo "$1" >/run/kind
    [[ $1 == none ]] || systemctl start backup
}

# Prints "TIME p99 MS" for each second of the service's reads, and "TIME disk IOS BYTES NEIGHBOURS_IOS" for the disk's totals.
timeline() {
    local name line stat neighbours
    name=$(basename "$(realpath $disk)")
    load commits "$1" 8 $COMMITS >/dev/null &
    load reads "$1" 8 $READS | while read -r line; do
        [[ $line =~ 99%\):\ ([0-9.]+) ]] || continue
        echo "$EPOCHREALTIME p99 ${BASH_REMATCH[1]}"
        read -ra stat <"/sys/block/$name/stat"
        neighbours=0
        [[ -e /sys/fs/cgroup/system.slice/backup.service/io.stat ]] && neighbours=$(grep -c "^$(<"/sys/block/$name/dev") r" /sys/fs/cgroup/system.slice/backup.service/io.stat || true)
        echo "$EPOCHREALTIME disk $((stat[0] + stat[4])) $(((stat[2] + stat[6]) * 512)) $neighbours"
        [[ ! -e /run/isobench/governor.json ]] || echo "$EPOCHREALTIME report $(</run/isobench/governor.json)"
    done
    wait
}

"$@"
