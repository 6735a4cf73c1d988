//! Who else does IO on the disk.

use std::path::Path;
use std::time::Duration;

use isobench_model::dist::ReadWrite;
use isobench_model::sample::OutsideIo;
use isobench_model::units::Bytes;
use isobench_telemetry::block::DeviceNumber;
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::processes;
use isobench_telemetry::pseudo_file::{KeptOpen, entries, name_of};

use crate::tree::Tree;

const WATCHING_TIME: Duration = Duration::from_secs(2);

struct Outsider {
    name: String,
    io_stat: KeptOpen,
    /// The bytes read and written, at the last look.
    totals: [u64; 2],
}

/// The cgroups beside isobench's. What the root cgroup does itself is the kernel's, such as a journal's commits.
pub(crate) struct Outsiders {
    device: DeviceNumber,
    has_all_programs: bool,
    all: Vec<Outsider>,
}

impl Outsiders {
    /// `has_all_programs` is false where some may run in the root cgroup.
    pub fn find(tree: &Tree, device: DeviceNumber, has_all_programs: bool) -> Self {
        let open = |path: &Path| {
            Some(Outsider {
                name: name_of(path),
                io_stat: KeptOpen::open(path.join("io.stat")).ok()?,
                totals: [0; 2],
            })
        };
        let all = entries(tree.root.path())
            .into_iter()
            .filter(|path| path != tree.top.path())
            .filter_map(|path| open(&path));
        let mut outsiders = Self { device, has_all_programs, all: all.collect() };
        outsiders.since_last_look();
        outsiders
    }

    pub fn since_last_look(&mut self) -> OutsideIo {
        let (mut written, mut busiest) = (Bytes(0), None::<(&String, Bytes)>);
        for Outsider { name, io_stat, totals } in &mut self.all {
            // The cgroup may have been removed.
            let Ok(text) = io_stat.read() else { continue };
            let ReadWrite(read_total, written_total) = IoCounters::on(self.device, text).bytes;
            let before = std::mem::replace(totals, [read_total, written_total]);
            let [reads, writes] = [0, 1].map(|way| Bytes(totals[way]) - Bytes(before[way]));
            written = written + writes;
            if reads + writes > busiest.map_or(Bytes(0), |(_, most)| most) {
                busiest = Some((name, reads + writes));
            }
        }
        OutsideIo {
            written: self.has_all_programs.then_some(written),
            busiest: busiest.map(|(name, amount)| (name.clone(), amount)),
        }
    }
}

/// systemd gives a unit no `io.stat` unless it asks for one, so this goes by its processes.
pub(crate) fn busiest_within(cgroup: &str) -> Option<String> {
    let before = processes::io_by_cgroup(Path::new("/"));
    std::thread::sleep(WATCHING_TIME);
    let within = processes::io_by_cgroup(Path::new("/"))
        .into_iter()
        .filter(|(name, _)| Path::new(name).starts_with(cgroup));
    let growth = within.map(|(name, total)| (total - before.get(&name).copied().unwrap_or_default(), name));
    growth.filter(|(amount, _)| *amount > Bytes(0)).max().map(|(_, name)| name)
}
