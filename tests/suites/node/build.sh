# shellcheck shell=bash disable=SC2034,SC2154
# A stand-in for the stock image node:x: Node, npm, Corepack and Debian's shell and tools, with no test framework.

need_node
add_debian_base
install -D "$(command -v node)" "$root/usr/local/bin/node"
copy_libraries "$root" "$(command -v node)"

npm install --global --prefix "$root/usr/local" --ignore-scripts --no-audit --no-fund npm@10.9.11 corepack@0.34.6
# The stock image has no pnpm until `corepack enable` creates these links.
rm "$root"/usr/local/bin/{pnpm,pnpx,yarn,yarnpkg}
config='{"Cmd": ["node"]}'
