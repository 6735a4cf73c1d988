use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::with_machine;

/// With names that try to end their label, and two that differ only in bytes that are not UTF-8.
fn with_odd_names() -> Scratch {
    let (scratch, machine) = with_machine();
    machine.cgroup("a\"} 1\nforged{b=\"\\", 100, 0, 7).unwrap();
    for name in [b"\xfe", b"\xff"] {
        machine.cgroup("draft", 100, 0, 7).unwrap();
        let cgroups = machine.0.join("sys/fs/cgroup");
        fs::rename(cgroups.join("draft"), cgroups.join(OsStr::from_bytes(name))).unwrap();
    }
    scratch
}

#[test]
fn names_stay_text_and_the_series_are_bounded() {
    let scratch = with_odd_names();
    let text = scratch.succeed("metrics --root m").stdout;
    assert!(text.contains(
        "isobench_cgroup_wait_seconds_total{device=\"nvme0n1\",cgroup=\"/system.slice/db.service\"} 6\n"
    ));
    assert!(text.contains(r#"cgroup="/a\"} 1\\nforged{b=\"\\"} 7"#) && !text.contains("\nforged"), "{text}");
    assert_eq!(text.matches("\nisobench_cgroup_reads_total").count(), 4);

    scratch.succeed("metrics --root m --max-cgroups 1 -o out.prom");
    let text = String::from_utf8(scratch.bytes("out.prom")).unwrap();
    assert!(
        text.contains("isobench_cgroups_left_out 4\n")
            && text.contains("db.service")
            && !text.contains("backup"),
        "{text}"
    );
}

#[test]
fn the_server_is_on_loopback_and_outlasts_clients_that_say_nothing() {
    let (scratch, _machine) = with_machine();
    let mut server = scratch.command("metrics --root m --listen 0").stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let address = line.split('/').nth(2).unwrap();
    let ask = |request: &str| {
        let (mut client, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        let _ = client.write_all(request.as_bytes()).and_then(|()| client.read_to_string(&mut answer));
        answer
    };
    let _silent: Vec<_> = (0..20).map(|_| TcpStream::connect(address).unwrap()).collect();
    let answers = [
        "GET /metrics?a HTTP/1.1\r\nHost: x\r\n\r\n",
        "GET /x HTTP/1.0\n\n",
        "PUT / HTTP/1.0\n\n",
        &"x".repeat(9000),
    ]
    .map(ask);
    let second = scratch.run(&format!("metrics --listen {address}"));
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(address.starts_with("127.0.0.1:") && second.stderr.contains("cannot listen"), "{second:?}");
    assert_eq!(
        answers.each_ref().map(|answer| answer.split(' ').nth(1)),
        [Some("200"), Some("404"), Some("405"), None]
    );
    assert_eq!(answers[0].split_once("\r\n\r\n").unwrap().1, scratch.succeed("metrics --root m").stdout);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let (scratch, contrib) =
        (with_odd_names(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../contrib/prometheus"));
    scratch.succeed("metrics --root m -o out.prom");
    let read = |name| fs::read_to_string(contrib.join(name)).unwrap();
    let dashboard: Value = serde_json::from_str(&read("grafana-dashboard.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules = targets.enumerate().map(|(place, target)| json!({"record": format!("r{place}"), "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")}));
    scratch.write(
        "queries.json",
        json!({"groups": [{"name": "all", "rules": rules.collect::<Vec<_>>()}]}).to_string(),
    );
    let script = "promtool check metrics <out.prom; promtool check rules queries.json; promtool test rules \"$0/alerts.test.yml\"";
    let output = Command::new("sh")
        .args(["-ec", script])
        .arg(&contrib)
        .current_dir(scratch.path(""))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );

    let (served, used) = (
        String::from_utf8(scratch.bytes("out.prom")).unwrap(),
        read("alerts.yml") + &read("grafana-dashboard.json"),
    );
    for name in
        used.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("isobench_"))
    {
        assert!(served.contains(&format!("# TYPE {name} ")), "{name}");
    }
}
