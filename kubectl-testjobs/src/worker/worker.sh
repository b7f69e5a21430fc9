#!/bin/sh
# A worker: reads commands from standard input, runs each assignment as a process, and writes the results to the log as
# frames. command.rs writes the commands, and frame.rs reads the frames. The script needs only `sleep`, and uses
# `setsid` and `env` if the image has them.
#
# With the arguments `list COMMAND...`, the worker first lists the tests, so that no other pod has to repeat --setup.
#
# With the arguments `resident SECONDS COMMAND...`, one long-lived process runs all assignments, and may take that many
# seconds to start and to end. That process starts `serve`, gets each assignment's tests from its descriptor 6, and
# answers there. The worker exits as that process does.
#
# `serve` runs the assignments. It is blocked while a test runs, so it reports its state to `heartbeat` on descriptor 3.
# Every variable has a prefix, because a test would see a change to a variable that the container exports.
# shellcheck disable=SC2317 # Functions are called from traps.

tj_idle_seconds=90
tj_most_failures=50 tj_failure_count=0 tj_failures=''
tj_newline='
'

frame() {
  printf '[testjobs %s] %s\n' "$tj_token" "$1" >&4
}

# remember_failure 'NUMBER END LABEL'
remember_failure() {
  tj_failures=$tj_failures$1$tj_newline
  if [ "$tj_failure_count" -lt "$tj_most_failures" ]; then
    tj_failure_count=$((tj_failure_count + 1))
  else
    tj_failures=${tj_failures#*"$tj_newline"}
  fi
}

# Log rotation may have removed a `failed` frame before any driver has read the frame.
repeat_failures() {
  tj_left=$tj_failures
  while [ -n "$tj_left" ]; do
    frame "failed ${tj_left%%"$tj_newline"*}"
    tj_left=${tj_left#*"$tj_newline"}
  done
}

# Sets tj_now to the uptime in hundredths of a second.
clock() {
  read -r tj_now tj_rest </proc/uptime
  tj_now=${tj_now%.*}${tj_now#*.}
}

# Sets tj_kills to the container's count of out-of-memory kills, or to nothing if the kernel does not provide one.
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
    echo "busy $tj_generation $tj_yield_at $tj_limit $tj_self $tj_number timeout $tj_label" >&3
    if [ -n "$2" ]; then export TESTJOBS_TEST="$1" TESTJOBS_ITERATION="$2"; fi
    shift 2
    exec $tj_setsid "$@" </dev/null >&4 3>&- 4>&-
  )
  tj_end=$?
  # Kill whatever the test left running, as the end of a pod of its own would.
  kill -s KILL -- "-$tj_group" 2>/dev/null || kill -s KILL "-$tj_group" 2>/dev/null
  check_memory
}

# Has the resident process run the assignment: sets tj_end, and tj_pending if a check may still fail the tests.
run_in_resident() {
  echo "busy $tj_generation $tj_yield_at $tj_limit $PPID $tj_number timeout $tj_label" >&3
  printf '%s\n' "$tj_words" >&6
  # If that process has died, its exit is the worker's.
  read -r tj_end tj_pending <&6 || exit
  check_memory
}

check_memory() {
  tj_before=$tj_kills
  count_kills
  if [ "$tj_kills" != "$tj_before" ] || { [ -z "$tj_kills" ] && [ "$tj_end" = 137 ]; }; then tj_end=oom; fi
}

run_assignment() {
  frame "begin $tj_number $tj_label"
  clock
  tj_yield_at=$((tj_now + tj_steal_after)) tj_limit=$((tj_now + tj_limit))
  if [ -n "$tj_resident" ]; then run_in_resident; else eval "run $tj_words"; fi
  # Notify `heartbeat` before reading the clock. Then, if `heartbeat` has yielded the queue, the check below agrees.
  echo free >&3
  clock
  if [ "$tj_now" -ge "$tj_yield_at" ]; then
    tj_yielded=$tj_generation
    frame "yield $tj_generation"
  fi
  if [ "$tj_end" != 0 ]; then
    frame "failed $tj_number $tj_end $tj_label"
    remember_failure "$tj_number $tj_end $tj_label"
    echo "failed $tj_number $tj_end $tj_label" >&3
  fi
  frame "end $tj_number $tj_end $tj_pending"
  echo "over $tj_number" >&3
}

leave() {
  repeat_failures
  frame leaving
  echo leaving >&3
  exit 0
}

serve() {
  # The shell runs this trap once the test has ended, and so exits before it can report a result.
  trap 'exit 143' TERM
  trap : HUP INT QUIT USR1 USR2
  trap leave ALRM
  echo "serving $$" >&3
  tj_setsid=$(command -v setsid) tj_yielded=0 tj_end='' tj_pending=clear tj_counters='' tj_token=''
  for tj_rest in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    if [ -r "$tj_rest" ]; then tj_counters=$tj_rest; fi
  done
  count_kills
  # Under --watch, a `ping` or a `leave` may come before the token.
  tj_command=''
  while [ "$tj_command" != token ]; do
    read -r tj_command tj_token && [ "$tj_command" != leave ] || exit 0
  done
  echo "token $tj_token" >&3
  frame ready
  while [ "$tj_end" != oom ] && read -r tj_command tj_number tj_generation tj_steal_after tj_limit tj_label tj_words; do
    case $tj_command in
      turn) if [ "$tj_generation" -gt "$tj_yielded" ]; then run_assignment; fi ;;
      leave) break ;;
      *) echo heard >&3 ;;
    esac
  done
  leave
}

tick() {
  while sleep 1; do
    clock
    echo "tick $tj_now"
  done
}

# Writes `alive` frames, yields the queue during a long assignment, and ends a worker whose driver is gone.
heartbeat() {
  trap 'kill -s TERM $tj_pid 2>/dev/null; repeat_failures; exit 143' TERM
  trap '' HUP USR1 USR2
  tj_token='' tj_pid='' tj_yield_at='' tj_over=0 tj_ticks=0 tj_quiet=0 tj_server=''
  while read -r tj_note tj_first tj_second tj_third tj_fourth tj_rest; do
    case $tj_note in
      serving) tj_server=$tj_first ;;
      leaving) tj_server='' ;;
      token) tj_token=$tj_first ;;
      busy) tj_generation=$tj_first tj_yield_at=$tj_second tj_limit=$tj_third tj_pid=$tj_fourth tj_timed_out=$tj_rest ;;
      free) tj_pid='' tj_yield_at='' ;;
      over) tj_over=$tj_first ;;
      failed) remember_failure "$tj_first $tj_second $tj_third" ;;
      exit)
        repeat_failures
        # Nothing can fail after the container's first process.
        if [ "$tj_first" = 0 ] && [ $$ = 1 ] && [ -n "$tj_token" ]; then frame 'exited 0'; fi
        exit "$tj_first"
        ;;
    esac
    if [ "$tj_note" != tick ]; then
      tj_quiet=0
      continue
    fi
    tj_ticks=$((tj_ticks + 1)) tj_quiet=$((tj_quiet + 1))
    if [ -n "$tj_token" ] && [ $((tj_ticks % 5)) = 0 ]; then
      repeat_failures
      frame "alive $tj_over $tj_failure_count"
    fi
    if [ -n "$tj_yield_at" ] && [ "$tj_first" -ge "$tj_yield_at" ]; then
      tj_yield_at=''
      frame "yield $tj_generation"
    fi
    if [ -n "$tj_pid" ]; then
      [ "$tj_first" -ge "$tj_limit" ] || continue
      # A test that hangs noisily may have pushed its `begin` frame out of the log.
      remember_failure "$tj_timed_out"
      break
    elif [ -n "$tj_server" ]; then
      [ "$tj_quiet" -lt "$tj_idle_seconds" ] || kill -s ALRM "$tj_server"
    else
      [ "$tj_quiet" -lt "$tj_start_seconds" ] || break
    fi
  done
  repeat_failures
  frame leaving
  kill -s ALRM $$
}

start() {
  trap : HUP TERM USR1 USR2
  tick &
  # A shell starts background commands with INT and QUIT ignored, so restore the default handlers.
  if env --default-signal=INT,QUIT sh -c : 2>/dev/null; then set -- env --default-signal=INT,QUIT "$@"; fi
  "$@" sh "$0" serve "$tj_resident" <&5 3>&1 >&4 5<&-
  echo "exit $?"
}

# Runs a listing command. runner/discovery/on_workers.rs reads the output, and checks its size against log rotation.
list() {
  "$@" </dev/null >/dev/shm/testjobs-listing 2>&1 4>&- 5<&- &
  wait $!
  tj_end=$?
  echo "[testjobs -] listed $tj_end $(wc -c </dev/shm/testjobs-listing)"
  cat /dev/shm/testjobs-listing
  printf '\n[testjobs -] collected\n'
}

if [ "${1-}" = serve ]; then
  tj_resident=$2
  serve
fi
# The container runtime keeps lines in order only within one stream.
exec 2>&1 4>&1 5<&0
if ! command -v sleep >/dev/null; then
  echo 'the image has no sleep program, which a worker needs for its timers: add sleep, or run without --workers'
  exit 78
fi
trap 'trap "" TERM; kill -s TERM 0; wait; exit 143' TERM
# A resident process that is given up has not run its last checks, so its worker must not exit 0.
trap 'if [ -n "$tj_resident" ]; then exit 124; else exit 0; fi' ALRM
tj_resident='' tj_start_seconds=$tj_idle_seconds
case ${1-} in
  list)
    shift
    list "$@"
    set --
    ;;
  resident)
    tj_resident=yes tj_start_seconds=$2
    shift 2
    ;;
esac
start "$@" | heartbeat &
wait $!
