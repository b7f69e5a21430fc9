#!/bin/sh
# debug.sh wait               is the pod's command. It runs once the source is in place and --setup is over.
# debug.sh enter [COMMAND...] runs the command, or else a shell, with the variables that a test would have.

testjobs_variables=/dev/shm/testjobs-debug
if [ "$1" = wait ]; then
  # Some shells would restore these for a session that has its own.
  (unset TERM SHLVL && export -p) >$testjobs_variables
  echo '[testjobs -] ready'
  # Nothing is ever written to this container's input, so only the pod's end ends the wait.
  read -r _
  exit 1
fi
shift
# shellcheck source=/dev/null
. $testjobs_variables
[ $# = 0 ] || exec "$@"
if command -v bash >/dev/null; then exec bash; fi
exec sh
