# shellcheck shell=bash
# Functions that `init` and `node` share, to run components inside the cluster's namespaces.

# supervise NAME CMD... keeps a component running, except between `cluster stop` and `cluster start`.
supervise() {
  local name=$1
  shift
  while :; do
    if [[ ! -e $DIR/stopped/$name ]]; then
      "$@" >>"$DIR/log/$name.log" 2>&1 3<&- &
      echo $! >"$DIR/pid/$name"
      wait $! || true
    fi
    sleep 0.5
  done &
}

# Mounts private folders over the paths that containerd and the kubelet use regardless of their configuration.
mount_private_folders() {
  local folder
  mount --make-rshared /
  for folder in /run /var/lib/kubelet /var/log /var/lib/cni; do
    mkdir -p $folder
    mount -t tmpfs tmpfs $folder
  done
}

# run_node NAME ADDRESSES SUFFIX. SUFFIX is appended to the names of the node's components.
run_node() {
  local name=$1 addresses=$2 suffix=$3 folder kubeconfig=$DIR/kubeconfig.inside
  folder=$(node_folder "$name")
  supervise "containerd$suffix" containerd --config "$folder/containerd.toml"
  wait_for kube-apiserver api /readyz
  supervise "kubelet$suffix" kubelet --config "$folder/kubelet.yaml" --kubeconfig "$kubeconfig" \
    --root-dir "$folder/kubelet" --cert-dir "$folder/kubelet-pki" --node-ip "$addresses" --hostname-override "$name"
  supervise "kube-proxy$suffix" kube-proxy --kubeconfig "$kubeconfig" --hostname-override "$name" \
    --cluster-cidr 10.244.0.0/16 --oom-score-adj 0 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}

# Turns on forwarding, and turns off IPv6's duplicate address detection, which delays each new address by a second.
route_both_families() {
  sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.{all,default}.accept_dad=0
}
