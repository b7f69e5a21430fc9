# shellcheck shell=bash disable=SC2034,SC2154
# A package index for pip, uv, npm and pnpm, since the local cluster has no route to a public one.

# shellcheck source=tests/suites/python/build.sh
source ../python/build.sh
need_node
install -D -t "$root/index" serve.py
mkdir "$root/index/files"

download=("$PYTHON" -m pip download -q --only-binary=:all: --dest "$root/index/files")
"${download[@]}" -r requirements.txt
# One call cannot fetch two versions of a library.
"${download[@]}" six==1.16.0

mapfile -t tarballs < <(jq -r '.packages | del(.[""]) | to_entries[] |
  "\(.value.name // (.key | sub(".*node_modules/"; "")))@\(.value.version)"' package-lock.json)
npm pack --silent --pack-destination "$root/index/files" "${tarballs[@]}" >/dev/null
config='{"Entrypoint": ["python3", "/index/serve.py", "/index/files"]}'
