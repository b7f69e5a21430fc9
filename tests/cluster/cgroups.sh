# shellcheck shell=bash
# Gives each cluster cgroups of its own, so that clusters side by side never see each other's pods.

unified_cgroups() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

delegate_controllers() {
  sed -E 's/\S+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"
}

# With cgroup v1, the cluster nests under the caller's cgroups and their limits. With cgroup v2 it cannot, because a
# cgroup that has processes cannot delegate controllers to its children.
cgroup_parents() {
  if unified_cgroups; then
    echo /sys/fs/cgroup
    return
  fi
  local controller path
  while IFS=: read -r _ controller path; do
    controller=${controller#name=}
    [[ ! -d /sys/fs/cgroup/${controller:-unified} ]] || echo "/sys/fs/cgroup/${controller:-unified}${path%/}"
  done </proc/self/cgroup
}

enter_new_cgroups() {
  local name parent file
  name=testjobs-$(openssl rand -hex 4)
  if unified_cgroups; then
    delegate_controllers /sys/fs/cgroup || die "cannot delegate cgroup controllers; run on a host or a virtual machine"
  fi
  for parent in $(cgroup_parents); do
    mkdir "$parent/$name"
    echo "$parent/$name" >>"$DIR/cgroups"
    if ! unified_cgroups; then
      for file in cpuset.cpus cpuset.mems; do
        [[ ! -f $parent/$file ]] || cat "$parent/$file" >"$parent/$name/$file"
      done
    fi
    echo $BASHPID >"$parent/$name/cgroup.procs"
  done
}

# Inside the cgroup namespace, a fresh mount shows the cluster's own cgroups as the root.
remount_cgroups() {
  local mounts source target type options
  mounts=$(grep -E '^\S+ /sys/fs/cgroup\S* (cgroup|cgroup2|tmpfs) ' /proc/mounts)
  umount -R /sys/fs/cgroup
  while read -r source target type options _; do
    mkdir -p "$target"
    mount -t "$type" -o "$options" "$source" "$target"
  done <<<"$mounts"
  if unified_cgroups; then
    mkdir -p /sys/fs/cgroup/system
    echo $BASHPID >/sys/fs/cgroup/system/cgroup.procs
    delegate_controllers /sys/fs/cgroup
  fi
}

remove_cgroups() {
  local cgroup
  [[ -f $DIR/cgroups ]] || return 0
  while read -r cgroup; do
    [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete || return
  done <"$DIR/cgroups"
}
