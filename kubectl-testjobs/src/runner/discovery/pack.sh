#!/bin/sh
# Runs a listing command, and prints its stdout compressed, in one burst at the end. The burst is
# usually too small for the kubelet to rotate the log, and gzip's checksum detects any loss.
command -v gzip >/dev/null && command -v base64 >/dev/null || exit 127
echo 'testjobs-packed '
packed=$({ "$@" && printf testjobs-succeeded; } | gzip -1 | base64) || exit
# shellcheck disable=SC2086 # Each line of base64 is a word.
printf 'testjobs-packed %s\n' $packed
