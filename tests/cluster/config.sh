# shellcheck shell=bash
# Writes a new cluster's keys and configuration into $DIR.

new_certificate() {
  local name=$1
  shift
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "/CN=$name" \
    -keyout "$DIR/$name.key" -out "$DIR/$name.crt" "$@" 2>/dev/null
}

write_kubeconfig() {
  local file=$1 address=$2
  (umask 077 && cat >"$file") <<END
apiVersion: v1
kind: Config
clusters: [{name: local, cluster: {server: "https://$address", certificate-authority: "$DIR/ca.crt"}}]
users: [{name: admin, user: {token: "$(cut -d, -f1 "$DIR/tokens.csv")"}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
current-context: local
END
}

write_credentials() (
  umask 077
  new_certificate ca
  new_certificate apiserver -CA "$DIR/ca.crt" -CAkey "$DIR/ca.key" -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=IP:127.0.0.1,IP:$CONTROL_IP,IP:10.96.0.1,DNS:kubernetes.default.svc"
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$DIR/tokens.csv"
  echo "Authorization: Bearer $token" >"$DIR/authorization"
  write_kubeconfig "$DIR/kubeconfig.inside" "$CONTROL_IP:6443"
)

write_node_config() {
  local folder number=${1#node-} address=127.0.0.1 ranges='[{"subnet": "10.244.0.0/16"}]'
  folder=$(node_folder "$1")
  if ! has_one_node; then
    address=0.0.0.0 ranges="[{\"subnet\": \"10.244.$number.0/24\"}], [{\"subnet\": \"fd00:244:$number::/64\"}]"
  fi
  mkdir -p "$folder/cni" "$folder/hosts/$REGISTRY"
  printf '%s\n' "server = 'http://$REGISTRY'" '[host]' >"$folder/hosts/$REGISTRY/hosts.toml"
  cat >"$folder/containerd.toml" <<END
version = 2
root = "$folder/containerd"
state = "/run/containerd"
[grpc]
address = "$folder/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:local"
restrict_oom_score_adj = true # works without CAP_SYS_RESOURCE
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$RUNTIME/usr/lib/cni"
conf_dir = "$folder/cni"
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "$folder/hosts"
[plugins."io.containerd.internal.v1.opt"]
path = "$folder/opt"
END
  cat >"$folder/cni/10-bridge.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "ranges": [$ranges], "dataDir": "$folder/ipam"}}]}
END
  cat >"$folder/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$folder/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
address: $address
failSwapOn: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
evictionHard: {nodefs.available: "0%", imagefs.available: "0%", nodefs.inodesFree: "0%"}
imageGCHighThresholdPercent: 100
podLogsDir: $folder/pod-logs
volumePluginDir: $folder/volume-plugins
resolvConf: ""
maxPods: 250
END
}

write_registry_config() {
  # The registry accepts only bcrypt hashes. This hash has the lowest cost, and a salt of zeros.
  perl -le '($user, $word) = split /:/, shift; print "$user:", crypt $word, q($2b$04$) . "." x 22' "$REGISTRY_LOGIN" >"$DIR/htpasswd"
  cat >"$DIR/registry.yaml" <<END
version: 0.1
http: {addr: "$REGISTRY"}
storage: {filesystem: {rootdirectory: "$DIR/registry"}}
auth: {htpasswd: {realm: local, path: "$DIR/htpasswd"}}
END
}

write_config() {
  local name
  mkdir -p "$DIR"/{log,pid,stopped}
  if ((${NODES:-1} == 1)); then echo localhost; else seq -f node-%g "$NODES"; fi >"$DIR/nodes"
  while read -r name; do write_node_config "$name"; done <"$DIR/nodes"
  has_one_node || write_registry_config
  write_credentials
  ln -s "$KUBERNETES/bin" "$DIR/bin"
}
