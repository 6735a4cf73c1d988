//! The names on a made-up machine, whose cgroups and files are as each runtime makes them.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

use std::fs;
use std::path::Path;

use isobench_names::{Name, Names, boundary};

const USER: &str = "user.slice/user-7.slice/user@7.service";

fn id(digit: char) -> String {
    digit.to_string().repeat(64)
}

fn write(root: &Path, name: &str, text: &str) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    fs::write(root.join(name), text).unwrap();
}

fn machine() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let cgroup =
        |path: &str, processes: &str| write(root, &format!("sys/fs/cgroup/{path}/cgroup.procs"), processes);
    let process = |number: u32, parent: u32, words: &str| {
        write(root, &format!("proc/{number}/status"), &format!("Name:\tx\nPPid:\t{parent}\n"));
        write(root, &format!("proc/{number}/cmdline"), &words.replace(' ', "\0"));
    };
    write(root, "etc/passwd", "root:x:0:0::/root:/bin/sh\nann:x:7:7::/home/ann:/bin/sh\n");
    write(root, "etc/docker/daemon.json", r#"{"data-root": "/srv/docker"}"#);
    let compose = r#"{"com.docker.compose.project": "shop", "com.docker.compose.service": "web"}"#;
    for (digit, path, name, labels) in [
        ('a', format!("system.slice/docker-{}.scope", id('a')), "shop-web-1", compose),
        ('b', format!("docker/{}", id('b')), "web", "null"),
    ] {
        cgroup(&path, "");
        let text = format!(r#"{{"Name": "/{name}", "Config": {{"Labels": {labels}}}}}"#);
        write(root, &format!("srv/docker/containers/{}/config.v2.json", id(digit)), &text);
    }
    for (digit, above, first) in [('c', "machine.slice", 10), ('d', &format!("{USER}/user.slice"), 20)] {
        cgroup(&format!("{above}/libpod-{}.scope", id(digit)), "");
        cgroup(&format!("{above}/libpod-{}.scope/container", id(digit)), &format!("{first}\n"));
        process(first, first + 1, &format!("liar -c {} -n other", id(digit)));
        process(first + 1, 1, &format!("/usr/bin/conmon -c {} -n db", id(digit)));
    }
    cgroup(&format!("system.slice/docker-{}.scope", id('e')), "");
    cgroup(r"machine.slice/machine-qemu\x2d3\x2dmail1.scope", "30");
    process(30, 1, "qemu -name guest=mail_1,debug-threads=on");
    cgroup("qemu.slice/100.scope", "");
    cgroup("lxc/200/ns/init.scope", "");
    write(root, "etc/pve/lxc/200.conf", "arch: amd64\r\nhostname: wiki\r\n");
    cgroup("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice", "");
    cgroup(&format!("kubepods/pod3-4/{}", id('f')), "");
    ["prod_api-0_1-2", "prod_api-1_3-4"]
        .iter()
        .for_each(|pod| write(root, &format!("var/log/pods/{pod}/x"), ""));
    cgroup(&format!("{USER}/app.slice/build.service"), "");
    cgroup(&format!("{USER}/kubepods/pod1-2"), "");
    folder
}

#[test]
fn each_runtimes_cgroups_have_the_names_that_people_use() {
    let names = Names::read(machine().path());
    let shown = |typed: &str| {
        let cgroups = names.cgroups(&Name::parse(typed).unwrap().unwrap());
        cgroups.iter().map(|cgroup| names.label(cgroup).unwrap_or(cgroup)).collect::<Vec<_>>().join(" ")
    };
    for (typed, found) in [
        ("container:web", "container:web"),
        ("compose:shop", "container:shop-web-1"),
        ("compose:shop/web", "container:shop-web-1"),
        ("container:db", "container:db"),
        ("container:other", ""),
        ("container:7/db", "container:ann/db"),
        ("container:eeeeeeeeeeee", "container:eeeeeeeeeeee"),
        ("vm:mail1", "vm:mail_1"),
        ("vm:100", "vm:100"),
        ("vm:200", "vm:wiki"),
        ("namespace:prod", "pod:prod/api-0 pod:prod/api-1"),
        ("user:ann/build", &format!("{USER}/app.slice/build.service")),
    ] {
        assert_eq!(shown(typed), found, "{typed}");
    }
    assert_eq!(["lxc/200/ns/init.scope", "system.slice/db.service"].map(boundary), [Some("lxc/200"), None]);
}

#[test]
fn a_bare_word_has_one_meaning_for_each_thing() {
    let names = Names::read(machine().path());
    let meanings = |word| names.meanings(word).iter().map(Name::to_string).collect::<Vec<_>>().join(" ");
    assert_eq!(
        ["shop", "build", "wiki", "web", "none"].map(meanings),
        ["compose:shop", "user:ann/build.service", "vm:wiki", "container:web compose:shop/web", ""]
    );
}

#[test]
fn a_damaged_file_leaves_the_id_until_it_can_be_read() {
    let machine = machine();
    let (root, cgroup) = (machine.path(), format!("system.slice/docker-{}.scope", id('e')));
    let file = format!("srv/docker/containers/{}/config.v2.json", id('e'));
    write(root, &file, r#"{"Name": "/la"#);
    let names = Names::read(root);
    assert_eq!(names.label(&cgroup), Some("container:eeeeeeeeeeee"));
    write(root, &file, r#"{"Name": "/late", "Config": {}}"#);
    assert_eq!(names.renewed(root).label(&cgroup), Some("container:late"));
}
