//! Asks each runtime's files and processes what a cgroup is called. No socket is used, since a stalled runtime would not answer.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::processes::arguments;
use isobench_telemetry::pseudo_file::{self, entries, name_of, under};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const DOCKER_FOLDERS: [&str; 2] = ["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"];
/// A process of a container has conmon among this many of its ancestors.
const MOST_ANCESTORS: usize = 16;

#[derive(Deserialize)]
struct DockerSettings {
    #[serde(rename = "data-root")]
    folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerContainer {
    name: String,
    config: DockerConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerConfig {
    labels: Option<BTreeMap<String, String>>,
}

pub(crate) struct Container {
    pub name: String,
    /// Its Compose project and service.
    pub compose: Option<(String, String)>,
}

fn json<T: DeserializeOwned>(path: PathBuf) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// The value of the first of these flags that is given, as `--flag VALUE` or as `--flag=VALUE`.
pub fn flag_value<'a>(words: &'a [String], flags: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
        Some((flag, value)) if flags.contains(&flag) => Some(value),
        _ => words.get(index + 1).map(String::as_str).filter(|_| flags.contains(&word.as_str())),
    })
}

pub(crate) fn docker_folders(root: &Path) -> Vec<PathBuf> {
    let words = pseudo_file::read_number(under(root, "/run/docker.pid")).map(|id| arguments(root, id));
    let given = flag_value(&words.unwrap_or_default(), &["--data-root"]).map(PathBuf::from);
    let set = json(under(root, "/etc/docker/daemon.json")).map(|DockerSettings { folder }| folder);
    given
        .into_iter()
        .chain(set)
        .chain(DOCKER_FOLDERS.map(PathBuf::from))
        .map(|folder| under(root, folder))
        .collect()
}

/// Only root can read this.
pub(crate) fn docker(folders: &[PathBuf], id: &str) -> Option<Container> {
    let DockerContainer { name, config } =
        folders.iter().find_map(|folder| json(folder.join(format!("containers/{id}/config.v2.json"))))?;
    let mut labels = config.labels.unwrap_or_default();
    let compose =
        labels.remove("com.docker.compose.project").zip(labels.remove("com.docker.compose.service"));
    Some(Container { name: name.trim_start_matches('/').to_owned(), compose })
}

/// The first process in a cgroup, or in one of the `levels` below it.
fn first_process(folder: &Path, levels: usize) -> Option<u32> {
    let own =
        pseudo_file::read(folder.join("cgroup.procs")).ok()?.lines().next().and_then(|id| id.parse().ok());
    own.or_else(|| {
        let below = levels.checked_sub(1)?;
        entries(folder).iter().find_map(|child| first_process(child, below))
    })
}

/// conmon has the name among its arguments, wherever Podman's storage is. Podman's labels are only in its database, so
/// a project is known by podman-compose's `PROJECT_SERVICE_N`.
pub(crate) fn podman(root: &Path, cgroup: &str, id: &str) -> Option<Container> {
    let parent = |process: &u32| {
        keyed(&pseudo_file::read(root.join(format!("proc/{process}/status"))).ok()?, "PPid")?.try_into().ok()
    };
    let first = first_process(&under(root, MOUNT_POINT).join(cgroup), 3);
    let lines =
        std::iter::successors(first, parent).take(MOST_ANCESTORS).map(|process| arguments(root, process));
    // The outermost one counts, since the container chooses the arguments of its own processes.
    let words = lines.filter(|words| flag_value(words, &["-c", "--cid"]) == Some(id)).last()?;
    let name = flag_value(&words, &["-n", "--name"])?.to_owned();
    let compose = match name.split('_').collect::<Vec<_>>()[..] {
        [project, service, number] if number.parse::<u32>().is_ok() => {
            Some((project.to_owned(), service.to_owned()))
        }
        _ => None,
    };
    Some(Container { name, compose })
}

/// A libvirt guest's whole name, from QEMU's `-name guest=NAME,...`.
pub(crate) fn qemu(root: &Path, cgroup: &str) -> Option<String> {
    let words = arguments(root, first_process(&under(root, MOUNT_POINT).join(cgroup), 2)?);
    Some(flag_value(&words, &["-name"])?.strip_prefix("guest=")?.split(',').next()?.to_owned())
}

pub(crate) fn proxmox(root: &Path, folder: &str, id: &str) -> Option<String> {
    let text = pseudo_file::read(root.join(format!("etc/pve/{folder}/{id}.conf"))).ok()?;
    let name = text.lines().find_map(|line| line.strip_prefix("name:").or(line.strip_prefix("hostname:")))?;
    Some(name.trim().to_owned())
}

/// Each pod's namespace and name, by its UID. The kubelet names the folder of a pod's logs `NAMESPACE_NAME_UID`.
pub(crate) fn pods(root: &Path) -> BTreeMap<String, (String, String)> {
    let pod = |folder: &PathBuf| match name_of(folder).split('_').collect::<Vec<_>>()[..] {
        [namespace, name, uid] => Some((uid.to_owned(), (namespace.to_owned(), name.to_owned()))),
        _ => None,
    };
    entries(&root.join("var/log/pods")).iter().filter_map(pod).collect()
}

/// logind knows the users of a directory service too.
pub(crate) fn user_name(root: &Path, uid: &str) -> Option<String> {
    let read = |path: &str| pseudo_file::read(root.join(path)).unwrap_or_default();
    let of_logind = read(&format!("run/systemd/users/{uid}"))
        .lines()
        .find_map(|line| line.strip_prefix("NAME=").map(str::to_owned));
    of_logind.or_else(|| {
        let users = read("etc/passwd");
        users.lines().find(|line| line.split(':').nth(2) == Some(uid))?.split(':').next().map(str::to_owned)
    })
}
