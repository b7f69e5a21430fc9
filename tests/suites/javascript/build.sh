# shellcheck shell=bash disable=SC2034,SC2154
# Jest, Vitest, Mocha and node:test, in one project.

need_node
install -D "$(command -v node)" "$root/usr/bin/node"
copy_libraries "$root" "$(command -v node)"
mkdir "$root/suite"
cp -r . "$root/suite"
npm ci --prefix "$root/suite" --ignore-scripts --no-audit --no-fund
# Native modules need more of the C library than Node does.
mapfile -t native < <(find "$root/suite" -name '*-gnu.node' -o -path '*-glibc/*.node')
copy_libraries "$root" "${native[@]}"
# Vite looks this name up.
mkdir -p "$root/etc"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
config='{"WorkingDir": "/suite"}'
