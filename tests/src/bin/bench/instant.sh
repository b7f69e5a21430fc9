# shellcheck shell=sh
# Imitates a libtest binary whose tests all pass. A real binary with a million tests takes seconds to start.
while [ "$1" != -- ]; do shift; done
shift
printf '\nrunning %s tests\n' $#
printf 'test %s ... ok\n' "$@"
printf '\nsuccesses:\n\nsuccesses:\n'
printf '    %s\n' "$@"
printf '\ntest result: ok. %s passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s\n' $#
