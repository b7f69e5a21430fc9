#!/bin/sh
# merge.sh PROFILE GO COMMAND...: joins the stored profiles into one with this name, and writes it as lcov too.
# ../../coverage.rs describes the folders and the result. The file `packages` has the patterns of a whole run, if this is
# one, `tested` has the packages that have tests, and `flags` has the command's flags that `go list` needs too.
set -euf
profile=$1 go=$2 here=${0%/*} reports=/testjobs-coverage-reports
shift 2

: >$reports/.untested
: >$reports/.modules
if command -v "$go" >/dev/null; then
  # shellcheck disable=SC2046 # Each line is one flag.
  "$go" list $(cat "$here/flags") -m -f '{{.Path}} {{.Dir}}' >$reports/.modules || :
fi
if [ -s "$here/packages" ]; then
  # shellcheck disable=SC2046 # Each line is one flag or pattern.
  listed=$("$go" list $(cat "$here/flags") $(cat "$here/packages"))
  untested=$(echo "$listed" | grep -vxFf "$here/tested" || :)
  # shellcheck disable=SC2086 # Each line is one package.
  [ -z "$untested" ] || "$@" -run='^$' -coverprofile=$reports/.untested $untested
fi

set +f
cat /testjobs-coverage-data/[0-9]* | gzip -dc >$reports/.stored
# A block is `FILE:LINE.COLUMN,LINE.COLUMN STATEMENTS COUNT`. A line's count is the highest of its blocks' counts.
percent=$(ROOT=$PWD/ PROFILE=$reports/$profile LCOV=$reports/lcov.info awk '
  FILENAME ~ /modules$/ { folder[$1 "/"] = substr($0, length($1) + 2) "/"; next }
  /^mode: / { mode = $2; next }
  {
    block = $0
    sub(/ [0-9]+$/, "", block)
    if (!(block in count)) blocks[++total] = block
    count[block] += $NF
  }
  function path(file,  module, best) {
    for (module in folder) if (index(file, module) == 1 && length(module) > length(best)) best = module
    if (best != "") file = folder[best] substr(file, length(best) + 1)
    return index(file, ENVIRON["ROOT"]) == 1 ? substr(file, length(ENVIRON["ROOT"]) + 1) : file
  }
  END {
    print "mode: " mode >ENVIRON["PROFILE"]
    printf "" >ENVIRON["LCOV"]
    for (at = 1; at <= total; at++) {
      block = blocks[at]
      hits = mode == "set" ? count[block] > 0 : count[block]
      print block, hits >ENVIRON["PROFILE"]
      match(block, /:[0-9.,]+ [0-9]+$/)
      file = substr(block, 1, RSTART - 1)
      split(substr(block, RSTART + 1), part, /[., ]/)
      if (!part[5]) continue
      statements += part[5]
      if (hits) covered += part[5]
      if (!(file in last)) files[++names] = file
      if (part[3] + 0 > last[file]) last[file] = part[3] + 0
      for (line = part[1] + 0; line <= part[3] + 0; line++) if (hits >= lines[file, line] + 0) lines[file, line] = hits
    }
    for (at = 1; at <= names; at++) {
      file = files[at]
      found = hit = 0
      print "SF:" path(file) >ENVIRON["LCOV"]
      for (line = 1; line <= last[file]; line++) if ((file, line) in lines) {
        print "DA:" line "," lines[file, line] >ENVIRON["LCOV"]
        found++
        hit += lines[file, line] > 0
      }
      print "LF:" found "\nLH:" hit "\nend_of_record" >ENVIRON["LCOV"]
    }
    print statements ? 100 * covered / statements : 0
  }
' $reports/.modules $reports/.stored $reports/.untested)
echo "[testjobs -] merged {\"percent\": $percent, \"root\": \"\", \"send\": [\"sh\", \"$here/send.sh\", \"$reports\"]}"
sleep 600
exit 1
