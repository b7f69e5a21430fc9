# shellcheck shell=bash disable=SC2034,SC2154

mkdir "$root/tests"
for source in *.rs; do
  rustc --edition=2024 --test -C strip=symbols -C target-feature=+crt-static --out-dir "$root/tests" "$source"
done
