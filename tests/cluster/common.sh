# shellcheck shell=bash disable=SC2034
# Settings and helpers that the cluster's scripts share.

HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
VERSION=${K8S_VERSION:-1.34.3}
DIR=$(readlink -m "${CLUSTER_DIR:-/var/tmp/testjobs-cluster}")
TOOLS=${TESTJOBS_TOOLS:-/var/tmp/testjobs-tools}
KUBERNETES=$TOOLS/kubernetes-$VERSION
RUNTIME=$TOOLS/runtime
CONTAINERD=$TOOLS/containerd
REGISTRY_TOOL=$TOOLS/registry
CONTROL_IP=10.244.0.1
REGISTRY=$CONTROL_IP:5000
REGISTRY_LOGIN=tester:secret
PATH=$KUBERNETES/bin:$REGISTRY_TOOL/usr/bin:$CONTAINERD/usr/bin:$RUNTIME/usr/bin:$RUNTIME/usr/sbin:$PATH:/usr/sbin:/sbin

die() {
  echo "cluster: $*" >&2
  exit 1
}

need_linux_and_root() {
  [[ $(uname -s) == Linux && $EUID == 0 ]] ||
    die "the local cluster needs Linux and root. To test on a disposable cluster of your own, set TESTJOBS_KUBECONFIG (see docs/internals/development.md)."
}

# The only node of a cluster is called localhost, and shares the control plane's network and folder.
has_one_node() { [[ $(<"$DIR/nodes") == localhost ]]; }

node_folder() { if has_one_node; then echo "$DIR"; else echo "$DIR/$1"; fi; }

# Sets $work to a temporary folder, from which a finished tool can move into TOOLS atomically.
make_work_folder() {
  mkdir -p "$TOOLS"
  [[ -O $TOOLS ]] || die "$TOOLS belongs to another user; set TESTJOBS_TOOLS"
  work=$(mktemp -d "$TOOLS/partial.XXXXXX")
  trap 'rm -rf "$work"' EXIT
}

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  micromamba create -y -q --override-channels -c conda-forge -p "$@" >/dev/null
}

# copy_libraries ROOTFS PROGRAM... copies the shared libraries that the programs load.
copy_libraries() {
  ldd "${@:2}" | sed -nE 's|^[^/]*(/\S+) \(0x.*|\1|p' | sort -u | xargs -r cp --parents --dereference -t "$1"
}

wait_for() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what; see $DIR/log"
    sleep 0.25
  done
}

# Requests a path from the API server with curl, which is cheaper to poll with than kubectl.
api() {
  curl --fail --silent --noproxy '*' --max-time 5 --cacert "$DIR/ca.crt" --header "@$DIR/authorization" \
    --unix-socket "$DIR/api.sock" "https://127.0.0.1$1"
}
