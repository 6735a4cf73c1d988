use crate::common::Scratch;
use crate::common::machine::{MODEL, Machine};
use crate::imported::with_sources;

const RULES: &str = "out/etc/udev/rules.d/99-isobench.rules";

fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.bytes(name)).unwrap()
}

fn drop_in(unit: &str) -> String {
    format!("out/etc/systemd/system/{unit}.d/90-isobench.conf")
}

#[test]
fn an_export_is_the_whole_set_up_and_replaces_the_last() {
    let scratch = with_sources();
    let export =
        "-r site.hwdb protect -o out --service db,web --background batch.slice/backup --memory-low 2G";
    assert!(scratch.json(&format!("--dry-run {export}"))["changed"] == true && !scratch.path("out").exists());
    assert_eq!([export; 2].map(|again| scratch.json(again)["changed"] == true), [true, false]);
    for (unit, settings) in [
        ("db.service", "[Service]\nIOWeight=500\nCPUWeight=100\nMemoryLow=2147483648\n"),
        ("system.slice", "[Slice]\nIOWeight=500\nCPUWeight=100\nMemoryLow=4294967296\n"),
        ("batch.slice", "[Slice]\nIOWeight=50\nCPUWeight=10\n"),
    ] {
        assert_eq!(text(&scratch, &drop_in(unit)).split_once('\n').unwrap().1, settings);
    }
    let rules = text(&scratch, RULES);
    assert!(
        [MODEL, r#"ENV{ID_MODEL}=="Example NVMe*""#, r#"scheduler}="none""#]
            .iter()
            .all(|part| rules.contains(part)),
        "{rules}"
    );

    scratch.succeed("protect auto --desktop -o out -D /dev/disk/by-id/nvme-a");
    assert!(
        !scratch.path(&drop_in("db.service")).exists()
            && text(&scratch, &drop_in("system.slice")).contains("IOWeight=50\n")
    );
    assert!(text(&scratch, RULES).contains(r#"SYMLINK=="disk/by-id/nvme-a""#));
}

#[test]
fn each_kind_of_target_is_exported_for_where_it_really_runs() {
    let scratch = with_sources();
    let export = |targets: &str| scratch.json(&format!("-r site.hwdb protect -o out {targets}"));
    let (unit, record) = ("out/etc/systemd/system/isobench.service", "out/etc/isobench/protection.json");
    for (typed, place, is_followed) in [
        ("--service user@1000.service", "user.slice/user-1000.slice/user@1000.service", false),
        (r"--service machine-qemu\x2d1\x2ddb.scope", "vm:db", true),
        ("--service session.slice", "user:*/session.slice", true),
        ("--service lxc/200", "cgroup:lxc/200", true),
        ("--background nix-daemon", "background.slice/nix-daemon.service", false),
    ] {
        let outcome = export(typed);
        assert_eq!(outcome["units"].as_array().unwrap().last().unwrap()["cgroup"], place);
        assert_eq!([unit, record].map(|file| scratch.path(file).exists()), [is_followed; 2], "{typed}");
        assert_eq!(export(typed)["changed"], false, "{typed}");
    }
    export("--service container:db --background backup");
    assert!(text(&scratch, unit).contains("\nExecStart=isobench serve-daemon\n"));
    let machine = isobench_deploy::Machine::read(&scratch.path("out"), None).unwrap();
    let read = machine.deployment().unwrap().protection.unwrap();
    let units: Vec<String> =
        read.units.iter().map(|unit| format!("{} {}", unit.path, unit.summary())).collect();
    assert_eq!(
        units,
        [
            "container:db IOWeight=500 CPUWeight=100 MemoryLow=56%",
            "system.slice/backup.service IOWeight=50 CPUWeight=10"
        ]
    );
}

#[test]
fn a_volumes_caps_export_the_whole_recipe_and_a_fast_drive_gets_none_of_it() {
    let scratch = with_sources();
    let export = |flags: &str| {
        scratch.succeed(&format!("protect -o out -D /dev/disk/by-id/x --service db {flags}"));
        (
            text(&scratch, RULES),
            std::fs::read_to_string(scratch.path(&drop_in("backup.service"))).unwrap_or_default(),
        )
    };
    let assert_has =
        |text: &str, parts: &[&str]| parts.iter().for_each(|part| assert!(text.contains(part), "{text}"));

    let (rules, backup) = export("--iops 600 --bps 10M --background backup --kill-leaks");
    assert_has(
        &rules,
        &["rbps=9437184", "wlat=25000", "64 > /sys%p/queue/max_sectors_kb", "12 > /sys%p/queue/nr_requests"],
    );
    assert_has(
        &backup,
        &[
            "IOWriteBandwidthMax=/dev/disk/by-id/x 9437184\n",
            "IOReadIOPSMax=/dev/disk/by-id/x 200\n",
            "ManagedOOMSwap=kill",
        ],
    );
    assert!(!text(&scratch, &drop_in("db.service")).contains("OOM"));
    assert_has(&export("--iops 600 --bps 10M").0, &["rrandiops=540", "16 > /sys%p/queue/max_sectors_kb"]);

    let (rules, backup) = export("-r site.hwdb --background backup");
    assert!(!rules.contains("max_sectors_kb") && !rules.contains("nr_requests"), "{rules}");
    assert!(backup.ends_with("IOWeight=50\nCPUWeight=10\n"), "{backup}");
}

#[test]
fn what_could_reach_a_wrong_disk_or_unit_is_refused_and_writes_nothing() {
    let scratch = with_sources();
    scratch.write(
        "cloud.json",
        text(&scratch, "model.json").replace("QEMU lab disk", "Amazon Elastic Block Store"),
    );
    for (args, code, cause) in [
        ("-r lines.txt --service db", 1, "-D"),
        ("-r lines.txt --service db -D sd*", 1, "not a disk's name"),
        ("-r r.json.gz --service db -D disk/by-id/x", 1, "--allow-emulated"),
        ("-r cloud.json --service db --allow-emulated", 1, "no name that tells it from other disks"),
        ("-r site.hwdb --service ../../x", 2, "SLICE/UNIT"),
        ("-r site.hwdb --service db --background backup.timer", 2, "the service that it starts"),
        ("-r site.hwdb --service db --background system.slice", 1, "lies in system.slice"),
        ("-r site.hwdb --service db --memory-low 4", 2, "such as 4G"),
        ("-r site.hwdb --service db --iops 600 --bps 10M", 2, "leave -r"),
        ("--service db --iops 600 --bps 10M", 1, "-D"),
        ("--service db --iops 600 -D disk/by-id/x", 2, "--bps"),
        ("-r site.hwdb --service db --kill-leaks", 2, "--background"),
        ("--service db", 2, "db fetch"),
        ("-r lines.txt --service db -D sda1", 1, "names a partition"),
        ("-r lines.txt --service db -D /dev/disk/by-id/x-part2", 1, "names a partition"),
        ("-r lines.txt --service db -D md0", 1, "lies on other disks"),
        ("-r lines.txt --service db -D dm-1 --force", 1, "lies on other disks"),
        ("-r lines.txt --service db -D /dev/mapper/x", 1, "lies on other disks"),
        ("-r lines.txt --service db -D 259:0", 1, "/dev/disk/by-id"),
        ("-r lines.txt --service db -D nvme1n1", 1, "another disk's name after a boot"),
        ("-r site.hwdb --service db --background docker", 1, "its containers run as"),
        ("-r site.hwdb --service db --weight db=50", 1, "over the default"),
        ("-r site.hwdb --service db --memory-low web=1G", 1, "neither a --service nor --background"),
        ("-r site.hwdb --service db -d .", 2, "no use for --dir"),
    ] {
        scratch.fail(&format!("protect -o out {args}"), code, cause);
        assert!(!scratch.path("out").exists(), "{args}");
    }
}

#[test]
fn a_drives_name_stays_text_in_the_rule() {
    let scratch = Scratch::new();
    scratch.write("odd.hwdb", Machine::hwdb().replace("Example NVMe*", r#"a", RUN+="x|*\"#));
    scratch.succeed("protect --database odd.hwdb --service db -o out");
    assert!(
        text(&scratch, RULES).contains(r#"ENV{ID_MODEL}=="a?, RUN+=?x?*?", \"#),
        "{}",
        text(&scratch, RULES)
    );
}

#[test]
fn each_unit_may_have_its_own_settings_and_the_background_needs_no_service() {
    let scratch = with_sources();
    scratch.succeed("protect -r site.hwdb -o out --service db,ssh.socket --background backup --weight db=900,backup=5 --memory-low 1G,db=25%");
    for (unit, settings) in [
        ("db.service", "IOWeight=900\nCPUWeight=100\nMemoryLow=25%\n"),
        ("ssh.service", "IOWeight=500\nCPUWeight=100\nMemoryLow=1073741824\n"),
        ("backup.service", "IOWeight=5\nCPUWeight=10\n"),
    ] {
        assert!(text(&scratch, &drop_in(unit)).ends_with(settings), "{unit}");
    }
    scratch.succeed("protect -r site.hwdb -o out --background backup");
    assert!(text(&scratch, &drop_in("backup.service")).contains("Slice=background.slice"));
    assert!(text(&scratch, &drop_in("background.slice")).contains("IOWeight=10\n"));
}
