#!/bin/bash
# Runs in the guest: cell.sh STEP, with SERVICE, NEIGHBOUR, FILESYSTEM, STACK and RUNTIME in /root/cell.env.
# With the runtime units, the service keeps its stock unit and the neighbour is backup.service. With nice, the neighbour is a
# command in a login session, and with docker or pods, both are containers. Both use the disk named blank.
set -euo pipefail
# shellcheck source=/dev/null
. /root/cell.env
disk=/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank
READS=40 COMMITS=10 PEAK_THREADS=16 PEAK_SECONDS=5 WARM_UP=6
ROWS=400000

case $SERVICE in
mariadb) unit=mariadb folder=/var/lib/mysql ;;
postgresql) unit=postgresql@17-main folder=/var/lib/postgresql ;;
redis) unit=redis-server folder=/var/lib/redis ;;
esac
case $STACK in
bare) swap=/mnt/swap data=$disk ;;
*) swap=/dev/cell/swap data=/dev/cell/data ;;
esac

unlock() {
    [[ $STACK != luks ]] || echo -n cell | cryptsetup open --key-file - $disk crypt
}

make_volumes() {
    local below=$disk
    if [[ $STACK != bare ]]; then
        if [[ $STACK == luks ]]; then
            echo -n cell | cryptsetup luksFormat --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --key-file - $disk
            unlock
            below=/dev/mapper/crypt
        fi
        vgcreate cell $below
        lvcreate -L 2G -n swap cell
        lvcreate -l 100%FREE -n data cell
    fi
    udevadm settle
    # ext4 would otherwise go on writing its inode tables during the rows.
    if [[ $FILESYSTEM == ext4 ]]; then mkfs.ext4 -E lazy_itable_init=0,lazy_journal_init=0 $data; else "mkfs.$FILESYSTEM" $data; fi
}

# The data is several times the service's cache, so that its reads reach the disk.
fill_service() {
    case $SERVICE in
    mariadb)
        printf '[mariadbd]\ninnodb_buffer_pool_size=16M\nlog_bin\nsync_binlog=1\n' >/etc/mysql/mariadb.conf.d/90-cell.cnf
        systemctl start "$unit"
        mariadb -e "SET sql_log_bin = 0; CREATE DATABASE sbtest; USE sbtest;
            CREATE TABLE sbtest1 (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL);
            INSERT INTO sbtest1 SELECT seq, seq, REPEAT('c', 120), REPEAT('p', 60) FROM seq_1_to_$ROWS"
        ;;
    postgresql)
        echo 'shared_buffers = 16MB' >/etc/postgresql/17/main/conf.d/cell.conf
        systemctl start "$unit"
        runuser -u postgres -- pgbench --initialize --quiet --init-steps=dtGpv --scale=10
        ;;
    redis) printf 'appendonly yes\nappendfsync always\n' >>/etc/redis/redis.conf ;;
    esac
    systemctl stop "$unit"
}

fill_neighbour() {
    case $NEIGHBOUR in
    tar | restic)
        mkdir /mnt/source
        # restic would store equal files only once.
        [[ $NEIGHBOUR == restic ]] && bytes=/dev/urandom || bytes=/dev/zero
        for file in {1..40}; do dd if="$bytes" of="/mnt/source/$file" bs=1M count=8 status=none; done
        ;;
    reader) dd if=/dev/zero of=/mnt/source bs=1M count=320 ;;
    leak)
        [[ -b $swap ]] || install -m 600 /dev/null $swap
        [[ -b $swap ]] || fallocate -l 2G $swap
        mkswap $swap
        ;;
    esac
    if [[ $NEIGHBOUR == restic ]]; then restic init --insecure-no-password --repo /mnt/empty; fi
    printf '[Service]\nExecStart=bash /root/cell.sh neighbour\nRestart=always\nIOAccounting=yes\n' >/etc/systemd/system/backup.service
}

set_up() {
    make_volumes
    fill_service
    mount $data /mnt
    cp -a "$folder" /mnt/service
    fill_neighbour
    umount /mnt
}

start() {
    unlock
    [[ $STACK == bare ]] || vgchange -ay cell
    udevadm settle
    mount $data /mnt
    mount --bind /mnt/service "$folder"
    [[ $NEIGHBOUR != leak ]] || swapon $swap
    # Real clients are on other machines, so these are kept from the neighbour's memory and CPU in every row.
    printf '[Slice]\nMemoryMin=48M\nCPUWeight=1000\n' >/etc/systemd/system/client.slice
    case $RUNTIME in
    docker) bash /root/runtimes.sh start_docker ;;
    pods) bash /root/runtimes.sh start_podman && bash /root/runtimes.sh start_kubelet systemd ;;
    nice) bash /root/runtimes.sh log_in && chmod a+rwx /mnt && chmod a+rx /root ;;
    esac
    renew_service
}

# contain NAME RESOURCES COMMAND... The container sees the guest's own programs.
contain() {
    local name=$1 resources=$2 folders=(/usr /etc /root /mnt /var/lib/postgresql /run/postgresql) flags=() mounts='' volumes=''
    shift 2
    mkdir -p /run/postgresql
    for index in "${!folders[@]}"; do
        flags+=(-v "${folders[index]}:${folders[index]}")
        mounts+="{name: v$index, mountPath: ${folders[index]}}, " volumes+="{name: v$index, hostPath: {path: ${folders[index]}}}, "
    done
    if [[ $RUNTIME == docker ]]; then
        docker run --detach --name "$name" --network none "${flags[@]}" base "$@" >/dev/null
    else
        # The kubelet would take a file that starts with a brace for JSON.
        echo "--- {apiVersion: v1, kind: Pod, metadata: {name: $name, annotations: {made: '$RANDOM'}}, spec: {hostNetwork: true,
            terminationGracePeriodSeconds: 0, volumes: [$volumes], containers: [{name: main, image: 'localhost/base:1',
            command: [$(printf '"%s", ' "$@")], resources: {$resources}, volumeMounts: [$mounts]}]}}" >"/etc/kubernetes/manifests/$name.yaml"
    fi
}

# A container that never comes up ends the step, with what it said.
wait_for() {
    local end=$((SECONDS + 100))
    until "$@" >/dev/null; do
        ((SECONDS < end)) || { tail /var/lib/docker/containers/*/*.log /var/log/pods/*/*/*.log || journalctl -n 20; return 1; }
        sleep 0.5
    done
}

# remove NAME PATTERN
remove() {
    if [[ $RUNTIME == docker ]]; then docker rm --force "$1" &>/dev/null; else rm -f "/etc/kubernetes/manifests/$1.yaml"; fi
    while pgrep -f "$2" >/dev/null; do sleep 1; done
}

# A container is made anew.
renew_service() {
    [[ $RUNTIME == docker || $RUNTIME == pods ]] || { systemctl start "$unit" && return; }
    local programs=/usr/lib/postgresql/17/bin
    pkill -INT -o -x postgres || true
    remove db "^$programs/postgres"
    rm -f /var/lib/postgresql/17/main/postmaster.pid /run/postgresql/.s.*
    contain db 'limits: {cpu: 2, memory: 512Mi}' setpriv --reuid=postgres --regid=postgres --init-groups \
        $programs/postgres --config-file=/etc/postgresql/17/main/postgresql.conf --listen-addresses= --ssl=off \
        --unix-socket-directories=/run/postgresql
    wait_for $programs/pg_isready --quiet
}

start_neighbour() {
    local command=(bash /root/cell.sh neighbour) user=root
    case $RUNTIME in
    units) systemctl start backup && return ;;
    nice)
        # A user's session can set IO weights only where isobench's service runs.
        ! systemctl --quiet is-active isobench || user=ann
        systemd-run --quiet --collect --uid=$user -p PAMName=runuser-l isobench nice -- "${command[@]}" /mnt
        ;;
    *) contain backup '' "${command[@]}" ;;
    esac
    wait_for pgrep -x tar
}

stop_neighbour() {
    case $RUNTIME in
    units) systemctl stop backup ;;
    nice) ! pgrep -f '^(/usr/bin/)?bash /root/cell.sh neighbour' >/dev/null || echo 1 >"$(neighbours_cgroup)/cgroup.kill" ;;
    *) remove backup '^bash /root/cell.sh neighbour' ;;
    esac
}

neighbours_cgroup() {
    [[ $RUNTIME != units ]] || { echo /sys/fs/cgroup/system.slice/backup.service && return; }
    echo "/sys/fs/cgroup$(cut -d : -f 3 "/proc/$(pgrep -o -f '^(/usr/bin/)?bash /root/cell.sh neighbour')/cgroup")"
}

neighbour() {
    cd /mnt
    case $NEIGHBOUR in
    tar) while :; do tar -cf copy.tar source; done ;;
    restic)
        while :; do
            rm -rf repository
            cp -a empty repository
            restic backup --quiet --no-cache --insecure-no-password --compression off --repo repository source
        done
        ;;
    reader) exec fio --name=reader --filename=source --rw=randread --bs=4k --direct=1 --ioengine=libaio --iodepth=32 --time_based --runtime=1d ;;
    leak) exec perl -e 'while (1) { push @kept, "x" x 2**20; select undef, undef, undef, 0.05 }' ;;
    esac
}

# load reads|commits SECONDS THREADS RATE. With a rate, each client counts a latency from when its request was due.
load() {
    local kind=$1 seconds=$2 threads=$3 rate=$4
    local sysbench=(sysbench --time="$seconds" --threads="$threads" --rate="$rate" --histogram --report-interval=1 --percentile=99)
    case $SERVICE-$kind in
    mariadb-*)
        [[ $kind == reads ]] && test=oltp_point_select || test=oltp_update_non_index
        "${sysbench[@]}" "$test" --mysql-socket=/run/mysqld/mysqld.sock --mysql-user=root --table-size=$ROWS --rand-type=uniform run
        ;;
    redis-*) "${sysbench[@]}" /root/redis.lua --kind="$kind" run ;;
    postgresql-*)
        [[ $kind == reads ]] && test=select-only || test=simple-update
        local paced=()
        ((rate == 0)) || paced=(--rate="$rate" --log --log-prefix="/run/cell/$kind.log")
        setpriv --reuid=postgres /usr/lib/postgresql/17/bin/pgbench --no-vacuum --protocol=prepared --builtin="$test" \
            --time="$seconds" --client="$threads" "${paced[@]}" postgres
        ;;
    esac
}

# Prints "ms COUNT MS" for the requests of each latency, and "second MS" for each second's p99.
latencies() {
    if [[ $SERVICE == postgresql ]]; then
        awk '{ print "ms", 1, $3 / 1000; if ($3 > most[$5]) most[$5] = $3 } END { for (each in most) print "second", most[each] / 1000 }' "$1".log.*
    else
        awk '$2 ~ /^\|/ { print "ms", $NF, $1 } match($0, /99%\): [0-9.]+/) { print "second", substr($0, RSTART + 6, RLENGTH - 6) }' "$1.out"
    fi
}

neighbours_bytes() {
    awk -v disk="$(<"/sys/block/$(basename "$(realpath $disk)")/dev")" -v now="$EPOCHREALTIME" '
        { for (i = 1; i <= NF; i++) if ($i ~ /:/) own = ($i == disk); else if (own && split($i, pair, "=")) count[pair[1]] = pair[2] }
        END { printf "moved %s %.0f %.0f\n", now, count["rbytes"], count["wbytes"] }' "$(neighbours_cgroup)/io.stat"
}

# Every row starts from a cold cache and an idle disk.
rest() {
    stop_neighbour
    # The leak may have pushed the service into swap.
    [[ $NEIGHBOUR != leak ]] || systemctl restart "$unit"
    rm -rf /mnt/copy.tar /mnt/repository /run/cell
    sync
    echo 1 >/proc/sys/vm/drop_caches
    mkdir -m 777 /run/cell
    cd /run/cell
}

# row SECONDS service|neighbour|both
row() {
    rest
    [[ $2 == service ]] || start_neighbour
    if [[ $2 == neighbour ]]; then sleep $WARM_UP; else load reads $WARM_UP 8 $READS >/dev/null; fi
    rm -f ./*
    [[ $2 == service ]] || neighbours_bytes
    if [[ $2 == neighbour ]]; then
        sleep "$1"
    else
        load reads "$1" 8 $READS >reads.out &
        load commits "$1" 8 $COMMITS >commits.out
        wait $!
    fi
    [[ $2 == service ]] || neighbours_bytes
    stop_neighbour
    [[ $2 == neighbour ]] || for kind in reads commits; do latencies $kind | sed "s/^/$kind /"; done
}

# Redis reads from memory, so its peak is that of its commits.
peak() {
    rest
    [[ $SERVICE == redis ]] && kind=commits || kind=reads
    load "$kind" $PEAK_SECONDS $PEAK_THREADS 0 |
        awk '/^tps = / { print "peak", $3 } /total time:/ { time = $NF + 0 } /total number of events:/ { print "peak", $NF / time }'
}

unit() {
    echo "$unit"
}

# The flags by which protect knows the two.
targets() {
    case $RUNTIME in
    units) echo "--service $unit --background backup" ;;
    nice) echo "--service $unit" ;;
    docker) echo "--service container:db --background container:backup" ;;
    pods) echo "--service pod:default/db-node --background pod:default/backup-node" ;;
    esac
}

"$@"
