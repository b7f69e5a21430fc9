# shellcheck shell=bash disable=SC2034,SC2154
# The distribution's CTest, with a configured project.

"$HERE/install" packages cmake make
"$HERE/cluster" busybox "$root"
install -D /usr/bin/ctest "$root/usr/bin/ctest"
copy_libraries "$root" /usr/bin/ctest
# CTest starts only if it finds this file.
cp --parents /usr/share/cmake-*/Modules/CMake.cmake "$root"
/usr/bin/cmake -S . -B "$root/suite"
config='{"WorkingDir": "/suite"}'
