//! Has udev put iocost parameters in force whenever a disk appears.

pub mod rule;

use std::path::{Path, PathBuf};

use isobench_model::extension::Provenance;
use isobench_model::hwdb;
use isobench_model::iocost::Setting;
use isobench_model::recipe::Recipe;
use isobench_telemetry::block::udev::recorded_names;
use isobench_telemetry::block::{Disk, Identity};
use isobench_telemetry::pseudo_file::{KernelError, entries, name_of, under};

use self::rule::{CgroupLine, Selector};
use crate::limits::SWAP_BIOS;
use crate::program::run;

pub const HWDB_INDEX: &str = "/etc/udev/hwdb.bin";
/// systemd 254's helper, and the rule that calls it.
const HELPER: [&str; 2] = ["usr/lib/udev/iocost", "usr/lib/udev/rules.d/90-iocost.rules"];
/// This is the only solution listed, so the helper takes it whatever `TargetSolution` says.
const SOLUTION: &str = "isobench";
/// Every file that `restore` may remove has this in its first line.
pub const REMOVABLE: &str = "`isobench restore` removes it.";
pub const FOLDERS: [&str; 2] = ["/etc/udev/rules.d", "/etc/udev/hwdb.d"];
const NOTE: &str = "# Written by `isobench apply --persist`; `isobench restore` removes it.\n";

/// A file that makes the parameters persist.
#[derive(Debug)]
pub struct Persistence {
    pub path: PathBuf,
    pub text: String,
    /// What udev looks up, if this is an hwdb entry.
    pub hwdb_key: Option<String>,
}

pub fn is_running(root: &Path) -> bool {
    root.join("run/udev/control").exists()
}

impl Persistence {
    /// Where a rule and an hwdb entry for this disk go.
    pub fn paths(identity: &Identity) -> [PathBuf; 2] {
        let tag: String = identity.value.chars().filter(char::is_ascii_alphanumeric).take(200).collect();
        [("rules.d", "rules"), ("hwdb.d", "hwdb")]
            .map(|(dir, end)| format!("/etc/udev/{dir}/99-isobench-{tag}.{end}").into())
    }

    /// Makes an hwdb entry, unless the helper is missing or udev cannot tell this disk apart by model and firmware.
    /// A virtual disk gets no entry either, since every volume that is added later has the same name.
    pub fn hwdb(root: &Path, disk: &Disk, identity: &Identity, setting: &Setting) -> Option<Self> {
        // The helper knows only six values of the model.
        let Setting::User(params) = setting else { return None };
        if disk.provenance() != Provenance::Hardware || !disk.drive(root).has_name() {
            return None;
        }
        let names = recorded_names(root, disk)?;
        let is_twin = |other: &&Disk| recorded_names(root, other).as_ref() == Some(&names);
        if Disk::all(root).iter().filter(is_twin).count() != 1
            || !HELPER.iter().all(|path| root.join(path).exists())
        {
            return None;
        }
        let key = hwdb::match_lines(&disk.drive(root), true).join("\n");
        let [model_line, qos_line] = hwdb::properties(SOLUTION, params);
        let [_, path] = Self::paths(identity);
        Some(Self {
            path,
            text: format!("{NOTE}{key}\n  IOCOST_SOLUTIONS={SOLUTION}\n  {model_line}\n  {qos_line}\n"),
            hwdb_key: Some(hwdb::key(&names)),
        })
    }

    /// This rule sorts after the helper's, and so overrides it.
    pub fn rule(identity: &Identity, setting: &Setting) -> Self {
        let [path, _] = Self::paths(identity);
        Self {
            path,
            text: format!("{NOTE}{}", rule::iocost_rule(&Selector::Identity(identity.clone()), setting)),
            hwdb_key: None,
        }
    }

    /// The queue's rule sorts after either file for the parameters, so that iocost is on by then.
    pub fn queue_path(identity: &Identity) -> PathBuf {
        let [parameters, _] = Self::paths(identity);
        parameters.with_file_name(name_of(&parameters).replace(".rules", "_queue.rules"))
    }

    pub fn queue_rule(identity: &Identity, scheduler: &str, recipe: &Recipe, lines: &[CgroupLine]) -> Self {
        let path = Self::queue_path(identity);
        let note = NOTE.replace("apply", "protect");
        Self {
            path,
            text: note + &rule::queue_rules(&Selector::Identity(identity.clone()), scheduler, recipe, lines),
            hwdb_key: None,
        }
    }

    /// This rule matches any device-mapper volume, since the module is loaded by then.
    pub fn swap_bios_rule(pages: u64) -> Self {
        let keys = r#"ACTION!="remove", SUBSYSTEM=="block", KERNEL=="dm-*""#;
        Self {
            path: "/etc/udev/rules.d/99-isobench-swap_bios.rules".into(),
            text: format!(
                "{}{keys}, RUN+=\"/bin/sh -c 'echo {pages} > {SWAP_BIOS}'\"\n",
                NOTE.replace("apply", "protect")
            ),
            hwdb_key: None,
        }
    }
}

pub fn compile_hwdb(root: &Path) -> Result<(), KernelError> {
    run("systemd-hwdb", &["--root", &root.to_string_lossy(), "update"])?;
    isobench_store::sync_name(&under(root, HWDB_INDEX));
    Ok(())
}

/// Whether the machine has entries of its own, which the distribution's compiled database lacks.
pub fn has_local_hwdb(root: &Path) -> bool {
    let folders = ["etc/udev/hwdb.d", "run/udev/hwdb.d"].map(|folder| entries(&root.join(folder)));
    folders.iter().flatten().any(|path| path.extension().is_some_and(|end| end == "hwdb"))
}

/// Whether the compiled database holds an entry of ours.
pub fn has_compiled_ours(root: &Path) -> bool {
    let index = std::fs::read(under(root, HWDB_INDEX)).unwrap_or_default();
    index.windows(SOLUTION.len()).any(|part| part == SOLUTION.as_bytes())
}

/// Whether a lookup finds our entry, rather than a later one or none. It is `None` if udev cannot be asked.
pub fn hwdb_answers(root: &Path, key: &str) -> Option<bool> {
    let ours = format!("IOCOST_SOLUTIONS={SOLUTION}");
    let answer = (root == Path::new("/")).then(|| run("systemd-hwdb", &["query", key]))?.ok()?;
    Some(answer.lines().any(|line| line == ours))
}

/// Has udev read its rules now. It would also notice a change by itself, within seconds.
pub fn reload(root: &Path) {
    if root == Path::new("/") && is_running(root) {
        let _ = run("udevadm", &["control", "--reload"]);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use isobench_telemetry::block::udev::names_of;

    use super::*;

    #[test]
    fn a_sata_disk_has_its_whole_names_with_udev_or_without() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, content: &[u8]| {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), content).unwrap();
        };
        for (name, text) in [("dev", "8:0"), ("size", "8"), ("device/model", "Samsung SSD 860 ")] {
            write(&format!("sda/{name}"), text.as_bytes());
        }
        write("sda/queue/logical_block_size", b"512");
        write("sda/queue/rotational", b"0");
        let disk = Disk::at(&root.path().join("sda")).unwrap();
        let names =
            || names_of(root.path(), &disk).map(|names| format!("{} {}", names.model, names.firmware));
        assert_eq!(names(), None);

        let page = format!("{:106}VR0TB4Q6{:40}", "", "aSsmnu gSS D68 0VE O52G0 B");
        write("sda/device/vpd_pg89", &page.as_bytes()[..120]);
        assert_eq!(names(), None);
        write("sda/device/vpd_pg89", page.as_bytes());
        assert_eq!(names().unwrap(), "Samsung_SSD_860_EVO_250GB RVT04B6Q");
        write("run/udev/data/b8:0", b"E:ID_MODEL=By_udev\nE:ID_REVISION=1\nE:ID_SERIAL=S3\n");
        assert_eq!(names().unwrap(), "By_udev 1");
    }

    #[test]
    fn a_serial_number_cannot_add_to_the_rule_or_leave_its_folder() {
        let identity = Identity { attribute: "serial".into(), value: "../a*|\"\n, RUN+=\"x".into() };
        let rule = Persistence::rule(&identity, &Setting::Auto);
        assert_eq!(rule.path, Path::new("/etc/udev/rules.d/99-isobench-aRUNx.rules"));
        assert!(rule.text.contains(r#"ATTR{serial}=="../a????, RUN+=?x|"#) && rule.text.lines().count() == 2);
    }
}
