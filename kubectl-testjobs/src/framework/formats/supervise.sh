# shellcheck shell=sh
# supervise COMMAND...: runs the command, passes signals on to it, and sets testjobs_code to its exit code.
# shellcheck disable=SC2034,SC2317 # The caller reads the code, and traps call pass_on.

pass_on() {
  [ -n "$testjobs_child" ] || exit 143
  testjobs_signalled=yes
  kill -s "$1" "$testjobs_child" 2>/dev/null
}

supervise() {
  testjobs_child=''
  # A shell starts background commands with INT and QUIT ignored, so restore the default handlers.
  if env --default-signal=INT,QUIT sh -c : 2>/dev/null; then
    set -- env --default-signal=INT,QUIT sh -c 'exec "$@"' sh "$@"
  fi
  for testjobs_signal in HUP INT QUIT TERM USR1 USR2; do
    # shellcheck disable=SC2064 # Each trap names its own signal.
    trap "pass_on $testjobs_signal" "$testjobs_signal"
  done
  { (exec "$@" <&9 9<&-) & } 9<&0
  testjobs_child=$! testjobs_signalled=yes
  while [ -n "$testjobs_signalled" ]; do
    testjobs_signalled=''
    wait "$testjobs_child"
    testjobs_code=$?
  done
}
