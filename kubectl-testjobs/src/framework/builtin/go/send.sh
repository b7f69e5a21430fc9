#!/bin/sh
# send.sh FOLDER: prints the files of a folder that are not hidden, as ../../coverage.rs describes.
set -eu
cd "$1"
for file in *; do
  printf '%s %s\n' $(($(wc -c <"$file"))) "$file"
  cat -- "$file"
done
echo end
