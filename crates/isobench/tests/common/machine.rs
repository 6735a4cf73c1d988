//! A made-up copy of `/sys` and `/proc`, for `--root`.

use std::fs;
use std::path::PathBuf;

pub const MODEL: &str =
    "rbps=1200000000 rseqiops=120000 rrandiops=108000 wbps=480000000 wseqiops=54000 wrandiops=48000";
pub const QOS: &str = "rpct=0.00 rlat=4000 wpct=0.00 wlat=9000 min=100.00 max=100.00";
pub const DB: &str = "system.slice/db.service";
pub const BACKUP: &str = "system.slice/backup.service";

pub struct Machine(pub PathBuf);

impl Machine {
    /// Up for 100 seconds, and set up without a mistake.
    pub fn at(root: PathBuf) -> std::io::Result<Self> {
        let machine = Self(root);
        let disk = [
            ("dev", "259:0"),
            ("size", "1000215216"),
            ("wwid", "eui.1"),
            ("stat", "9000 0 72000 70000 1000 0 8000 10000 0 90000 80000"),
            ("device/model", "Example NVMe 512GB"),
            ("device/firmware_rev", "FW100"),
            ("queue/logical_block_size", "512"),
            ("queue/rotational", "0"),
            ("queue/scheduler", "[none] bfq"),
        ];
        disk.iter().try_for_each(|(name, text)| machine.write(&format!("sys/block/nvme0n1/{name}"), text))?;
        machine.write("proc/uptime", "100.00 50.00")?;
        machine.set("cgroup.subtree_control", "cpu io memory")?;
        machine.set("io.cost.model", &format!("259:0 ctrl=user model=linear {MODEL}"))?;
        machine.set("io.cost.qos", &format!("259:0 enable=1 ctrl=user {QOS}"))?;
        machine
            .set("io.stat", "259:0 rbytes=1 wbytes=0 rios=1 wios=0 cost.vrate=100.00 cost.usage=90000000")?;
        for (path, weight, low, ios) in [
            ("system.slice", 100, 1 << 30, 9000),
            (DB, 500, 1 << 30, 6000),
            (BACKUP, 50, 0, 3000),
            ("user.slice", 100, 0, 0),
        ] {
            machine.cgroup(path, weight, low, ios)?;
        }
        Ok(machine)
    }

    /// Each of its reads has used 10 ms of budget, and waited for 1 ms.
    pub fn cgroup(&self, path: &str, weight: u32, memory_low: u64, ios: u64) -> std::io::Result<()> {
        let (bytes, usage, wait) = (4096 * ios, 10_000 * ios, 1000 * ios);
        let files = [
            (
                "io.stat",
                format!(
                    "259:0 rbytes={bytes} wbytes=0 rios={ios} wios=0 dbytes=0 dios=0 cost.usage={usage} cost.wait={wait} cost.indebt=0 cost.indelay=0"
                ),
            ),
            ("io.weight", format!("default {weight}")),
            ("memory.low", memory_low.to_string()),
            (
                "io.pressure",
                format!(
                    "some avg10=0.00 avg60=0.00 avg300=0.00 total={wait}\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=0"
                ),
            ),
        ];
        files.iter().try_for_each(|(name, text)| self.set(&format!("{path}/{name}"), text))
    }

    pub fn set(&self, cgroup_file: &str, text: &str) -> std::io::Result<()> {
        self.write(&format!("sys/fs/cgroup/{cgroup_file}"), text)
    }

    pub fn write(&self, name: &str, text: &str) -> std::io::Result<()> {
        let path = self.0.join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, format!("{text}\n"))
    }

    /// An entry with its disk's own parameters.
    pub fn hwdb() -> String {
        format!(
            "block:*:name:Example NVMe*:fwrev:*:\n IOCOST_SOLUTIONS=isolation\n IOCOST_MODEL_ISOLATION={MODEL}\n IOCOST_QOS_ISOLATION={QOS}\n"
        )
    }
}
