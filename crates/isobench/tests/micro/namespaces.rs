//! `micro --peer` between two network namespaces. They have no names, so they go with their processes.

use std::io;
use std::process::{Command, Output};

use super::background::Background;

/// Run in the near namespace, with the server's process id as `$0`. Loopback stays down in both.
const LINK_AND_RUN: &str = r#"set -e
PATH=$PATH:/usr/sbin:/sbin
ip link add near type veth peer name far netns "$0"
ip address add 192.0.2.1/24 dev near
ip link set near up
nsenter --target "$0" --net sh -c 'ip address add 192.0.2.2/24 dev far && ip link set far up'
exec "$@" tcp-rtt icmp-rtt tcp-bandwidth tcp-connect --peer 192.0.2.2"#;

fn in_new_namespace() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--net"]);
    command
}

pub fn are_allowed() -> bool {
    let trial =
        in_new_namespace().args(["sh", "-c", "PATH=$PATH:/usr/sbin:/sbin ip link add type veth"]).output();
    trial.is_ok_and(|trial| trial.status.success())
}

/// The output of all four network benchmarks, run with `flags`.
pub fn measure_across(isobench: &str, flags: &[&str]) -> io::Result<Output> {
    let serve = [isobench, "micro", "serve", "--listen", "0.0.0.0"];
    let (server, _) = Background::start(in_new_namespace().args(serve), "listening")?;
    let far = server.0.id().to_string();
    Command::new("nsenter")
        .args(["--target", &far, "--user", "--preserve-credentials", "unshare", "--net"])
        .args(["sh", "-c", LINK_AND_RUN, &far, isobench, "micro"])
        .args(flags)
        .output()
}
