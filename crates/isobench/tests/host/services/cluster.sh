#!/bin/bash
# Runs a Kubernetes control plane on loopback until its input ends: cluster.sh PROGRAMS PORT ETCD_PORT PEER_PORT
# Its files go in the present folder. The guest reaches it at the address of the service "kubernetes", through ./relay.
set -euo pipefail
programs=$1 port=$2 etcd=http://127.0.0.1:$3 peer=http://127.0.0.1:$4
trap 'kill -KILL $(jobs -p)' EXIT

openssl genrsa -out accounts.key 2048
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >tokens.csv
for pair in "kubeconfig 127.0.0.1:$port" "guest.kubeconfig 10.0.2.97"; do
    cat >"${pair% *}" <<SETTINGS
{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: test, user: admin}}],
 clusters: [{name: test, cluster: {server: "https://${pair#* }", insecure-skip-tls-verify: true}}],
 users: [{name: admin, user: {token: "$token"}}]}
SETTINGS
done
printf '#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/%s\ncat <&3 &\ncat >&3\nkill $!\n' "$port" >relay
chmod +x relay

"$programs/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" --listen-peer-urls "$peer" &>etcd.log &
"$programs/kube-apiserver" --etcd-servers "$etcd" --bind-address 127.0.0.1 --secure-port "$port" --cert-dir . \
    --advertise-address 10.0.2.97 --service-cluster-ip-range 10.0.2.96/28 --endpoint-reconciler-type none \
    --token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer test \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key &>apiserver.log &
until "$programs/kubectl" --kubeconfig kubeconfig --cache-dir cache get --raw /readyz &>/dev/null; do
    ((SECONDS < 300)) || { cat apiserver.log >&2 && exit 1; }
    sleep 1
done
common=(--kubeconfig kubeconfig --secure-port 0 --leader-elect=false)
"$programs/kube-controller-manager" "${common[@]}" --root-ca-file apiserver.crt --node-monitor-grace-period 10m &>controllers.log &
"$programs/kube-scheduler" "${common[@]}" &>scheduler.log &
echo ready
cat >/dev/null
