//! How much memory this process can fill.

use std::path::Path;

use isobench_model::units::Bytes;
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::pseudo_file::{read_number, under};

use super::read;

/// The available memory, or the limit of our cgroup if that is less.
pub fn memory_room() -> Bytes {
    let available = Meminfo::read().unwrap_or_default().available;
    let limit = cgroup_limit(Path::new(MOUNT_POINT), &read("/proc/self/cgroup").unwrap_or_default());
    limit.map_or(available, |limit| limit.min(available))
}

/// The tightest limit of our cgroup and its ancestors, in either version of cgroups.
fn cgroup_limit(mount: &Path, memberships: &str) -> Option<Bytes> {
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let files: &[&str] = match controllers {
            "" => &["memory.max", "memory.high"],
            "memory" => &["memory.limit_in_bytes"],
            _ => return None,
        };
        let groups = Path::new(path).ancestors().map(|group| under(&mount.join(controllers), group));
        groups.flat_map(|group| files.iter().filter_map(move |file| read_number(group.join(file)).ok())).min()
    });
    limits.min().map(Bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_tightest_limit_on_the_way_up_counts() {
        let mount = tempfile::tempdir().unwrap();
        let files = [
            ("a/b/memory.max", "max"),
            ("a/b/memory.high", "900"),
            ("a/memory.max", "700"),
            ("memory/memory.limit_in_bytes", "500"),
        ];
        for (name, value) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, value).unwrap();
        }
        assert_eq!(cgroup_limit(mount.path(), "0::/a/b"), Some(Bytes(700)));
        assert_eq!(cgroup_limit(mount.path(), "4:memory:/hidden\n1:cpu:/a\n0::/"), Some(Bytes(500)));
        assert_eq!(cgroup_limit(mount.path(), "nonsense\n0::/other"), None);
    }
}
