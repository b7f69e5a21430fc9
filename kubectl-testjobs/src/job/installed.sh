#!/bin/sh
# installed.sh PROGRAM COMMAND...
#   Makes Python import the source's packages, and not an older installed copy. Then executes the
#   command. PROGRAM is the first word of the user's own command, which may be in a Python environment.

if [ -n "${TESTJOBS_PROJECTS-}" ]; then
  for tj_python in "${1%/*}/python" ./.venv/bin/python python3; do
    command -v "$tj_python" >/dev/null || continue
    tj_path=$("$tj_python" "${0%/*}/installed.py") || exit
    [ -z "$tj_path" ] || export PYTHONPATH="$tj_path"
    break
  done
fi
shift
exec "$@"
