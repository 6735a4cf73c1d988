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
    scratch.write("cut.txt", &MODEL[..40]);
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
}
