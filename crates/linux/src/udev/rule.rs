//! The lines of udev's rules. A name from a device or a user can only ever narrow what one matches.

use isobench_model::iocost::Setting;
use isobench_model::recipe::Recipe;
use isobench_telemetry::block::{Identity, SCSI_SERIAL};
use isobench_telemetry::cgroup::MOUNT_POINT;

use crate::iocost::DEBUG_STATS;
use crate::limits::{self, BFQ_LOW_LATENCY, STRICT_DIRTY_SHARE};

/// An exported rule leaves its two lines in this property, parted by a semicolon, for `status` to check.
pub const WANTED: &str = "ISOBENCH_IOCOST";

/// Which disks a rule is for.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Selector {
    #[display("the disk {}", _0.value)]
    Identity(Identity),
    /// The kernel's name for the disk, which another may have after a boot.
    #[display("{_0}")]
    Kernel(String),
    /// A link's path under `/dev`.
    #[display("/dev/{_0}")]
    Link(String),
    /// hwdb's patterns for the model and the firmware.
    #[display("each {model:?}{}", if firmware == "*" { String::new() } else { format!(" with firmware {firmware:?}") })]
    Names { model: String, firmware: String },
}

impl Selector {
    fn keys(&self) -> String {
        let kept = |text: &str, also: &str| -> String {
            let is_plain =
                |c: char| c.is_ascii_alphanumeric() || " ._-:+/=,@()".contains(c) || also.contains(c);
            text.chars().map(|c| if is_plain(c) { c } else { '?' }).collect()
        };
        let disk_keys = match self {
            Self::Identity(Identity { attribute, value }) => {
                // udev cannot match a binary file, but has read the same page.
                let key = if attribute == SCSI_SERIAL {
                    "ENV{ID_SCSI_SERIAL}".to_owned()
                } else {
                    format!("ATTR{{{attribute}}}")
                };
                format!("{key}==\"{0}|* {0}\"", kept(value, ""))
            }
            Self::Kernel(name) => format!("KERNEL==\"{}\"", kept(name, "")),
            Self::Link(link) => format!("SYMLINK==\"{}\"", kept(link, "")),
            Self::Names { model, firmware } => {
                let [model, firmware] = [model, firmware].map(|pattern| kept(pattern, "*?[]!"));
                let firmware = if firmware == "*" {
                    String::new()
                } else {
                    format!(", ENV{{ID_REVISION}}==\"{firmware}\"")
                };
                format!("ENV{{ID_MODEL}}==\"{model}\"{firmware}")
            }
        };
        format!("ACTION!=\"remove\", SUBSYSTEM==\"block\", ENV{{DEVTYPE}}==\"disk\", {disk_keys}")
    }
}

fn writes(setting: &Setting) -> String {
    let [model, qos] = setting.lines();
    let write = |line: String, file: &str| format!("echo %M:%m {line} > /sys/fs/cgroup/io.cost.{file}");
    format!("RUN+=\"/bin/sh -c '{} && {}'\"", write(model, "model"), write(qos, "qos"))
}

/// iocost suspends writeback throttling by itself, unless that has been set by hand.
fn queue_settings(scheduler: &str) -> String {
    let tuning =
        if scheduler == "bfq" { format!(", ATTR{{queue/{BFQ_LOW_LATENCY}}}=\"0\"") } else { String::new() };
    let wbt = "/sys%p/queue/wbt_lat_usec";
    format!(
        "ATTR{{queue/scheduler}}=\"{scheduler}\"{tuning}, RUN+=\"/bin/sh -c 'echo Y > {DEBUG_STATS}; ! grep -qsvx 0 {wbt} || echo 0 > {wbt}'\""
    )
}

/// A rule that lowers the queue's limits, if the recipe has any. A path of a multipath device fails IO that is over its limit.
fn queue_limits(disks: &Selector, recipe: &Recipe) -> String {
    let lower = |(name, most): (&str, Option<u64>)| {
        let (file, most) = (format!("/sys%p/queue/{name}"), most?);
        let is_within = if name == STRICT_DIRTY_SHARE { "-ge" } else { "-le" };
        Some(format!(
            ", \\\n  RUN+=\"/bin/sh -c '[ $$(cat {file}) {is_within} {most} ] || echo {most} > {file}'\""
        ))
    };
    match limits::queue_bounds(recipe).into_iter().filter_map(lower).collect::<String>() {
        none if none.is_empty() => none,
        runs => format!("{}, ENV{{DM_MULTIPATH_DEVICE_PATH}}!=\"1\"{runs}\n", disks.keys()),
    }
}

/// A line that a unit's cgroup has to get once the disk is there. `%M:%m` stands for the disk's number.
#[derive(Clone, Debug, PartialEq)]
pub struct CgroupLine {
    pub cgroup: String,
    pub file: &'static str,
    pub line: String,
}

/// systemd passes over a disk that is absent when a unit starts, and BFQ's weights until that module is loaded. So this
/// rule writes them to the units that run already. udev has made the disk's links by then, for those that start later.
fn cgroup_lines(disks: &Selector, lines: &[CgroupLine]) -> String {
    let run = |CgroupLine { cgroup, file, line }: &CgroupLine| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:@".contains(c);
        let pattern = cgroup.replace(|c| !is_plain(c), "?").replace("@.", "@*.");
        format!(
            ", \\\n  RUN+=\"/bin/sh -c 'for f in {MOUNT_POINT}/{pattern}/{file}; do [ ! -e $$f ] || echo {line} > $$f; done'\""
        )
    };
    if lines.is_empty() {
        String::new()
    } else {
        format!("{}{}\n", disks.keys(), lines.iter().map(run).collect::<String>())
    }
}

pub(super) fn iocost_rule(disks: &Selector, setting: &Setting) -> String {
    format!("{}, {}\n", disks.keys(), writes(setting))
}

pub(super) fn queue_rules(
    disks: &Selector,
    scheduler: &str,
    recipe: &Recipe,
    lines: &[CgroupLine],
) -> String {
    format!(
        "{}, {}\n{}{}",
        disks.keys(),
        queue_settings(scheduler),
        queue_limits(disks, recipe),
        cgroup_lines(disks, lines)
    )
}

/// The parameters and the queue's settings, for configuration management to install.
pub fn exported(disks: &Selector, setting: &Setting, recipe: &Recipe, lines: &[CgroupLine]) -> String {
    let parts = [
        disks.keys(),
        format!("ENV{{{WANTED}}}=\"{}\"", setting.lines().join(";")),
        writes(setting),
        queue_settings("none"),
    ];
    parts.join(", \\\n  ") + "\n" + &queue_limits(disks, recipe) + &cgroup_lines(disks, lines)
}
