#!/bin/sh
# measure.sh COMMAND...: runs Go tests, and writes their coverage profile to the log, where ../../../evidence/coverage.rs
# reads it. The word of the command that ends in =TESTJOBS_PROFILE gets the profile's path.

for testjobs_word in gzip base64 rm wc; do
  if ! command -v $testjobs_word >/dev/null; then
    echo "the image has no $testjobs_word program, which is needed to collect coverage: add it, or leave out -cover"
    exit 78
  fi
done
testjobs_profile=${TMPDIR:-/tmp}
[ -w "$testjobs_profile" ] || testjobs_profile=/dev/shm
testjobs_profile=$testjobs_profile/testjobs-$$.cover
for testjobs_word; do
  shift
  case $testjobs_word in *=TESTJOBS_PROFILE) testjobs_word=${testjobs_word%=*}=$testjobs_profile ;; esac
  set -- "$@" "$testjobs_word"
done

mark() { echo "[testjobs -] coverage $1"; }

mark measuring
# shellcheck source=/dev/null
. "${0%/*}/supervise.sh"
supervise "$@"

# After a panic, the profile has only its first line.
if [ -f "$testjobs_profile" ] && { [ "${testjobs_code?}" = 0 ] || [ "$(wc -l <"$testjobs_profile")" -gt 1 ]; }; then
  mark begin
  GZIP='' gzip -c <"$testjobs_profile" | base64 | while read -r line; do mark "| $line"; done
  mark end
fi
rm -f "$testjobs_profile"
exit "$testjobs_code"
