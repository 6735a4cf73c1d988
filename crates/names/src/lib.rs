//! The names by which people know the cgroups of containers, pods, guests and their own units. Nothing is changed.

mod name;
mod place;
mod runtimes;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::pseudo_file::under;
use serde::{Deserialize, Serialize};

pub use self::name::{Name, ends_in};
use self::place::Place;
pub use self::place::{boundary, libvirt_guest, pod_uid, user_of};
use self::runtimes::Container;
pub use self::runtimes::flag_value;

/// The daemon leaves the names of its targets here, since only root can read Docker's.
pub const PUBLISHED: &str = "/run/isobench/names.json";
/// The scopes of `isobench nice` begin so.
pub const NICE_SCOPE: &str = "isobench-nice-";
const MAX_DEPTH: usize = 8;
/// A user can make any number of cgroups, and only so many of each user's are looked at.
const MOST_OF_USER: usize = 2000;
const SHORT_ID: usize = 12;

/// What runs in each cgroup that is no unit of the system's own, by the cgroup's path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names(BTreeMap<String, Owner>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// Each name that it has, such as `container:db` and `compose:shop`. The first is the one to show.
    pub labels: Vec<String>,
    /// Whether its runtime could be read. If not, it has only an id.
    pub is_named: bool,
}

impl Owner {
    /// A pod's namespace and name.
    pub fn pod(&self) -> Option<(&str, &str)> {
        self.labels.first()?.strip_prefix("pod:")?.split_once('/')
    }
}

impl Names {
    /// `root` stands for `/`.
    pub fn read(root: &Path) -> Self {
        let published: Option<Self> =
            fs::read(under(root, PUBLISHED)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        published.unwrap_or_default().renewed(root)
    }

    /// The names of the cgroups that are there now. Only those that have no name here yet are looked up.
    pub fn renewed(self, root: &Path) -> Self {
        let (docker_folders, pods) = (OnceCell::new(), OnceCell::new());
        let mut walk =
            Walk { root, known: self, found: Self::default(), docker_folders, pods, users: BTreeMap::new() };
        walk.visit("", 0);
        walk.found
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Owner)> {
        self.0.iter()
    }

    pub fn of_only<'a>(&self, cgroups: impl Iterator<Item = &'a String>) -> Self {
        Self(cgroups.filter_map(|cgroup| Some((cgroup.clone(), self.owner(cgroup)?.clone()))).collect())
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn owner(&self, cgroup: &str) -> Option<&Owner> {
        self.0.get(cgroup)
    }

    /// The name to show in place of a container's, a guest's or a pod's cgroup.
    pub fn label(&self, cgroup: &str) -> Option<&str> {
        self.owner(cgroup).filter(|_| Place::of(cgroup).is_some())?.labels.first().map(String::as_str)
    }

    pub fn fits(&self, name: &Name, cgroup: &str) -> bool {
        name.cgroup() == Some(cgroup)
            || self.owner(cgroup).is_some_and(|owner| owner.labels.iter().any(|label| name.fits(label)))
    }

    /// The cgroups that a name stands for. That of `cgroup:PATH` may not exist.
    pub fn cgroups(&self, name: &Name) -> Vec<String> {
        let fitting = self.iter().filter(|(_, owner)| owner.labels.iter().any(|label| name.fits(label)));
        name.cgroup()
            .into_iter()
            .chain(fitting.map(|(cgroup, _)| cgroup.as_str()))
            .map(str::to_owned)
            .collect()
    }

    /// One name for each thing that a bare word may mean.
    pub fn meanings(&self, word: &str) -> Vec<Name> {
        let labels = self.0.values().flat_map(|owner| &owner.labels).filter(|label| ends_in(label, word));
        let mut found: Vec<Name> = Vec::new();
        for name in labels.filter_map(|label| Name::parse(label)?.ok()) {
            if !found.contains(&name) && found.iter().all(|other| self.cgroups(other) != self.cgroups(&name))
            {
                found.push(name);
            }
        }
        found
    }
}

struct Walk<'a> {
    root: &'a Path,
    known: Names,
    found: Names,
    docker_folders: OnceCell<Vec<PathBuf>>,
    pods: OnceCell<BTreeMap<String, (String, String)>>,
    /// How many of each user's cgroups have been looked at.
    users: BTreeMap<String, usize>,
}

impl Walk<'_> {
    fn visit(&mut self, above: &str, depth: usize) {
        let listed = fs::read_dir(under(self.root, MOUNT_POINT).join(above)).into_iter().flatten().flatten();
        for entry in listed.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            let cgroup = format!("{above}{}", entry.file_name().to_string_lossy());
            if let Some(uid) = user_of(&cgroup) {
                let count = self.users.entry(uid.to_owned()).or_default();
                *count += 1;
                if *count > MOST_OF_USER {
                    return;
                }
            }
            let place = Place::of(&cgroup);
            // A folder without children has two links, and listing its many files would take most of the time.
            if place.is_none() && depth < MAX_DEPTH && entry.metadata().is_ok_and(|found| found.nlink() != 2)
            {
                self.visit(&format!("{cgroup}/"), depth + 1);
            }
            let known = self.known.0.remove(&cgroup).filter(|owner| owner.is_named);
            if let Some(owner) = known.or_else(|| self.owner(&cgroup, place)) {
                self.found.0.insert(cgroup, owner);
            }
        }
    }

    fn owner(&self, cgroup: &str, place: Option<Place<'_>>) -> Option<Owner> {
        let (root, uid, unit) = (self.root, user_of(cgroup), cgroup.rsplit('/').next()?);
        let users = || {
            uid.into_iter().flat_map(|uid| runtimes::user_name(root, uid).into_iter().chain([uid.to_owned()]))
        };
        // A user's own container has that user in its name, so that nobody can claim the protection of root's.
        let container = |kind: &str, id: &str, found: Option<Container>| {
            let names = found.iter().map(|found| found.name.as_str()).chain([&id[..SHORT_ID], id]);
            let starts: Vec<String> =
                if uid.is_some() { users().map(|user| user + "/").collect() } else { vec![String::new()] };
            let mut labels: Vec<String> = names
                .flat_map(|name| starts.iter().map(move |start| format!("{kind}:{start}{name}")))
                .collect();
            let compose = found
                .as_ref()
                .and_then(|found| found.compose.as_ref())
                .filter(|_| uid.is_none() && kind == "container");
            labels.extend(compose.iter().flat_map(|(project, service)| {
                [format!("compose:{project}/{service}"), format!("compose:{project}")]
            }));
            (labels, found.is_some())
        };
        let guest = |name: Option<String>, other: &str| {
            (
                name.iter().map(String::as_str).chain([other]).map(|name| format!("vm:{name}")).collect(),
                name.is_some(),
            )
        };
        let (labels, is_named) = match place {
            Some(Place::Docker(id)) => {
                let folders = self.docker_folders.get_or_init(|| runtimes::docker_folders(root));
                container("container", id, runtimes::docker(folders, id))
            }
            Some(Place::Podman(id)) => container("container", id, runtimes::podman(root, cgroup, id)),
            Some(Place::Conmon(id)) => container("conmon", id, runtimes::podman(root, cgroup, id)),
            Some(Place::Libvirt(name)) => guest(runtimes::qemu(root, cgroup), &name),
            Some(Place::Proxmox(folder, id)) => guest(runtimes::proxmox(root, folder, id), id),
            Some(Place::Pod(uid)) => match self.pods.get_or_init(|| runtimes::pods(root)).get(&uid) {
                Some((namespace, name)) => {
                    (vec![format!("pod:{namespace}/{name}"), format!("namespace:{namespace}")], true)
                }
                None => (vec![format!("pod:{uid}")], false),
            },
            None if unit.starts_with(NICE_SCOPE) => (vec![name::NICE.to_owned()], true),
            None if uid.is_some() && unit.contains('.') => {
                (users().map(|user| format!("user:{user}/{unit}")).collect(), true)
            }
            None => return None,
        };
        Some(Owner { labels, is_named })
    }
}
