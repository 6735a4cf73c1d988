//! What a cgroup's path alone says of the container, guest or pod in it.

use isobench_telemetry::cgroup_tree::lineage;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place<'a> {
    /// These three have the container's id. conmon keeps a Podman container's log, in a cgroup beside it.
    Docker(&'a str),
    Podman(&'a str),
    Conmon(&'a str),
    /// libvirt leaves some characters out of this name.
    Libvirt(String),
    /// The folder of the guest's settings under `/etc/pve`, and its id.
    Proxmox(&'static str, &'a str),
    /// The pod's UID.
    Pod(String),
}

fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The name of the libvirt guest that has a scope or a cgroup of this name.
pub fn libvirt_guest(cgroup: &str) -> Option<String> {
    let in_scope = || Some(cgroup.strip_prefix("machine-")?.strip_suffix(".scope")?.replace(r"\x2d", "-"));
    let machine = in_scope().or_else(|| Some(cgroup.rsplit_once(".libvirt-")?.0.to_owned()))?;
    let (number, name) = machine.strip_prefix("qemu-").or(machine.strip_prefix("lxc-"))?.split_once('-')?;
    number.parse::<u32>().ok().map(|_| name.to_owned())
}

impl<'a> Place<'a> {
    pub fn of(cgroup: &'a str) -> Option<Self> {
        let (above, name) = cgroup.rsplit_once('/')?;
        let stem = name.strip_suffix(".scope").unwrap_or(name);
        let id = |start: &str| stem.strip_prefix(start).filter(|rest| is_id(rest));
        let pod = || {
            let uid = name
                .strip_suffix(".slice")
                .map_or(name.strip_prefix("pod"), |stem| Some(stem.rsplit_once("-pod")?.1));
            uid.filter(|_| above.contains("kubepods")).map(|uid| Self::Pod(uid.replace('_', "-")))
        };
        let guest = || match above {
            "qemu.slice" if stem.parse::<u32>().is_ok() => Some(Self::Proxmox("qemu-server", stem)),
            "lxc" if stem.parse::<u32>().is_ok() => Some(Self::Proxmox("lxc", stem)),
            _ => libvirt_guest(name).filter(|_| above.starts_with("machine")).map(Self::Libvirt).or_else(pod),
        };
        (id("docker-").or(id("")).map(Self::Docker))
            .or(id("libpod-").or(id("libpod-payload-")).map(Self::Podman))
            .or(id("libpod-conmon-").map(Self::Conmon))
            // A user names their own cgroups, and so could pass one off as a guest or a pod.
            .or_else(|| guest().filter(|_| user_of(cgroup).is_none()))
    }
}

/// The id of the user whose own systemd has this cgroup.
pub fn user_of(cgroup: &str) -> Option<&str> {
    let (above, _) = cgroup.rsplit_once('/')?;
    above.split('/').find_map(|part| part.strip_prefix("user@")?.strip_suffix(".service"))
}

/// The cgroup of the container, guest or pod that this cgroup is, or lies in.
pub fn boundary(cgroup: &str) -> Option<&str> {
    lineage(cgroup).find(|above| Place::of(above).is_some())
}

/// The UID of the pod that has this cgroup.
pub fn pod_uid(cgroup: &str) -> Option<String> {
    if let Place::Pod(uid) = Place::of(cgroup)? { Some(uid) } else { None }
}
