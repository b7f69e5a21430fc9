# shellcheck shell=bash disable=SC2154
# Jest, Vitest, Mocha and node:test, in one project.

build_node_project
# Native modules need more of the C library than Node does.
mapfile -t native < <(find "$root/suite" -name '*-gnu.node' -o -path '*-glibc/*.node')
copy_libraries "$root" "${native[@]}"
# Vite looks this name up.
mkdir -p "$root/etc"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
