//! The kernels and the root disks of the guests, each made once and kept.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const REDIS: &str = "redis-server libhiredis1.1.0 sysbench";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum System {
    /// With Redis, which does not start by itself, and its client.
    #[default]
    Minimal,
    /// With sshd, Python and sudo.
    Managed,
    /// With D-Bus, systemd-oomd, LUKS, LVM and every kernel's modules.
    Stock,
    /// With PostgreSQL and etcd.
    Databases,
    /// With all that the services' benchmark runs.
    Services,
    /// With Docker, Podman, containerd, AppArmor, users' own systemd and the services that run in them.
    Containers,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kernel {
    #[default]
    OfLab,
    Oldest,
    OldestWithFix,
    /// Its device-mapper charges IO to the wrong cgroup.
    BeforeMapperFix,
    Newest,
    /// A small one with io.latency.
    Built,
}

pub fn succeed(command: &mut Command) {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    let output = command.env("PATH", path).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A program of Kubernetes, where `scripts/install-tools` puts it.
pub fn kubernetes(program: &str) -> PathBuf {
    source("../../target/tools/kubernetes/bin").join(program)
}

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Kernel {
    const ALL: [Self; 5] =
        [Self::OfLab, Self::Oldest, Self::OldestWithFix, Self::BeforeMapperFix, Self::Newest];

    /// Its image, and the folder of its modules.
    pub fn files(self) -> (PathBuf, PathBuf) {
        let (suite, which) = match self {
            Self::OfLab => {
                let image = isobench_lab::default_kernel(&mut |notice| eprintln!("{notice}")).unwrap();
                let release = image.file_name().unwrap().to_str().unwrap().trim_start_matches("vmlinuz-");
                let modules = ["../lib/modules", "../usr/lib/modules"]
                    .map(|dir| image.with_file_name(dir).join(release));
                return (image.clone(), modules.into_iter().find(|dir| dir.exists()).unwrap());
            }
            Self::Built => {
                let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernel-built");
                if !dir.exists() {
                    succeed(Command::new(source("../../scripts/build-kernel")).arg(&dir));
                }
                return (dir.join("vmlinuz"), PathBuf::new());
            }
            Self::Oldest => ("bullseye", "oldest"),
            Self::OldestWithFix => ("bookworm", "oldest"),
            Self::BeforeMapperFix => ("bookworm-backports", "oldest"),
            Self::Newest => ("trixie-backports", "newest"),
        };
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("kernel-{suite}-{which}"));
        if !dir.exists() {
            succeed(Command::new(source("../../scripts/fetch-kernel")).args([suite, which]).arg(&dir));
        }
        (dir.join("vmlinuz"), fs::read_dir(dir.join("lib/modules")).unwrap().next().unwrap().unwrap().path())
    }
}

impl System {
    pub fn root_disk(self) -> &'static Path {
        static DISKS: [OnceLock<PathBuf>; 6] = [const { OnceLock::new() }; 6];
        let (packages, kernels): (&[&str], &[Kernel]) = match self {
            Self::Minimal => (&[REDIS], &[Kernel::OfLab]),
            Self::Managed => (&["openssh-server", "python3", "sudo"], &[Kernel::OfLab]),
            Self::Databases => (&["postgresql-17", "etcd-server", "etcd-client"], &[Kernel::OfLab]),
            Self::Services => (
                &[REDIS, "mariadb-server postgresql-17 restic fio dbus cryptsetup-bin lvm2 iotop-c sysstat"],
                &[Kernel::OfLab, Kernel::OldestWithFix, Kernel::Newest],
            ),
            Self::Containers => (
                &[
                    "docker.io docker-cli docker-compose podman crun containerd containernetworking-plugins iptables iproute2",
                    "apparmor busybox-static dbus dbus-user-session libpam-systemd uidmap postgresql-17 mariadb-server sysbench",
                ],
                &[Kernel::OfLab],
            ),
            Self::Stock => (&["dbus", "systemd-oomd", "cryptsetup-bin", "lvm2"], &Kernel::ALL),
        };
        DISKS[self as usize].get_or_init(|| {
            let modules = std::env::join_paths(kernels.iter().map(|kernel| kernel.files().1)).unwrap();
            let (script, agent) = (source("../../scripts/build-host-image"), source("tests/host/agent.sh"));
            let mut recipe = DefaultHasher::new();
            (&modules, packages, fs::read(&script).unwrap(), fs::read(&agent).unwrap()).hash(&mut recipe);
            let image =
                Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("host-{:x}.img", recipe.finish()));
            // Another test program may be building the same image.
            let lock = fs::File::create(image.with_extension("lock")).unwrap();
            rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
            if !image.exists() {
                succeed(Command::new(script).arg(modules).args([&agent, &image]).args(packages));
            }
            image
        })
    }
}
