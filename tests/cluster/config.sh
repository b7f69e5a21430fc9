# shellcheck shell=bash
# Writes a new cluster's keys and configuration into $DIR.

new_certificate() {
  local name=$1
  shift
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "/CN=$name" \
    -keyout "$DIR/$name.key" -out "$DIR/$name.crt" "$@" 2>/dev/null
}

write_kubeconfig() {
  local file=$1 port=$2
  (umask 077 && cat >"$file") <<END
apiVersion: v1
kind: Config
clusters: [{name: local, cluster: {server: "https://127.0.0.1:$port", certificate-authority: "$DIR/ca.crt"}}]
users: [{name: admin, user: {token: "$(cut -d, -f1 "$DIR/tokens.csv")"}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
current-context: local
END
}

write_credentials() (
  umask 077
  new_certificate ca
  new_certificate apiserver -CA "$DIR/ca.crt" -CAkey "$DIR/ca.key" -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:10.96.0.1,DNS:kubernetes.default.svc"
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$DIR/tokens.csv"
  echo "Authorization: Bearer $token" >"$DIR/authorization"
  write_kubeconfig "$DIR/kubeconfig.inside" 6443
)

write_node_config() {
  cat >"$DIR/containerd.toml" <<END
version = 2
root = "$DIR/containerd"
state = "/run/containerd"
[grpc]
address = "$DIR/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:local"
restrict_oom_score_adj = true # works without CAP_SYS_RESOURCE
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$RUNTIME/usr/lib/cni"
conf_dir = "$DIR/cni"
[plugins."io.containerd.internal.v1.opt"]
path = "$DIR/opt"
END
  cat >"$DIR/cni/10-bridge.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/16", "dataDir": "$DIR/ipam"}}]}
END
  cat >"$DIR/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$DIR/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
address: 127.0.0.1
failSwapOn: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
evictionHard: {nodefs.available: "0%", imagefs.available: "0%", nodefs.inodesFree: "0%"}
imageGCHighThresholdPercent: 100
podLogsDir: $DIR/pod-logs
volumePluginDir: $DIR/volume-plugins
resolvConf: ""
maxPods: 250
END
}

write_config() {
  mkdir -p "$DIR"/{log,pid,stopped,cni}
  write_node_config
  write_credentials
  ln -s "$KUBERNETES/bin" "$DIR/bin"
}
