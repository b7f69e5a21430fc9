#!/bin/sh
# Runs a listing command, and prints its stdout compressed, in one burst at the end. That is small
# enough to escape the kubelet's rotation of the log, and gzip's checksum shows if it did not.
command -v gzip >/dev/null && command -v base64 >/dev/null || exit 127
echo 'testjobs-packed '
packed=$({ "$@" && printf testjobs-succeeded; } | gzip -1 | base64) || exit
# shellcheck disable=SC2086 # Each line of base64 is a word.
printf 'testjobs-packed %s\n' $packed
