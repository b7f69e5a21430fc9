# shellcheck shell=bash
# What `init` and `node` share: the running of components, inside the cluster's namespaces.

# supervise NAME CMD... keeps a component running, except while `cluster stop` holds it.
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

# Hides the folders that containerd and the kubelet use whatever they are told.
mount_private_folders() {
  local folder
  mount --make-rshared /
  for folder in /run /var/lib/kubelet /var/log /var/lib/cni; do
    mkdir -p $folder
    mount -t tmpfs tmpfs $folder
  done
}

# run_node NAME ADDRESSES SUFFIX. SUFFIX ends the names of its components.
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

# Addresses then work at once, and not after a second's search for a duplicate.
route_both_families() {
  sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.{all,default}.accept_dad=0
}
