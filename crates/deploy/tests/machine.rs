//! Planning, carrying out and undoing on a made-up machine, whose kernel files are plain ones.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use isobench_deploy::{
    Candidate, Change, DeployError, Deployment, Lifetime, Machine, Notes, Parameters, Request, Selection,
    Settled, Usage, Wish, carry_out, plan, preview_restore, restore,
};
use isobench_linux::journal::Journal;
use isobench_model::iocost::Setting;
use isobench_model::units::Bytes;
use isobench_model::volume::{Caps, Volume};
use isobench_telemetry::pseudo_file::entries;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";
const STORED: &str = "var/lib/isobench/deployment.json";
const BACKUP: &str = "sys/fs/cgroup/system.slice/backup.service";

struct Fake(tempfile::TempDir);

impl Fake {
    fn new() -> Self {
        let fake = Self(tempfile::tempdir().unwrap());
        let disk =
            [("dev", "8:0"), ("size", "2097152"), ("wwid", "ours"), ("device/model", "Acme"), ("mq/0", "")];
        disk.iter().for_each(|(name, text)| fake.write(&format!("sys/block/sda/{name}"), text));
        let queue = [("logical_block_size", "512"), ("rotational", "0"), ("scheduler", "mq-deadline")];
        let limits = [("wbt_lat_usec", "2000"), ("max_sectors_kb", "1280"), ("nr_requests", "256")];
        queue
            .iter()
            .chain(&limits)
            .for_each(|(name, text)| fake.write(&format!("sys/block/sda/queue/{name}"), text));
        for (name, text) in [
            ("sys/fs/cgroup/io.cost.model", "8:0 ctrl=auto"),
            ("sys/fs/cgroup/io.cost.qos", "8:0 enable=0 ctrl=auto"),
            ("sys/fs/cgroup/io.stat", ""),
            ("sys/module/blk_cgroup/parameters/blkcg_debug_stats", "N"),
            ("proc/meminfo", "MemTotal: 1048576 kB"),
            ("run/udev/control", ""),
            (BOOT_ID, "first"),
        ] {
            fake.write(name, text);
        }
        fs::create_dir_all(fake.0.path().join("var/lib")).unwrap();
        fake
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn under(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match fs::read(path) {
                Ok(bytes) => vec![(path.to_owned(), bytes)],
                Err(_) => entries(path).iter().flat_map(|each| under(each)).collect(),
            }
        }
        under(self.0.path()).into_iter().collect()
    }

    fn machine(&self) -> Machine {
        Machine::read(self.0.path(), None).unwrap()
    }

    /// `apply` where there is no request, and otherwise `protect`. Returns the changes that were made.
    fn deploy(&self, parameters: &Parameters, request: Option<&Request>, lifetime: Lifetime) -> Vec<Change> {
        let (machine, notes) = (self.machine(), &mut Notes::default());
        let wish = Wish { has_background: request.is_some_and(Request::has_background), ..Wish::default() };
        let selection = parameters.choose(&machine, &[], &[], &wish, notes).unwrap();
        let wanted = match request {
            Some(request) => protecting(&selection, request, lifetime, &machine),
            None => Deployment::applying(&selection, lifetime, &machine),
        };
        let (wanted, journal) = (wanted.unwrap(), Journal::lock(self.0.path()));
        let changes = plan(&wanted, &machine);
        carry_out(&wanted, &changes, &machine, Some(&journal.unwrap())).unwrap();
        changes
    }

    fn drift(&self) -> Vec<Change> {
        plan(&self.machine().deployment().unwrap(), &self.machine())
    }

    fn source(&self) -> Option<String> {
        self.machine().deployment().unwrap().disks.pop().map(|policy| policy.source.text)
    }
}

fn protecting(
    selection: &Selection,
    request: &Request,
    lifetime: Lifetime,
    machine: &Machine,
) -> Result<Deployment, DeployError> {
    let order = Settled {
        request: Some(request.clone()),
        lifetime,
        forgotten: Vec::new(),
        amends: false,
        stored: machine.deployment()?,
    };
    Deployment::protecting(selection, &order, &Usage::default(), machine, &mut Notes::default())
}

fn caps(iops: u64, mib: u64) -> Parameters {
    let caps = Caps { iops, bps: Bytes::mib(mib) };
    Parameters::Candidates(vec![Candidate::Caps(Volume { read: caps, write: caps })])
}

fn request(services: &str, background: &str) -> Request {
    let paths = |names: &str| names.split_whitespace().map(|name| name.parse().unwrap()).collect();
    Request { services: paths(services), background: paths(background), ..Request::default() }
}

#[test]
fn each_change_has_its_old_value_and_the_request_is_stored() {
    let (fake, asked) = (Fake::new(), request("db", "backup"));
    let changes = fake.deploy(&caps(600, 10), Some(&asked), Lifetime::ThisBoot);
    let lines = changes.iter().filter_map(Change::describe).collect::<Vec<_>>().join("\n");
    for part in [
        "none (now mq-deadline)",
        "64 KiB",
        "max_sectors_kb is now 1280",
        "nr_requests is now 256",
        "/dev/sda 9437184",
    ] {
        assert!(lines.contains(part), "{part}\n{lines}");
    }
    assert_eq!(fake.machine().deployment().unwrap().protection.unwrap().request, asked);
    assert!(fake.deploy(&Parameters::InForce(None), Some(&asked), Lifetime::ThisBoot).is_empty());

    for (file, text) in [("io.weight", "default 50\n8:0 700"), ("io.max", "8:0 wbps=9437184 riops=max")] {
        fake.write(&format!("{BACKUP}/{file}"), text);
    }
    for (file, text) in [("memory.low", "0"), ("io.weight", "default 100")] {
        fake.write(&format!("sys/fs/cgroup/system.slice/{file}"), text);
    }
    let drift = fake.drift();
    let Some(Change::Unit { differences, drop_in: None, .. }) = drift.get(1) else { panic!("{drift:?}") };
    assert_eq!(
        differences.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["700 in io.weight, and not 50", "riops=max in io.max, and not riops=200"]
    );
}

#[test]
fn bounded_writes_bound_the_disks_dirty_pages_until_restore() {
    let fake = Fake::new();
    let files = ["sys/block/sda/bdi/max_ratio", "sys/block/sda/bdi/strict_limit"];
    for (name, text) in [
        (files[0], "100"),
        (files[1], "0"),
        ("proc/sys/vm/dirty_bytes", "0"),
        ("proc/sys/vm/dirty_ratio", "20"),
    ] {
        fake.write(name, text);
    }
    let (machine, asked, notes) = (fake.machine(), request("db", "backup"), &mut Notes::default());
    let mut selection = caps(100_000, 20).choose(&machine, &[], &[], &Wish::default(), notes).unwrap();
    let source = &mut selection.chosen[0].1.source;
    (source.volume, source.write_bound) = (None, Some(Bytes::mib(2)));
    let wanted = protecting(&selection, &asked, Lifetime::ThisBoot, &machine).unwrap();
    carry_out(&wanted, &plan(&wanted, &machine), &machine, Some(&Journal::lock(fake.0.path()).unwrap()))
        .unwrap();
    // The disk writes 18 MiB in a second, and the machine may have 205 MiB of dirty pages.
    assert_eq!(files.map(|name| fake.read(name)), ["9", "1"]);
    assert!(fake.drift().is_empty());
    restore(fake.0.path()).unwrap();
    assert_eq!(files.map(|name| fake.read(name)), ["100", "0"]);
}

#[test]
fn with_mglru_and_swap_the_backgrounds_memory_is_bounded_on_any_disk() {
    let swaps = "Filename Type Size Used Priority\n/dev/zram0 partition 2097152 0 100";
    for (mglru, swaps, is_bounded) in
        [("0x0007", swaps, true), ("0x0000", swaps, false), ("0x0007", "", false)]
    {
        let fake = Fake::new();
        fake.write("sys/kernel/mm/lru_gen/enabled", mglru);
        fake.write("proc/swaps", swaps);
        fake.deploy(&caps(100_000, 2000), Some(&request("db", "backup")), Lifetime::ThisBoot);
        let drop_in = fake.read("run/systemd/system/backup.service.d/90-isobench.conf");
        assert_eq!(drop_in.contains(&format!("MemoryHigh={}\n", 224 << 20)), is_bounded, "{drop_in}");
    }
}

#[test]
fn after_a_boot_only_what_was_persisted_is_wanted() {
    let fake = Fake::new();
    fake.deploy(&caps(600, 10), None, Lifetime::ThisBoot);
    fake.write(BOOT_ID, "second");
    assert_eq!(fake.source(), None);

    fake.deploy(&caps(700, 10), None, Lifetime::Persistent);
    fake.deploy(&caps(800, 10), None, Lifetime::ThisBoot);
    assert!(fake.source().unwrap().contains("800 IOPS"));
    fake.write(BOOT_ID, "third");
    assert!(fake.source().unwrap().contains("700 IOPS"));
}

#[test]
fn a_machine_that_release_4afea9f_protected_is_taken_over_and_restored() {
    let (fake, drop_in) = (Fake::new(), "etc/systemd/system/old.service.d/90-isobench.conf");
    let mut journal: serde_json::Value =
        serde_json::from_str(include_str!("../../linux/tests/data/undo-format-2.json")).unwrap();
    let entry =
        serde_json::json!({"boot_id": "first", "change": {"kind": "file", "path": format!("/{drop_in}")}});
    journal["entries"].as_array_mut().unwrap().push(entry);
    fake.write("var/lib/isobench/undo-apply.json", &journal.to_string());
    fake.write(drop_in, "# Written by `isobench protect`; `isobench restore` removes it.\n[Service]\nIOWeight=500\nCPUWeight=100\n");
    fake.write("sys/fs/cgroup/system.slice/old.service/io.weight", "default 100");
    fake.write("sys/block/sda/queue/scheduler", "none");
    let drift = fake.drift();
    assert!(
        matches!(&drift[..], [Change::Iocost { wanted: Setting::Auto, .. }, _, Change::Unit { differences, .. }, ..] if differences.len() == 1),
        "{drift:?}"
    );

    fs::remove_dir_all(fake.0.path().join("sys/fs/cgroup/system.slice")).unwrap();
    fake.deploy(&caps(600, 10), Some(&request("db", "")), Lifetime::Persistent);
    assert!(!fake.0.path().join(drop_in).exists() && fake.drift().is_empty());
    restore(fake.0.path()).unwrap();
    assert_eq!(fake.read("sys/block/sda/queue/scheduler"), "bfq");
    assert!(fake.files().keys().all(|path| !path.to_string_lossy().contains("isobench")));
}

#[test]
fn the_first_format_opens_and_a_later_one_is_named() {
    let (fake, first) = (Fake::new(), include_str!("data/deployment-format-1.json"));
    fake.write(STORED, first);
    let Deployment { disks, protection, .. } = fake.machine().deployment().unwrap();
    assert_eq!(
        (disks[0].queue.unwrap().queue_depth, protection.unwrap().request),
        (Some(12), request("db", "backup"))
    );
    fake.write(STORED, &first.replace("\"format_version\": 1", "\"format_version\": 2"));
    assert!(fake.machine().deployment().unwrap_err().to_string().contains("upgrade"));
}

#[test]
fn an_admins_stronger_settings_stay_and_a_weaker_override_is_refused() {
    let fake = Fake::new();
    fake.write("etc/systemd/system/db.service", "[Service]\nIOWeight=2000\nCPUWeight=80\nMemoryLow=900M");
    fake.write("etc/systemd/system/backup.service.d/override.conf", "[Service]\nIOWeight=1");
    let changes = fake.deploy(&caps(600, 10), Some(&request("db", "backup")), Lifetime::ThisBoot);
    let lines = changes.iter().filter_map(Change::describe).collect::<Vec<_>>().join("\n");
    assert!(lines.contains("give db.service CPUWeight=100 (now 80)\n"), "{lines}");
    let drop_in = |unit: &str| fake.read(&format!("run/systemd/system/{unit}.d/90-isobench.conf"));
    assert!(
        !drop_in("backup.service").contains("IOWeight")
            && drop_in("system.slice").contains("MemoryLow=943718400")
    );

    fake.write("etc/systemd/system/backup.service.d/override.conf", "[Service]\nIOWeight=300");
    let (machine, notes) = (fake.machine(), &mut Notes::default());
    let selection = caps(600, 10).choose(&machine, &[], &[], &Wish::default(), notes).unwrap();
    let refusal = protecting(&selection, &request("db", "backup"), Lifetime::ThisBoot, &machine)
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("override.conf has IOWeight=300") && refusal.contains("sudo sed"), "{refusal}");
}

#[test]
fn restore_needs_no_journal_to_remove_its_files_and_drafts() {
    let fake = Fake::new();
    fake.write("etc/udev/rules.d/99-isobench-theirs.rules", "# An admin's.");
    fake.deploy(&caps(600, 10), Some(&request("db", "")), Lifetime::Persistent);
    fake.write(&format!("etc/udev/rules.d/{}left", isobench_store::DRAFT_PREFIX), "");
    fs::remove_file(fake.0.path().join("var/lib/isobench/undo-apply.json")).unwrap();
    let before = fake.files();
    assert!(
        preview_restore(fake.0.path()).unwrap().concat().contains("db.service.d") && fake.files() == before
    );
    restore(fake.0.path()).unwrap();
    let left: Vec<PathBuf> =
        fake.files().into_keys().filter(|path| path.to_string_lossy().contains("isobench")).collect();
    assert_eq!(left, [fake.0.path().join("etc/udev/rules.d/99-isobench-theirs.rules")]);
    assert!(
        fake.read("sys/fs/cgroup/io.cost.qos").contains("enable=0")
            && restore(fake.0.path()).unwrap().is_empty()
    );
}

#[test]
fn a_service_whose_data_no_weight_reaches_is_refused() {
    for filesystem in ["zfs", "nfs4", "fuse.sshfs"] {
        let fake = Fake::new();
        fake.write("sys/fs/cgroup/system.slice/db.service/cgroup.procs", "7");
        fake.write("proc/7/mountinfo", &format!("31 1 0:40 / /srv rw - {filesystem} tank/db rw"));
        fake.write("proc/7/fdinfo/3", "mnt_id:\t31");
        fs::create_dir(fake.0.path().join("proc/7/fd")).unwrap();
        std::os::unix::fs::symlink("/srv/table", fake.0.path().join("proc/7/fd/3")).unwrap();
        let refusal = Usage::find(&request("db", ""), &fake.machine(), false, &mut Notes::default())
            .err()
            .unwrap()
            .to_string();
        assert!(refusal.contains(&format!("/srv on {filesystem}, which no IO weight reaches")), "{refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_commands_leave_no_drift_and_restore_undoes_them_all(
        commands in prop::collection::vec((100u64..30_000, 5u64..300, prop::option::of(("(a |b ){1,2}", "(c |d )?"))), 1..4),
    ) {
        let fake = Fake::new();
        let before = fake.files();
        for (iops, mib, units) in commands {
            let request = units.map(|(services, background)| request(&services, &background));
            fake.deploy(&caps(iops, mib), request.as_ref(), Lifetime::ThisBoot);
            prop_assert!(fake.drift().is_empty(), "{:?}", fake.drift());
            prop_assert!(fake.deploy(&caps(iops, mib), request.as_ref(), Lifetime::ThisBoot).is_empty());
        }
        restore(fake.0.path()).unwrap();
        prop_assert_eq!(fake.files(), before);
    }
}

#[test]
fn a_units_limits_do_not_depend_on_the_order_in_which_the_disks_were_found() {
    let (fake, asked) = (Fake::new(), request("db", "backup"));
    let wish = Wish { has_background: true, ..Wish::default() };
    let mut selection =
        caps(600, 10).choose(&fake.machine(), &[], &[], &wish, &mut Notes::default()).unwrap();
    let (mut second, choice) = selection.chosen[0].clone();
    second.name = "sdb".to_owned();
    selection.chosen.push((second, choice));
    let lines = |selection: &Selection| {
        let wanted = protecting(selection, &asked, Lifetime::ThisBoot, &fake.machine()).unwrap();
        wanted.protection.unwrap().units.iter().flat_map(|unit| unit.properties()).collect::<Vec<_>>()
    };
    let first = lines(&selection);
    assert!(first.iter().any(|line| line.contains("/dev/sdb")), "{first:?}");
    selection.chosen.reverse();
    assert_eq!(lines(&selection), first);
}
