#!/bin/sh
# launch.sh java [OPTION...] LAUNCHER [ARGUMENT...]: starts the console launcher with the subcommand `execute`, which
# JUnit 6 requires and JUnit before 5.10 refuses. The subcommand `engines` came with `execute`, and runs no test.

testjobs_launcher=org.junit.platform.console.ConsoleLauncher
if java "$testjobs_launcher" engines >/dev/null 2>&1 </dev/null; then
  testjobs_left=$#
  while [ "$testjobs_left" -gt 0 ]; do
    set -- "$@" "$1"
    if [ "$1" = "$testjobs_launcher" ]; then set -- "$@" execute; fi
    shift
    testjobs_left=$((testjobs_left - 1))
  done
fi
exec "$@"
