#!/bin/sh
# A worker: takes orders from standard input, runs each turn as a process, and frames the results in the log.
# order.rs and frame.rs are the other side. It needs only `sleep`, and uses `setsid` and `env` where it finds them.
#
# `serve` runs the turns. It cannot look up while a test runs, so it keeps `watch` informed, on descriptor 3.
# Every variable has a prefix, since a test would see a change to one that the container exports.
# shellcheck disable=SC2317 # Functions are called from traps.

tj_idle_seconds=90
# shellcheck disable=SC2034 # Orders use it.
tj_newline='
'

frame() {
  printf '[testjobs-worker %s] %s\n' "$tj_token" "$1" >&4
}

# In hundredths of a second.
clock() {
  read -r tj_now tj_rest </proc/uptime
  tj_now=${tj_now%.*}${tj_now#*.}
}

# How many of the container's processes the kernel has killed for memory. Empty if it does not say.
count_kills() {
  tj_kills=''
  [ -n "$tj_counters" ] || return
  while read -r tj_key tj_rest; do
    if [ "$tj_key" = oom_kill ]; then tj_kills=$tj_rest; fi
  done <"$tj_counters"
}

# run NAME ITERATION COMMAND...: sets tj_end. A batch has no name and no iteration.
run() {
  if ! command -v -- "$3" >/dev/null 2>&1; then
    tj_end=unable
    return
  fi
  tj_group=$(
    read -r tj_self tj_rest </proc/self/stat
    echo "$tj_self"
    echo "busy $tj_hand $tj_due $tj_limit $tj_self" >&3
    if [ -n "$2" ]; then export TESTJOBS_TEST="$1" TESTJOBS_ITERATION="$2"; fi
    shift 2
    exec $tj_setsid "$@" </dev/null >&4 3>&- 4>&-
  )
  tj_end=$?
  # What a test leaves running would have ended with a pod of its own.
  kill -s KILL -- "-$tj_group" 2>/dev/null || kill -s KILL "-$tj_group" 2>/dev/null
  tj_before=$tj_kills
  count_kills
  if [ "$tj_kills" != "$tj_before" ] || { [ -z "$tj_kills" ] && [ "$tj_end" = 137 ]; }; then tj_end=oom; fi
}

take_turn() {
  frame "begin $tj_number $tj_label"
  clock
  tj_due=$((tj_now + tj_patience)) tj_limit=$((tj_now + tj_limit))
  eval "run $tj_words"
  # Told before the clock is read: if `watch` has given the hand back, this finds it due as well.
  echo free >&3
  clock
  if [ "$tj_now" -ge "$tj_due" ]; then
    tj_given_back=$tj_hand
    frame "yield $tj_hand"
  fi
  frame "end $tj_number $tj_end"
  echo "over $tj_number" >&3
}

serve() {
  # A trap waits for the test, and then ends this before it can report.
  trap 'exit 143' TERM
  trap : HUP INT QUIT USR1 USR2
  tj_setsid=$(command -v setsid) tj_given_back=0 tj_end='' tj_counters=''
  for tj_rest in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    if [ -r "$tj_rest" ]; then tj_counters=$tj_rest; fi
  done
  count_kills
  # Under --watch, the first order may also be a ping, or be to leave.
  tj_order=''
  while [ "$tj_order" != token ]; do
    read -r tj_order tj_token && [ "$tj_order" != leave ] || exit 0
  done
  echo "token $tj_token" >&3
  frame ready
  while [ "$tj_end" != oom ] && read -r tj_order tj_number tj_hand tj_patience tj_limit tj_label tj_words; do
    case $tj_order in
      turn) if [ "$tj_hand" -gt "$tj_given_back" ]; then take_turn; fi ;;
      leave) break ;;
      *) echo heard >&3 ;;
    esac
  done
  frame leaving
}

tick() {
  while sleep 1; do
    clock
    echo "tick $tj_now"
  done
}

# Says that the worker lives, gives the hand back during a long turn, and ends a worker that was left alone.
watch() {
  trap 'kill -s TERM $tj_pid 2>/dev/null; exit 143' TERM
  trap '' HUP USR1 USR2
  tj_token='' tj_pid='' tj_due='' tj_over=0 tj_ticks=0 tj_quiet=0
  while read -r tj_note tj_first tj_second tj_third tj_fourth; do
    case $tj_note in
      token) tj_token=$tj_first ;;
      busy) tj_hand=$tj_first tj_due=$tj_second tj_limit=$tj_third tj_pid=$tj_fourth ;;
      free) tj_pid='' tj_due='' ;;
      over) tj_over=$tj_first ;;
      exit) exit "$tj_first" ;;
    esac
    if [ "$tj_note" != tick ]; then
      tj_quiet=0
      continue
    fi
    tj_ticks=$((tj_ticks + 1)) tj_quiet=$((tj_quiet + 1))
    if [ -n "$tj_token" ] && [ $((tj_ticks % 5)) = 0 ]; then frame "alive $tj_over"; fi
    if [ -n "$tj_due" ] && [ "$tj_first" -ge "$tj_due" ]; then
      tj_due=''
      frame "yield $tj_hand"
    fi
    if [ -n "$tj_pid" ]; then
      [ "$tj_first" -lt "$tj_limit" ] || break
    else
      [ "$tj_quiet" -lt "$tj_idle_seconds" ] || break
    fi
  done
  frame leaving
  kill -s ALRM $$
}

start() {
  trap : HUP TERM USR1 USR2
  tick &
  # A shell makes what it starts in the background ignore these two signals.
  if env --default-signal=INT,QUIT sh -c : 2>/dev/null; then set -- env --default-signal=INT,QUIT; fi
  "$@" sh "$0" serve <&5 3>&1 5<&-
  echo "exit $?"
}

if [ "${1-}" = serve ]; then
  serve
  exit 0
fi
# The runtime keeps lines in order only within one stream.
exec 2>&1 4>&1 5<&0
if ! command -v sleep >/dev/null; then
  echo 'the image has no sleep, by which a worker ends when its driver is gone'
  exit 78
fi
trap 'trap "" TERM; kill -s TERM 0; wait; exit 143' TERM
trap 'exit 0' ALRM
start | watch &
wait $!
