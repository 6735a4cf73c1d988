#!/bin/bash
# Runs in the guest: runtimes.sh STEP. No registry is reached, so each image is imported from a tarball.
set -euo pipefail

# The image has busybox and the C library. A container that mounts /usr has all the guest's programs too.
make_base() {
    [[ ! -e /root/base.tar ]] || return 0
    local files=/root/base
    mkdir -p $files/{usr/bin,usr/lib64,usr/lib/x86_64-linux-gnu,etc,tmp}
    ln -s usr/{bin,lib,lib64} $files/
    cp /usr/bin/busybox $files/
    for name in sh sleep dd; do ln -s /busybox $files/usr/bin/$name; done
    cp -L /usr/lib/x86_64-linux-gnu/lib{c.so.6,m.so.6,gcc_s.so.1} $files/usr/lib/x86_64-linux-gnu/
    cp -L /usr/lib64/ld-linux-x86-64.so.2 $files/usr/lib64/
    tar -cf /root/base.tar -C $files .
    chmod a+rx /root
}

start_docker() {
    make_base
    mkdir -p /etc/docker
    echo '{"iptables": false, "ip6tables": false, "bridge": "none"}' >/etc/docker/daemon.json
    systemctl enable --now docker
    docker import /root/base.tar base
}

start_podman() {
    make_base
    podman import --change 'CMD ["/busybox", "sleep", "inf"]' /root/base.tar localhost/base:1
}

log_in() {
    id ann &>/dev/null || useradd --create-home --uid 1000 ann
    systemctl unmask systemd-logind
    systemctl start systemd-logind
    loginctl enable-linger ann
    systemctl start user@1000
}

# start_kubelet systemd|cgroupfs [FLAG...]. Each of Podman's images is handed to containerd.
start_kubelet() {
    local driver=$1
    shift
    mkdir -p /etc/cni/net.d /etc/kubernetes/manifests
    cat >/etc/containerd/config.toml <<SETTINGS
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/base:1"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = $([[ $driver == systemd ]] && echo true || echo false)
SETTINGS
    echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipMasq": true,
        "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}' >/etc/cni/net.d/pods.conflist
    cat >/etc/kubernetes/kubelet.yaml <<SETTINGS
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: $driver
staticPodPath: /etc/kubernetes/manifests
enableServer: false
resolvConf: ""
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
SETTINGS
    systemctl restart containerd
    for image in $(podman images --format '{{.Repository}}:{{.Tag}}'); do
        podman save "$image" | ctr --namespace k8s.io images import -
    done
    # The kubelet wants an address and a route, although these lead nowhere but to the test's own servers.
    local link=(/sys/class/net/en*)
    ip link set "${link[0]##*/}" up
    ip address add 10.0.2.15/24 dev "${link[0]##*/}"
    ip route add default via 10.0.2.2
    systemd-run --unit kubelet /root/kubelet --config /etc/kubernetes/kubelet.yaml --hostname-override node "$@"
}

"$@"
