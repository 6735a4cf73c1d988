//! Machines that differ from our other guests as people's do. Each ends in an answer, or in a quick refusal
//! that names the cause and the cure. `make test-unlike` runs them.

use std::sync::RwLockWriteGuard;
use std::time::{Duration, Instant};

use isobench_model::extension::LUKS_CURE;
use serde_json::Value;

use crate::database::give_index;
use crate::guest::{Disks, Guest, Machine, THROTTLE};
use crate::image::{Kernel, System};
use crate::{HASTY, ON_BLANK, data, json, mkfs, whole_machine};

const NVME: &str = "-device nvme,drive=blank,serial=S4EWNX0";
const SCSI: &str = "-device virtio-scsi-pci -device scsi-hd,drive=blank,serial=S4EWNX0";
const QUICK_REFUSAL: Duration = Duration::from_secs(30);
/// The scripts below turn `$disk` into what the filesystem goes on.
const LUKS: &str = "printf key >/run/key
    cryptsetup -q luksFormat --pbkdf pbkdf2 --pbkdf-force-iterations 1000 --key-size 256 $disk /run/key
    cryptsetup open --key-file /run/key $disk vault; disk=/dev/mapper/vault";
const LVM: &str = "vgcreate -q data $disk; lvcreate -qy -l 100%FREE -n volume data; disk=/dev/data/volume";

type Booted = (Guest, RwLockWriteGuard<'static, ()>);

/// `device` puts the blank disk on a bus.
fn machine(device: &str) -> Machine {
    let options = format!(
        "-drive if=none,id=blank,format=raw,file=blank,cache=unsafe,discard=unmap{THROTTLE} {device}"
    );
    Machine { system: System::Stock, options, ..Machine::default() }
}

fn with_kernel(kernel: Kernel) -> Machine {
    Machine { kernel, ..machine(NVME) }
}

fn boot(machine: Machine, layers: &str, make_filesystem: &str) -> Booted {
    let turn = whole_machine();
    let mut guest =
        Guest::boot_as(machine, Disks::Root, 2, &["hasty.json", "result-format-1.json.gz"].map(data));
    guest.sh(&format!(
        "systemctl mask --now systemd-oomd.{{socket,service}}; echo db7 >/proc/sys/kernel/hostname
        until disk=$(lsblk -dnpo NAME,SERIAL | grep S4EWNX0); do sleep 1; done; disk=${{disk%% *}}
        {layers}
        {make_filesystem} $disk; mount $disk /mnt; mkdir /mnt/work; udevadm settle"
    ));
    (guest, turn)
}

/// Returns the tuning job.
fn answers(guest: &mut Guest) -> Value {
    let (before, start) = (guest.snapshot(), Instant::now());
    let log = guest.sh(&format!("isobench tune --quick --yes {ON_BLANK} -r r.json.gz"));
    println!("{log}");
    guest.assert_unchanged(&before, "tuning");
    assert!(!log.contains("was void"), "{log}");

    let job = json(guest, "-r r.json.gz summary")["jobs"][2].take();
    let (model, solution) = (&job["base_model"], &job["solutions"][job["recommended"].as_str().unwrap()]);
    assert!((450..750).contains(&model["rrandiops"].as_u64().unwrap()), "{model}");
    assert!(
        (8 << 20..12 << 20).contains(&model["wbps"].as_u64().unwrap()) && solution["verified"] == true,
        "{job}"
    );
    let (kernel, scale, minutes) =
        (&job["system"]["kernel"], &solution["scale"], start.elapsed().as_secs_f64() / 60.0);
    println!("emulated: on {kernel}, a verified scale of {scale} after {minutes:.1} minutes");

    job
}

fn check_apply_and_restore(guest: &mut Guest) {
    let (before, examined) = (guest.snapshot(), json(guest, &format!("doctor {ON_BLANK}")));
    let device = examined["device"].as_str().unwrap();
    guest.sh(&format!("isobench -r r.json.gz apply --allow-emulated --persist -D {device}"));
    guest.sh(&format!(
        "grep \"^$(</sys/block/{device}/dev) enable=1\" /sys/fs/cgroup/io.cost.qos; isobench restore"
    ));
    guest.assert_unchanged(&before, "restoring");
}

fn check_pack_names_no_machine(guest: &mut Guest) {
    let packed = guest.sh("isobench -r r.json.gz pack; tar -xzf r.tar.gz; cat r/*.txt; zcat r/r.json.gz | grep -E 'db7|S4EWNX0' || true");
    assert!(packed.contains("job 2/3") && packed.contains("IO queue"), "{packed}");
    assert!(!packed.contains("db7") && !packed.contains("S4EWNX0"), "{packed}");
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn an_answer_is_applied_restored_and_packed_without_the_machines_names() {
    let (ref mut guest, _turn) = boot(machine(NVME), "", &mkfs("btrfs"));
    answers(guest);
    check_apply_and_restore(guest);
    check_pack_names_no_machine(guest);
}

fn refuses(guest: &mut Guest, command: &str, words: &[&str]) {
    let (before, start) = (guest.snapshot(), Instant::now());
    let (code, log) = guest.run(&format!("isobench {ON_BLANK} -r r.json.gz {command}"));
    println!("emulated: after {:.0?}, {}", start.elapsed(), &log[log.find("error: ").unwrap_or(0)..]);
    assert!(
        code == 1 && words.iter().all(|word| log.contains(word)) && start.elapsed() < QUICK_REFUSAL,
        "{log}"
    );
    guest.assert_unchanged(&before, "a refusal");
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn on_luks_nothing_protects_and_the_cure_is_named() {
    let (ref mut guest, _turn) = boot(machine(NVME), LUKS, &mkfs("btrfs"));
    let before = guest.snapshot();
    guest.fail(
        &format!("isobench tune --quick --no-mglru --yes {ON_BLANK}"),
        1,
        "Next, unless you have, turn dm-crypt's work queues off",
    );
    guest.assert_unchanged(&before, "tuning");
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn luks_without_its_work_queues_gets_an_answer() {
    let (ref mut guest, _turn) = boot(machine(NVME), LUKS, &mkfs("btrfs"));
    let examined = guest.sh(&format!("isobench doctor {ON_BLANK}"));
    assert!(examined.contains("--perf-no_write_workqueue"), "{examined}");
    guest.sh(&format!(
        "{} --key-file /run/key",
        LUKS_CURE.split_once(": ").unwrap().1.replace("NAME", "vault")
    ));
    guest.sh("dmsetup table vault | grep 'no_read_workqueue no_write_workqueue'");
    answers(guest);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn lvm_with_xfs_gets_an_answer() {
    let (ref mut guest, _turn) = boot(machine(NVME), LVM, &mkfs("xfs"));
    assert_eq!(answers(guest)["system"]["environment"]["trimmed"], true);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn a_mapper_that_charges_the_wrong_cgroup_is_refused() {
    for (layers, name) in [(LUKS, "LUKS passes it on"), (LVM, "LVM passes it on")] {
        let (ref mut guest, _turn) = boot(with_kernel(Kernel::BeforeMapperFix), layers, &mkfs("ext4"));
        refuses(guest, "tune --quick --yes", &["does not charge a cgroup", name, "2df8b310bcfe"]);
    }
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn direct_io_that_is_buffered_is_refused() {
    let (ref mut guest, _turn) = boot(machine(NVME), "", &mkfs("ext4"));
    guest.sh(
        "disk=$(findmnt -no SOURCE /mnt); umount /mnt; mount -o nodelalloc $disk /mnt; chattr +j /mnt/work",
    );
    refuses(guest, "run iocost-params", &["direct IO does not reach the disk", "use -d"]);
}

fn multipath() -> Machine {
    machine(
        "-device nvme-subsys,id=subsystem -device nvme,id=path,serial=S4EWNX0,subsys=subsystem \
         -device nvme-ns,bus=path,drive=blank,logical_block_size=4096,physical_block_size=4096",
    )
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn nvme_multipath_is_refused_and_stops_no_other_disk() {
    let (ref mut guest, _turn) = boot(multipath(), "", &mkfs("xfs"));
    let head = guest.sh("findmnt -no SOURCE /mnt");
    for command in ["doctor", "tune --quick --yes", &format!("tune --quick --yes -D {head}")] {
        refuses(guest, command, &["native multipath", "nvme_core.multipath=N"]);
    }
    give_index(guest);
    let outcome = json(guest, "apply --database index.json --allow-emulated --waive speed");
    assert!(outcome["applied"].as_array().unwrap().len() == 1, "{outcome}");
    assert!(outcome["skipped"][0]["reason"].as_str().unwrap().contains("multipath=N"), "{outcome}");
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn with_the_cure_its_4096_byte_sectors_get_an_answer() {
    let (ref mut guest, _turn) =
        boot(Machine { kernel_line: "nvme_core.multipath=N", ..multipath() }, "", &mkfs("xfs"));
    answers(guest);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn a_capped_scsi_disk_without_swap_gets_an_answer() {
    let (ref mut guest, _turn) = boot(machine(&format!("{SCSI},rotation_rate=1")), "", &mkfs("ext4"));
    answers(guest);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn what_is_persisted_for_one_volume_throttles_no_later_one() {
    let volumes = "-device virtio-scsi-pci -device scsi-hd,drive=blank,serial=S4EWNX0,product=PersistentDisk \
                   -blockdev null-co,node-name=later,size=6442450944,read-zeroes=on -device scsi-hd,drive=later,serial=later,product=PersistentDisk";
    let (ref mut guest, _turn) = boot(machine(volumes), "", &mkfs("ext4"));
    let in_force = guest.sh(
        "first=$(findmnt -no SOURCE /mnt)
        for other in /sys/block/sd?; do [[ $first == */${other##*/} ]] || echo 1 >$other/device/delete; done
        isobench -r result-format-1.json.gz apply --allow-emulated --force --persist -D $first &>/run/output || { cat /run/output; false; }
        echo $(</sys/block/${first##*/}/dev) enable=0 >/sys/fs/cgroup/io.cost.qos
        for host in /sys/class/scsi_host/*; do echo '- - -' >$host/scan; done
        until (( $(ls -d /sys/block/sd? | wc -l) == 2 )); do sleep 1; done
        udevadm trigger --settle --action=add --subsystem-match=block; grep -c enable=1 /sys/fs/cgroup/io.cost.qos",
    );
    assert_eq!(in_force, "1");
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn a_hard_disk_is_refused() {
    let mut hard_disk = machine(&format!("{SCSI},rotation_rate=7200 -m 1500"));
    hard_disk.options = hard_disk.options.replace("iops-total=600", "iops-total=150");
    let (ref mut guest, _turn) = boot(hard_disk, "", &mkfs("ext4"));
    refuses(guest, "tune --yes -M 1", &["a hard disk is too slow to tune", "on an SSD"]);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn a_btrfs_with_two_copies_is_refused_and_a_plain_one_can_be_snapshotted_meanwhile() {
    let (ref mut guest, _turn) = boot(machine(NVME), "", "mkfs.btrfs -q -d dup");
    refuses(guest, "tune --quick --yes", &["data profile is dup", "swap partition"]);
    guest.sh("disk=$(findmnt -no SOURCE /mnt); umount /mnt; mkfs.btrfs -qf $disk; mount $disk /mnt");
    guest.start(&format!("tune --yes {HASTY} {ON_BLANK}"));
    guest.await_log("measuring wbps");
    guest.sh("btrfs subvolume snapshot /mnt /mnt/snapshot; kill $(</run/pid)");
    assert_eq!(guest.await_end().0, 143);
    guest.sh("[[ ! -e /mnt/work ]]");
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn a_desktop_with_zram_oomd_huge_pages_and_mglru_gets_an_answer() {
    let desktop =
        Machine { kernel_line: "transparent_hugepage=always", ..machine(&format!("{NVME} -m 640")) };
    let (ref mut guest, _turn) = boot(desktop, "", &mkfs("btrfs"));
    guest.sh(
        "modprobe zram; echo 256M >/sys/block/zram0/disksize; mkswap /dev/zram0; swapon -p 100 /dev/zram0
        echo 450 >/proc/sys/vm/watermark_scale_factor; echo y >/sys/kernel/mm/lru_gen/enabled
        systemctl unmask systemd-{oomd.socket,oomd.service,logind.service}; systemctl start systemd-{oomd,logind}
        systemctl set-property --runtime -- -.slice ManagedOOMSwap=kill",
    );
    guest.start(&format!("tune --yes {HASTY} {ON_BLANK} -r kept.json"));
    guest.await_log("measuring wbps");
    let during = guest.sh("cat /proc/$(</run/pid)/cgroup /sys/kernel/mm/lru_gen/enabled; systemd-inhibit --list; kill $(</run/pid)");
    assert!(
        ["isobench-command-", "0x0007", "Measuring a disk"].iter().all(|part| during.contains(part)),
        "{during}"
    );
    guest.await_end();
    let environment = &answers(guest)["system"]["environment"];
    assert!(environment["huge_pages"] == "always" && environment["mglru"] == true, "{environment}");
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn two_numa_nodes_get_an_answer() {
    let node =
        |id| format!("-object memory-backend-ram,id=m{id},size=192M -numa node,memdev=m{id},cpus={id}");
    let (ref mut guest, _turn) =
        boot(machine(&format!("{NVME} {} {}", node(0), node(1))), "", &mkfs("btrfs"));
    assert_eq!(answers(guest)["system"]["environment"]["numa_nodes"], 2);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn threads_stand_in_for_a_disabled_io_uring() {
    let (ref mut guest, _turn) = boot(machine(NVME), "sysctl -q kernel.io_uring_disabled=2", &mkfs("btrfs"));
    assert!(answers(guest)["warnings"].to_string().contains("io_uring"));
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn debians_oldest_kernel_is_refused() {
    let (ref mut guest, _turn) = boot(with_kernel(Kernel::Oldest), "", &mkfs("btrfs"));
    refuses(guest, "tune --quick --yes", &["older than 5.16", "boot a later kernel"]);
    assert_eq!(json(guest, &format!("doctor --force {ON_BLANK}"))["can_run"], true);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn the_oldest_kernel_with_the_fix_gets_an_answer() {
    let (ref mut guest, _turn) = boot(with_kernel(Kernel::OldestWithFix), "", &mkfs("btrfs"));
    answers(guest);
}

#[test]
#[ignore = "needs a guest; make test-unlike"]
fn debians_newest_kernel_gets_an_answer() {
    let (ref mut guest, _turn) = boot(with_kernel(Kernel::Newest), "", &mkfs("btrfs"));
    answers(guest);
}
