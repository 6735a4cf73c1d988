//! A made-up machine with a deployment for the governor. Its kernel files are plain ones.

use std::fs;
use std::path::PathBuf;

use isobench_governor::OPEN;
use isobench_model::iocost::{IocostParams, Qos, Setting};
use serde_json::json;

pub struct MadeUp(pub PathBuf);

pub const STORED: &str = "var/lib/isobench/deployment.json";
pub const CGROUPS: [&str; 5] =
    ["init.scope", "user.slice", "system.slice", "system.slice/db.service", "system.slice/backup.service"];

impl MadeUp {
    /// The disks are `sd0` and up, and have the open model already.
    pub fn at(root: PathBuf, disks: u32) -> Self {
        let machine = Self(root);
        let lines = Setting::User(IocostParams { model: OPEN, qos: Qos::PINNED }).lines();
        for (file, line) in ["io.cost.model", "io.cost.qos"].into_iter().zip(lines) {
            machine.write(
                &format!("sys/fs/cgroup/{file}"),
                &(0..disks).map(|disk| format!("8:{disk} {line}\n")).collect::<String>(),
            );
        }
        for disk in 0..disks {
            let (number, serial) = (format!("8:{disk}"), format!("serial{disk}"));
            let queue = [
                ("logical_block_size", "512"),
                ("rotational", "0"),
                ("max_sectors_kb", "1280"),
                ("nr_requests", "256"),
            ];
            queue
                .iter()
                .for_each(|(name, text)| machine.write(&format!("sys/block/sd{disk}/queue/{name}"), text));
            let files = [
                ("dev", &number[..]),
                ("serial", &serial),
                ("size", "2097152"),
                ("device/model", "Acme"),
                ("stat", &"0 ".repeat(17)),
            ];
            files.iter().for_each(|(name, text)| machine.write(&format!("sys/block/sd{disk}/{name}"), text));
        }
        let stat = |disk| {
            format!(
                "8:{disk} rbytes=0 wbytes=0 rios=0 wios=0 dbytes=0 dios=0 cost.usage=0 cost.wait=0 cost.indebt=0 cost.indelay=0\n"
            )
        };
        for cgroup in CGROUPS {
            machine
                .write(&format!("sys/fs/cgroup/{cgroup}/io.stat"), &(0..disks).map(stat).collect::<String>());
            machine.write(&format!("sys/fs/cgroup/{cgroup}/io.max"), "");
        }
        let policy = |disk| {
            json!({
                "disk": {"here": {"identity": {"attribute": "serial", "value": format!("serial{disk}")}, "number": [8, disk]}},
                "control": {"adaptive": {}}, "source": {"solution": "adapt", "text": "the governor"}, "lifetime": "persistent",
            })
        };
        let request = isobench_deploy::Request {
            services: vec!["db".parse().unwrap()],
            background: vec!["backup".parse().unwrap()],
            ..Default::default()
        };
        let deployment = json!({
            "disks": (0..disks).map(policy).collect::<Vec<_>>(), "weighs_pods": false,
            "protection": {"request": request, "units": [], "lifetime": "persistent"},
        });
        let stored =
            json!({"format_version": 1, "boot_id": "first", "now": deployment, "at_boot": deployment});
        machine.write(STORED, &stored.to_string());
        machine.write("proc/sys/kernel/random/boot_id", "first");
        machine.write("proc/uptime", "100 100");
        machine
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }
}
