//! The shipped DaemonSet on a real kubelet. The control plane runs beside the guest, on loopback.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::guest::{Disks, Guest, Machine};
use crate::image::{System, kubernetes, source};
use crate::services::BLANK;
use crate::whole_machine;

const IMAGE: &str = "example.com/isobench:0.1.0";

struct Cluster {
    folder: tempfile::TempDir,
    script: Child,
}

impl Cluster {
    fn start() -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let ports = [(); 3]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|free| free.local_addr().unwrap().port());
        let mut command = Command::new("bash");
        command
            .args([source("tests/host/services/cluster.sh"), kubernetes("")])
            .args(ports.map(|port| port.to_string()));
        let mut script =
            command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(script.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "ready");
        Self { folder, script }
    }

    fn kubectl(&self, words: &str) -> String {
        let mut command = Command::new(kubernetes("kubectl"));
        command.args(["--kubeconfig=kubeconfig", "--cache-dir=cache"]).args(words.split(' '));
        let output = command.current_dir(&self.folder).output().unwrap();
        if !output.status.success() && !words.starts_with("describe") {
            panic!(
                "{words}: {}\n{}",
                String::from_utf8_lossy(&output.stderr),
                self.kubectl("describe pods -A")
            );
        }
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn create(&self, text: &str) {
        fs::write(self.folder.path().join("manifest"), text).unwrap();
        self.kubectl("create -f manifest");
    }

    /// The pod reads the blank disk now and then.
    fn create_pod(&self, namespace: &str, metadata: Value, resources: Value) {
        let reads =
            "while :; do dd if=/data/file of=/dev/null iflag=direct bs=4k count=1; sleep 3; done 2>/dev/null";
        let container = json!({
            "name": "main", "image": "localhost/base:1", "command": ["sh", "-c", reads], "resources": resources,
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        });
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {
            "hostNetwork": true, "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 0,
            "containers": [container], "volumes": [{"name": "data", "hostPath": {"path": "/mnt"}}],
        }});
        pod["metadata"]["namespace"] = namespace.into();
        self.create(&pod.to_string());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // `wait` first closes the script's input, which ends it.
        let _ = self.script.wait();
    }
}

/// Prints the weights on the blank disk of the four lasting pods, and of the two classes.
fn weights_script() -> String {
    format!(
        r#"number=$(</sys/block/$(basename $(realpath {BLANK}))/dev); files=()
        for pod in default_db default_guaranteed batch_job default_spare; do
            uid=$(echo /var/log/pods/${{pod}}_*); files+=($(find /sys/fs/cgroup/kubepods* -type d -name "*pod${{uid: -36:8}}*")/io.weight)
        done
        files+=(/sys/fs/cgroup/kubepods*/*{{burstable,besteffort}}*/io.weight)
        weights() {{
            for file in "${{files[@]}}"; do
                while read -r key value; do [[ $key == default || $key == "$number" ]] && weight=$value; done <$file; echo -n "$weight "
            done; echo
        }}"#
    )
}

fn await_weights(guest: &mut Guest, wanted: &str) {
    guest.sh(&format!(
        "{}\nfor _ in {{1..90}}; do [[ $(weights) == '{wanted} ' ]] && exit; sleep 1; done; weights; cat /var/log/pods/kube-system*/*/*; false",
        weights_script()
    ));
}

fn check_driver(driver: &str) {
    let (_turn, cluster) = (whole_machine(), Cluster::start());
    let own = |name| cluster.folder.path().join(name);
    let network =
        format!("user,id=net,restrict=on,guestfwd=tcp:10.0.2.97:443-cmd:{}", own("relay").display());
    let options = format!("-m 1024 -netdev {network} -device virtio-net-pci,netdev=net,romfile=");
    let files = [
        kubernetes("kubelet"),
        kubernetes("kubectl"),
        own("guest.kubeconfig"),
        source("tests/host/services/runtimes.sh"),
        source("../../contrib/kubernetes/Containerfile"),
    ];
    let machine = Machine { system: System::Containers, options, ..Machine::default() };
    let guest = &mut Guest::boot_as(machine, Disks::RootAndBlank, 2, &files);
    // The binary under test is not static, so its image gets a base with the C library.
    guest.sh(&format!(
        "{} {BLANK}; mount {BLANK} /mnt; dd if=/dev/zero of=/mnt/file bs=1M count=1 conv=fsync
        bash runtimes.sh start_podman; mkdir context; mv kubectl Containerfile context; cp /usr/local/bin/isobench context
        podman build --network none --build-arg BASE=localhost/base:1 -t {IMAGE} context
        bash runtimes.sh start_kubelet {driver} --kubeconfig /root/guest.kubeconfig",
        crate::mkfs("ext4")
    ));
    cluster.create(&fs::read_to_string(source("../../contrib/kubernetes/daemonset.yaml")).unwrap());
    cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "batch", "labels": {"isobench/io": "background"}}}).to_string());
    cluster.kubectl("-n batch wait --for=create serviceaccount/default");
    let (guaranteed, burstable) =
        (json!({"limits": {"cpu": "200m", "memory": "32Mi"}}), json!({"requests": {"cpu": "10m"}}));
    cluster.create_pod(
        "default",
        json!({"name": "db", "annotations": {"isobench/io": "protected"}}),
        burstable.clone(),
    );
    cluster.create_pod("default", json!({"name": "guaranteed"}), guaranteed.clone());
    cluster.create_pod("batch", json!({"name": "job"}), guaranteed);
    cluster.create_pod("default", json!({"name": "spare"}), json!({}));
    let roll_out = || cluster.kubectl("-n kube-system rollout status daemonset/isobench --timeout=10m");
    roll_out();
    cluster.kubectl("wait -A --all pods --for=condition=Ready --timeout=10m");
    assert_eq!(
        guest.sh("cat /proc/$(pgrep -x isobench)/attr/current"),
        "cri-containerd.apparmor.d (enforce)"
    );
    let wanted = "5000 500 10 100 5000 50";
    await_weights(guest, wanted);

    // The sample goes on through pods that come and go, and a rollout of the DaemonSet itself.
    guest.sh(&format!(
        "(\n{}\nfor _ in {{1..300}}; do weights; sleep 1; done >/run/weights; touch /run/done) &>/dev/null &",
        weights_script()
    ));
    for round in 0.. {
        let name = format!("passing-{round}");
        cluster.create_pod("default", json!({"name": name}), burstable.clone());
        cluster.kubectl(&format!("wait pod/{name} --for=condition=Ready --timeout=5m"));
        cluster.kubectl(&format!("delete pod/{name}"));
        if round == 1 {
            cluster.kubectl("-n kube-system rollout restart daemonset/isobench");
            roll_out();
        }
        if guest.run("sleep 10; test -e /run/done").0 == 0 {
            break;
        }
    }
    assert_eq!(guest.sh("uniq -c /run/weights"), format!("300 {wanted}"));

    let address = cluster.kubectl("-n kube-system get pods -o jsonpath={.items[0].status.podIP}");
    let served = guest.sh(&format!("busybox wget -qO- http://{address}:9734/metrics"));
    let has =
        |start: &str, end: &str| served.lines().any(|line| line.starts_with(start) && line.ends_with(end));
    assert!(
        has("isobench_cgroup_protected", r#"name="pod:default/db",namespace="default",pod="db"} 1"#),
        "{served}"
    );
    assert!(has("isobench_governor_running", " 1") && !has("isobench_governor_running", " 0"), "{served}");

    cluster.kubectl("annotate pod/db isobench/io-");
    cluster.kubectl("label pod/spare isobench/io=protected");
    await_weights(guest, "100 500 10 5000 250 5000");
    println!("{}", guest.sh("cat /var/log/pods/kube-system*/node/*"));
    cluster.kubectl("-n kube-system set env daemonset/isobench ISOBENCH_RESTORE=1");
    roll_out();
    await_weights(guest, "100 100 100 100 100 100");
    guest.sh("! grep enable=1 /sys/fs/cgroup/io.cost.qos");
}

#[test]
#[ignore = "needs a guest; make test-containers"]
fn pods_keep_their_weights_under_the_systemd_driver() {
    check_driver("systemd");
}

#[test]
#[ignore = "needs a guest; make test-containers"]
fn pods_keep_their_weights_under_the_cgroupfs_driver() {
    check_driver("cgroupfs");
}
