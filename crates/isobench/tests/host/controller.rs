//! An Ansible controller in a scratch folder, and the guests that it reaches over SSH on loopback.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;

use serde_json::{Map, Value, json};

use crate::guest::{Disks, Guest, Machine};
use crate::image::System;

/// QEMU forwards to this address. The blank disk is the one measured, and is mounted at each boot.
pub const NETWORK: &str = "\
    printf '[Match]\\nName=e*\\n[Network]\\nAddress=10.0.2.15/24\\n' >/etc/systemd/network/net.network
    ln -s /usr/lib/systemd/system/systemd-networkd.service /etc/systemd/system/multi-user.target.wants
    systemctl start systemd-networkd
    until ip=$(networkctl list) && [[ $ip == *routable* ]]; do sleep 1; done";
const SET_UP: &str = "\
    echo \"127.0.0.1 $(uname -n)\" >>/etc/hosts
    useradd --create-home --password '*' admin; mkdir /home/admin/.ssh; cp key.pub /home/admin/.ssh/authorized_keys
    echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
    disk=$(ls /dev/disk/by-id/nvme-QEMU*_blank); mkfs.btrfs -q $disk; echo \"$disk /mnt btrfs\" >>/etc/fstab
    mount /mnt; rm /usr/local/bin/isobench; sync";

pub fn contrib(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../contrib").join(path)
}

pub struct Controller {
    folder: tempfile::TempDir,
    hosts: Map<String, Value>,
}

/// A playbook that is running. It is killed on drop.
pub struct Play {
    process: Child,
    log: PathBuf,
}

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

impl Controller {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("fleet ").tempdir().unwrap();
        let mut keygen = Command::new("ssh-keygen");
        assert!(
            keygen
                .args(["-q", "-t", "ed25519", "-N", "", "-f", "key"])
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        Self { folder, hosts: Map::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A guest without isobench, whose user `admin` has our key and may sudo.
    pub fn boot(&mut self, name: &str) -> Guest {
        let port = listener().1;
        let files = [crate::data("fleet.json"), self.path("key.pub")];
        let machine = Machine { system: System::Managed, forward: Some((port, 22)), ..Machine::default() };
        let mut guest = Guest::boot_as(machine, Disks::RootAndSlowerBlank, 1, &files);
        guest.sh(NETWORK);
        guest.sh(SET_UP);
        self.hosts.insert(name.to_owned(), json!({"ansible_port": port}));
        guest
    }

    /// A host that hangs up on everyone.
    pub fn add_dead_host(&mut self, name: &str) {
        let (listener, port) = listener();
        thread::spawn(move || listener.incoming().for_each(drop));
        self.hosts.insert(name.to_owned(), json!({"ansible_port": port}));
    }

    pub fn start(&self, playbook: &str, flags: &[&str], settings: &Value) -> Play {
        let vars = json!({
            "ansible_host": "127.0.0.1",
            "ansible_user": "admin",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_ssh_common_args": "-F none -i key -o IdentitiesOnly=yes -o UserKnownHostsFile=/dev/null",
            "isobench_binary": env!("CARGO_BIN_EXE_isobench"),
            "isobench_results": self.path("results"),
            "isobench_database": self.path("site"),
        });
        let inventory = json!({"isobench_candidates": {"hosts": self.hosts, "vars": vars}});
        fs::write(self.path("inventory.json"), inventory.to_string()).unwrap();
        fs::write(self.path("ansible.cfg"), "[defaults]\nhost_key_checking=no\ntimeout=60\ndisplay_skipped_hosts=no\n[connection]\npipelining=yes\n").unwrap();
        let log = self.path("log");
        let output = File::create(&log).unwrap();
        let process = (Command::new("ansible-playbook").arg(contrib("ansible").join(playbook)))
            .args(["--inventory", "inventory.json", "--extra-vars", &settings.to_string()])
            .args(flags)
            .envs([("ANSIBLE_CONFIG", self.path("ansible.cfg")), ("LC_ALL", "C.UTF-8".into())])
            .current_dir(&self.folder)
            .stdin(File::open("/dev/null").unwrap())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn();
        Play { process: process.expect("ansible-playbook is not installed"), log }
    }
}

impl Play {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Returns once isobench has logged `pattern` on the guest since its last boot.
    pub fn await_log(&mut self, guest: &mut Guest, pattern: &str) {
        let follow = format!("grep -qE '{pattern}' <(timeout 60 journalctl -b -f -n all -o cat -t isobench)");
        while guest.run(&follow).0 != 0 {
            assert!(
                self.process.try_wait().unwrap().is_none(),
                "it ended before {pattern:?}:\n{}",
                self.log()
            );
        }
    }

    /// Whether it succeeded, and its log.
    pub fn finish(mut self) -> (bool, String) {
        (self.process.wait().unwrap().success(), self.log())
    }

    pub fn succeed(self) -> String {
        let (succeeded, log) = self.finish();
        assert!(succeeded, "{log}");
        log
    }
}

impl Drop for Play {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A figure of the recap, such as `changed`.
pub fn count(log: &str, host: &str, what: &str) -> u32 {
    let recap = log.lines().rfind(|line| line.starts_with(host)).unwrap();
    recap
        .split_whitespace()
        .find_map(|word| word.strip_prefix(what)?.strip_prefix('=')?.parse().ok())
        .unwrap()
}
