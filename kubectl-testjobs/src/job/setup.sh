#!/bin/sh
# setup.sh SECONDS COMMAND...
#   Runs the user's set-up for at most that long, and then executes the command with the variables
#   that the set-up exported.
#
# The set-up's output is shown only if it fails, since a listing or a report may be read from the
# log. observe/setup.rs reads the termination message, and the pod's startup probe looks for `done`.
#
# Every variable has a prefix, since the command would see a change to a variable that the
# container exports.
# shellcheck disable=SC2317 # Functions are called from traps.

tj_scratch=/testjobs-scratch
tj_log=$tj_scratch/setup.log
tj_watchdog=''

report() { echo "--setup $1" >/dev/termination-log; }

fail() {
  report "$1"
  stop_watchdog
  { cat "$tj_log.earlier" && tail -c 65536 "$tj_log"; } 2>/dev/null | tail -c 65536
  exit 78
}

# Sets tj_now to the uptime in hundredths of a second.
clock() {
  read -r tj_now _ </proc/uptime
  tj_now=${tj_now%.*}${tj_now#*.}
}

stop_watchdog() {
  [ -n "$tj_watchdog" ] || return 0
  # A shell that has only just been forked may lose the signal, so the watchdog also looks for this file.
  true >"$tj_scratch/over"
  kill "$tj_watchdog" 2>/dev/null
  wait "$tj_watchdog"
  tj_watchdog=''
}

# Enforces the timeout, and keeps the log from filling the node's disk.
watchdog() {
  trap 'kill $! 2>/dev/null; wait; exit' TERM
  while clock && [ "$tj_now" -lt $((tj_start + $1 * 100)) ]; do
    [ ! -e "$tj_scratch/over" ] || exit
    sleep 1 &
    wait $!
    if [ "$(wc -c <"$tj_log")" -gt 1048576 ]; then
      # What is written between the copy and the truncation is lost, so the set-up's shell waits.
      kill -s STOP "$tj_setup"
      tail -c 65536 "$tj_log" >"$tj_log.earlier"
      true >"$tj_log"
      kill -s CONT "$tj_setup"
    fi
  done
  kill -s ALRM $$
}

for tj_tool in cat rm sleep tail wc; do
  command -v "$tj_tool" >/dev/null || fail "needs $tj_tool, which the image lacks"
done
if [ "${HOME:-/}" = / ] || [ ! -w "$HOME" ]; then export HOME=/testjobs-home; fi
# pip and uv install programs there for a user who is not root.
export PATH="$HOME/.local/bin:$PATH"

# This message stays if the whole container is killed, as for lack of memory.
report 'did not finish'
true >"$tj_scratch/began"
true >"$tj_log"
true >"$tj_log.earlier"
clock
tj_start=$tj_now tj_workdir=$PWD
trap 'exit 143' TERM
trap 'fail "ran for more than ${1}s. Raise --setup-timeout if it needs longer"' ALRM
sh -ec "trap 'export -p >$tj_scratch/exports' EXIT; . ${0%/*}/command" </dev/null >>"$tj_log" 2>&1 &
tj_setup=$!
watchdog "$1" </dev/null >/dev/null 2>&1 &
tj_watchdog=$!
wait "$tj_setup" || fail "exited with code $?"
stop_watchdog

if [ -f "$tj_scratch/exports" ]; then
  # shellcheck source=/dev/null
  . "$tj_scratch/exports"
  rm -f "$tj_scratch/exports"
  cd "$tj_workdir" || fail 'removed the working directory'
fi
clock
report "took $(((tj_now - tj_start) * 10))ms"
export TESTJOBS_SETUP_MS=$(((tj_now - tj_start) * 10))
true >"$tj_scratch/done"
shift
exec "$@"
