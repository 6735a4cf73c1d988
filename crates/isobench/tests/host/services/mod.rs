//! A real service beside a neighbour in a guest, judged by the latencies that its own client sees.
//! `make bench ONLY=services` runs many such cells, and `make test` one.

use std::path::{Path, PathBuf};

use isobench_model::lab_disk::LabDisk;

use crate::guest::{Disks, Guest, Machine};
use crate::image::{System, kubernetes};

pub const BLANK: &str = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank";

/// The names are those of `cell.sh`.
#[derive(Clone, Copy)]
pub struct Cell {
    pub service: &'static str,
    pub neighbour: &'static str,
    pub filesystem: &'static str,
    pub stack: &'static str,
    pub runtime: &'static str,
    pub disk: LabDisk,
}

/// Milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Latencies {
    pub p50: f64,
    pub p99: f64,
    /// The highest p99 of any one second.
    pub worst_second: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub reads: Latencies,
    pub commits: Latencies,
    /// The bytes that the neighbour read and wrote in a second.
    pub moved: [f64; 2],
}

pub struct RunningCell {
    pub guest: Guest,
    pub cell: Cell,
}

impl Cell {
    /// The disk is filled at full speed, and gets its limits at a second boot. `files` go to `/root`.
    pub fn boot(self, files: &[PathBuf]) -> RunningCell {
        self.boot_on(Machine::default(), files)
    }

    pub fn boot_on(self, machine: Machine, files: &[PathBuf]) -> RunningCell {
        let Self { service, neighbour, filesystem, stack, runtime, disk } = self;
        let is_small = (service, neighbour, stack) == ("redis", "tar", "bare");
        let (mut machine, mut files) = (Machine { system: System::Containers, ..machine }, files.to_vec());
        match runtime {
            "units" => machine.system = if is_small { System::Minimal } else { System::Services },
            "docker" => machine.options = "-m 640".to_owned(),
            "pods" => {
                machine.options =
                    "-m 768 -netdev user,id=net,restrict=on -device virtio-net-pci,netdev=net,romfile="
                        .to_owned();
                files.push(kubernetes("kubelet"));
            }
            _ => {}
        }
        let scripts = ["cell.sh", "governor.sh", "logged.lua", "redis.lua", "runtimes.sh"]
            .map(|name| Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/host/services").join(name));
        let mut guest =
            Guest::boot_as(machine, Disks::RootAndFastBlank, 2, &[scripts.to_vec(), files].concat());
        guest.sh(&format!(
            "echo SERVICE={service} NEIGHBOUR={neighbour} FILESYSTEM={filesystem} STACK={stack} RUNTIME={runtime} >cell.env; bash cell.sh set_up"
        ));
        guest.disks = Disks::RootAndLab(disk);
        guest.reboot();
        guest.sh("bash cell.sh start");
        RunningCell { guest, cell: self }
    }
}

impl RunningCell {
    fn step(&mut self, words: &str) -> String {
        // The host's writeback of what the guest wrote earlier would stall the guest for seconds.
        rustix::fs::sync();
        self.guest
            .sh(&format!("timeout 900 systemd-run --quiet --scope --slice=client.slice bash cell.sh {words}"))
    }

    /// `source` is the flags that give the parameters. A service in a container is then made again.
    pub fn protect(&mut self, source: &str) -> String {
        let targets = self.step("targets");
        let said = self.guest.sh(&format!("isobench protect --yes {source} -D {BLANK} {targets}"));
        self.step("renew_service");
        said
    }

    /// The flags with which the docs protect a volume that has this disk's caps.
    pub fn caps(&self) -> String {
        format!("--iops {} --bps {}", self.cell.disk.iops, self.cell.disk.bps.0)
    }

    pub fn row(&mut self, seconds: u32, has_neighbour: bool) -> Row {
        let text = self.step(&format!("row {seconds} {}", if has_neighbour { "both" } else { "service" }));
        let [reads, commits] = ["reads", "commits"].map(|kind| latencies(&text, kind));
        Row { reads, commits, moved: if has_neighbour { moved(&text) } else { [0.0; 2] } }
    }

    pub fn neighbour_alone(&mut self, seconds: u32) -> [f64; 2] {
        moved(&self.step(&format!("row {seconds} neighbour")))
    }

    /// The service's requests a second, with no neighbour and no pause between them.
    pub fn peak(&mut self) -> f64 {
        numbers(&self.step("peak"), "peak")[0][0]
    }
}

/// Those of each line that starts with these words.
fn numbers(text: &str, start: &str) -> Vec<Vec<f64>> {
    let lines = text.lines().filter_map(|line| line.strip_prefix(start)?.strip_prefix(' '));
    let all: Vec<Vec<f64>> =
        lines.map(|rest| rest.split(' ').map(|word| word.parse().unwrap()).collect()).collect();
    assert!(!all.is_empty(), "no line starts with {start:?} in {text}");
    all
}

fn latencies(text: &str, kind: &str) -> Latencies {
    let buckets = numbers(text, &format!("{kind} ms"));
    let mut all: Vec<f64> = buckets.iter().flat_map(|bucket| vec![bucket[1]; bucket[0] as usize]).collect();
    all.sort_by(f64::total_cmp);
    let at = |share: f64| all[(share * all.len() as f64).ceil() as usize - 1];
    let seconds = numbers(text, &format!("{kind} second")).concat();
    // A request that ends after the last second is in no second's report.
    let worst_second = seconds.into_iter().fold(at(0.99), f64::max);
    Latencies { p50: at(0.5), p99: at(0.99), worst_second }
}

fn moved(text: &str) -> [f64; 2] {
    let readings = numbers(text, "moved");
    [1, 2].map(|index| (readings[1][index] - readings[0][index]) / (readings[1][0] - readings[0][0]))
}
