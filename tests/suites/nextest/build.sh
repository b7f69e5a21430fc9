# shellcheck shell=bash disable=SC2034,SC2154
# An archive and cargo-nextest, with no cargo. cargo-nextest is the one on PATH, or else conda-forge's.

if ! command -v cargo-nextest >/dev/null; then
  command -v micromamba >/dev/null || die "the suites need cargo-nextest, or micromamba to install it"
  [[ -x $CACHE/nextest/bin/cargo-nextest ]] || from_conda_forge "$CACHE/nextest" cargo-nextest
  PATH=$PATH:$CACHE/nextest/bin
fi
"$HERE/cluster" busybox "$root"
install -D "$(command -v cargo-nextest)" "$root/usr/bin/cargo-nextest"
cp -r . "$root/suite"
(cd "$root/suite" && CARGO_TARGET_DIR=target cargo nextest archive --offline --archive-file tests.tar.zst)
rm -r "$root/suite/target"
copy_libraries "$root" "$root/usr/bin/cargo-nextest"
config='{"WorkingDir": "/suite"}'
