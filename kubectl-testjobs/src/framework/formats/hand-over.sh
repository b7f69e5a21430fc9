#!/bin/sh
# hand-over.sh GLOB COMMAND...: runs the command, prints the report files that it wrote as frames for
# files.rs, and exits as it did. It needs no other program, but uses some where it finds them.
# A variable that is set before the command starts has a prefix, since it could be one of the command's.
# shellcheck disable=SC2317 # Functions are called by name, and from traps.

# each ACTION FOLDER GLOB: acts on each file that matches. FOLDER is plain text, and empty or ends in /.
each() {
  case $3 in
    '**/'*)
      each "$1" "$2" "${3#???}"
      for path in "$2"*/; do
        if [ -d "$path" ] && [ ! -L "${path%/}" ]; then each "$1" "$path" "$3"; fi
      done
      ;;
    */*)
      for path in "$2"${3%%/*}/; do
        if [ -d "$path" ]; then each "$1" "$path" "${3#*/}"; fi
      done
      ;;
    *)
      for path in "$2"$3; do
        if [ -f "$path" ]; then "$1" "$path"; fi
      done
      ;;
  esac
}

# Changes when the file is written, even with the same text. With neither program it never does.
stamp() {
  printf '<%s ' "$1"
  stat -Lc '%i %s %y %z' -- "$1" 2>/dev/null || ls -Llni -- "$1" 2>/dev/null
  printf '>'
}

frame() {
  printf '[testjobs-report %s] %s\n' "$testjobs_token" "$1"
}

hand_over() {
  case $testjobs_before in
    *"<$1 "*) case $testjobs_before in *"$(stamp "$1")"*) frame "old $1" && return ;; esac ;;
  esac
  files=$((files + 1)) lines=0
  if [ ! -r "$1" ]; then
    frame "unreadable $1"
    return
  elif command -v gzip >/dev/null && command -v base64 >/dev/null; then
    frame "packed $1"
    for line in $(GZIP='' gzip -c <"$1" | base64); do
      frame "| $line"
      lines=$((lines + 1))
    done
  else
    frame "text $1"
    while read -r line || [ -n "$line" ]; do
      frame "| $line"
      lines=$((lines + 1))
    done <"$1"
  fi
  frame "lines $lines"
}

pass_on() {
  [ -n "$testjobs_child" ] || exit 143
  testjobs_signalled=yes
  kill -s "$1" "$testjobs_child" 2>/dev/null
}

testjobs_glob=$1 testjobs_child='' testjobs_token=$$
shift
{ read -r testjobs_token </proc/sys/kernel/random/uuid; } 2>/dev/null
testjobs_token=${testjobs_token##*-}
frame start
testjobs_before=$(IFS='' && each stamp '' "$testjobs_glob")

# A shell makes what it starts in the background ignore these two signals.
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
  code=$?
done

IFS='
'
files=0
echo
frame begin
each hand_over '' "$testjobs_glob"
frame "end $files"
exit "$code"
