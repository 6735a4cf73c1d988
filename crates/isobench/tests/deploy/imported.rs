use std::process::Command;

use serde_json::Value;

use crate::common::Scratch;
use crate::common::machine::{MODEL, Machine, QOS};

/// `model.json`, `lines.txt` and `site.hwdb`, beside the whole result.
pub fn with_sources() -> Scratch {
    let scratch = Scratch::with_result();
    let mut jobs: Vec<Value> = serde_json::from_value(scratch.read_json("r.json.gz")).unwrap();
    jobs.retain(|job| job["spec"]["kind"] == "iocost-params");
    scratch.write("model.json", Value::from(jobs).to_string());
    let pasted = format!(
        "\u{feff}[root@a ~]# echo \"8:16 {MODEL}\" >io.cost.model\r\n$ echo '8:16 enable=1 {QOS}' | sudo tee io.cost.qos\r\n"
    );
    scratch.write("lines.txt", pasted.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scratch.write("site.hwdb", Machine::hwdb());
    scratch
}

#[test]
fn each_source_is_shown_compared_and_tested_with_what_it_does_not_promise() {
    let scratch = with_sources();
    for file in ["model.json", "lines.txt", "site.hwdb"] {
        for command in ["summary", "format iocost-tune:hwdb"] {
            let shown = scratch.succeed(&format!("{command} {file}")).stdout;
            assert!(shown.contains(" no isolation") && shown.contains("wrandiops="), "{shown}");
        }
        assert!(scratch.succeed(&format!("verify --lab --dry-run {file}")).stderr.contains(" no isolation"));
        assert!(scratch.succeed(&format!("compare r.json.gz {file}")).stdout.contains("peak read bandwidth"));
        scratch.fail(&format!("-r {file} verify --lab --back-off"), 1, "isobench tune");
    }
    let [lines, hwdb] = ["lines.txt", "site.hwdb"]
        .map(|file| scratch.json(&format!("-r {file} summary"))["parameters"][0].take());
    let (own, entry) = (&lines["solutions"]["model"], &hwdb["solutions"]["isolation"]);
    assert!(own["model"] == entry["model"] && lines["device_number"] == "8:16", "{lines}");
    // Both have a period of 18 ms. A person's own lines keep it, and an hwdb entry's is lengthened.
    assert!(
        own["qos"]["wlat"] == 9000 && lines["notes"].to_string().contains("a period of 18 ms"),
        "{lines}"
    );
    assert!(entry["qos"]["wlat"] == 25_000 && hwdb["notes"].to_string().contains("period"), "{hwdb}");
    assert!(!scratch.succeed("summary r.json.gz").stdout.contains("A model alone"));

    scratch.write("two.txt", format!("8:0 {MODEL}\n8:16 {MODEL}"));
    scratch.fail("compare lines.txt two.txt", 1, "parameters for 2 disks");
    scratch.write("cut.txt", &MODEL[..31]);
    scratch.fail("summary cut.txt", 1, "cut.txt, line 1: the model lacks rrandiops");
    scratch.fail("-r site.hwdb verify --lab isolatoin", 1, "isolation");
}

#[test]
fn an_hwdb_file_is_a_database() {
    let scratch = with_sources();
    let entry = &scratch.json("db lookup site.hwdb example")["answers"][0]["entry"];
    assert!(
        entry["recommended"] == "isolation" && entry["solutions"]["isolation"]["scale_factor"].is_null(),
        "{entry}"
    );
    scratch.fail("db lookup site.hwdb other", 1, "no entry");
    scratch.fail("db lookup site.hwdb example -r out.json", 1, "give that file itself to -r");
}

#[test]
fn a_volumes_lines_read_back_and_say_what_they_lose() {
    let scratch = Scratch::new();
    let text = scratch.succeed("model --iops 4k --bps 125MiB/s").stdout;
    let at_the_knee = "32 KiB            4000            1920  52% lost            10% lost";
    assert!(text.contains(at_the_knee) && text.contains("no isolation"), "{text}");
    scratch.write("volume.txt", text);
    let model = scratch.json("summary volume.txt")["parameters"][0]["solutions"]["model"]["model"].take();
    assert!(model["rrandiops"] == 3600 && model["wbps"] == (125 << 20) / 10 * 9, "{model}");
    let raised = scratch.succeed("model --iops 4000 --bps 125M --io-size 32K");
    assert!(raised.stdout.contains("69% over the cap") && raised.stderr.contains("do not protect"));
    let model =
        scratch.json("model --iops 4,000 --write-iops 1k --read-bps 250MB/s --write-bps 800Mbps")["model"]
            .take();
    let values = ["rrandiops", "wrandiops", "rbps", "wbps"].map(|key| model[key].as_u64().unwrap());
    assert_eq!(values, [3600, 900, 225_000_000, 90_000_000]);
    scratch.fail("model --iops 4000 --read-bps 125M", 2, "--write-bps");
    scratch.fail("model --iops 4000 --bps 125", 2, "give its unit");
}

#[test]
#[ignore = "needs git"]
fn a_fetched_database_is_the_default_and_outlives_a_failed_fetch() {
    let scratch = Scratch::with_simulated_tune();
    scratch.fail("db lookup", 2, "db fetch");
    let script = "git init -q empty; git init -q repo; mkdir repo/database; cp r.json.gz repo/database; ln -s /dev/zero repo/database/z.json
        cd repo; git add .; git -c user.name=test -c user.email=test@localhost commit -qm runs";
    assert!(
        Command::new("sh").args(["-ec", script]).current_dir(scratch.path("")).status().unwrap().success()
    );
    let model = scratch.json("db fetch repo")["drives"][0]["model"].as_str().unwrap().replace(' ', "_");
    scratch.fail("db fetch absent", 1, "cannot clone absent");
    scratch.fail("db fetch empty", 1, "holds no usable result");
    assert!(scratch.json(&format!("db lookup {model}"))["answers"][0]["entry"]["recommended"].is_string());
    scratch.fail("protect --service db -o out", 1, "--allow-emulated");
    assert_eq!(std::fs::read_dir(scratch.path("cache/isobench")).unwrap().count(), 1);

    let cache = std::fs::read_dir(scratch.path("cache/isobench")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(cache.join("index.json"), "{").unwrap();
    Machine::at(scratch.path("m")).unwrap();
    for command in ["status --root m --check", "metrics --root m"] {
        assert!(scratch.succeed(command).stderr.contains("going on without the database"));
    }
}

#[test]
fn text_beside_a_value_is_read_rightly_or_refused() {
    let scratch = Scratch::new();
    let read = |text: String| {
        scratch.write("p.txt", text);
        scratch.json("summary p.txt")["parameters"][0]["solutions"].take()
    };
    let clean = read(format!("8:0 {MODEL}\n8:0 enable=1 {QOS}"));
    for text in [
        format!("echo '8:0 rbps=5 wiops=max' > io.max\n8:0 {MODEL}\n8:0 enable=1 {QOS}"),
        format!("# 8:0 rbps=7\n8:0 {MODEL} # wbps=9\n8:0 enable=1 {QOS}"),
        format!("8:0 {MODEL}\n8:0 enable=1 {}", QOS.replace('=', " = ")),
    ] {
        assert_eq!(read(text), clean);
    }
    for (text, culprit) in [
        (MODEL.replace("rbps=1200000000", "rbps=520 MB"), "MB"),
        (format!("{MODEL}\n{}", QOS.replace("rlat=4000", "rlat=5 ms")), "ms"),
        (MODEL.replace("wrandiops=48000", "wrandiops=48\n000"), "000"),
    ] {
        scratch.write("p.txt", text);
        scratch.fail("summary p.txt", 1, culprit);
    }
    scratch.write("p.txt", MODEL.replace("rbps=1200000000", "rbps=520"));
    scratch.fail("protect -r p.txt --service db -o out -D disk/by-id/x", 1, "rbps");
    scratch.fail("model --iops 16.000 --bps 250MBps", 2, "16.000");
}

#[test]
fn a_qos_alone_goes_with_the_kernels_own_model() {
    let scratch = Scratch::new();
    for (qos, kept) in [("", "enable=1"), ("rpct=95 rlat=75000", "rlat=75000")] {
        scratch.write("p.txt", format!("8:0 enable=1 {qos}"));
        scratch.succeed("protect -r p.txt --service db -o out -D disk/by-id/x");
        let rule = String::from_utf8(scratch.bytes("out/etc/udev/rules.d/99-isobench.rules")).unwrap();
        assert!(
            rule.contains("%M:%m ctrl=auto > /sys/fs/cgroup/io.cost.model") && rule.contains(kept),
            "{rule}"
        );
    }
}

#[test]
fn an_hwdb_file_is_read_as_systemd_reads_it() {
    let scratch = Scratch::new();
    scratch.write(
        "later.hwdb",
        format!(
            "{}\nblock:*:name:Example NVMe*:fwrev:*:\n IOCOST_QOS_ISOLATION={}\n",
            Machine::hwdb(),
            QOS.replace("rlat=4000", "rlat=70000")
        ),
    );
    assert_eq!(
        scratch.json("summary later.hwdb")["parameters"][0]["solutions"]["isolation"]["qos"]["rlat"],
        70_000
    );
    scratch.write("odd.hwdb", Machine::hwdb().replace("fwrev", "fwver"));
    scratch.fail("protect -r odd.hwdb --service db -o out", 1, "fwver");
}

#[test]
fn other_tools_speeds_lead_to_the_flags_for_them() {
    let scratch = Scratch::new();
    scratch.write("io.yaml", "disks:\n  - mountpoint: /d\n    read_iops: 11\n    read_bandwidth: 22\n    write_iops: 33\n    write_bandwidth: 44\n");
    let job = |rw, iops, bytes| serde_json::json!({"jobname": rw, "job options": {"rw": rw}, "read": {"iops": iops, "bw_bytes": bytes}});
    scratch.write(
        "fio.json",
        format!(
            r#"{{"fio version": "3", "jobs": [{}, {}]}}"#,
            job("randread", 11.5, 2),
            job("read", 99.0, 22)
        ),
    );
    scratch.fail("summary io.yaml", 1, "--read-iops 11 --read-bps 22 --write-iops 33 --write-bps 44");
    scratch.fail("summary fio.json", 1, "--read-iops 11 --read-bps 22 --write-iops N");
}
