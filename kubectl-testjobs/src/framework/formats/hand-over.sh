#!/bin/sh
# hand-over.sh GLOB COMMAND...: runs the command, prints the report files that the command wrote, and exits with the
# command's code. files.rs reads the output. The script needs only a shell, but uses stat, gzip, base64 and env if the
# image has them.
#
# Variables that are set before the command starts have a prefix, so that they cannot overwrite the command's
# environment.
# shellcheck disable=SC2317 # Functions are called by name.

# each ACTION FOLDER GLOB: calls ACTION with each matching file. FOLDER is literal, and is empty or ends in /.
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

# Prints a fingerprint that changes whenever the file is written, even with the same content. Without stat and ls, the
# fingerprint never changes.
stamp() {
  printf '<%s ' "$1"
  stat -Lc '%i %s %y %z' -- "$1" 2>/dev/null || ls -Llni -- "$1" 2>/dev/null
  printf '>'
}

frame() {
  printf '[testjobs %s] %s\n' "$testjobs_token" "$1"
}

print_file() {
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

# shellcheck source=/dev/null
. "${0%/*}/supervise.sh"
testjobs_glob=$1 testjobs_token=$$
shift
{ read -r testjobs_token </proc/sys/kernel/random/uuid; } 2>/dev/null
testjobs_token=${testjobs_token##*-}
frame start
testjobs_before=$(IFS='' && each stamp '' "$testjobs_glob")

supervise "$@"

IFS='
'
files=0
echo
frame begin
each print_file '' "$testjobs_glob"
frame "end $files"
exit "${testjobs_code?}"
