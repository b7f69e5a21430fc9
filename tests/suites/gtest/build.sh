# shellcheck shell=bash disable=SC2034,SC2154

"$HERE/install" packages g++ libgtest-dev
mkdir "$root/tests"
for source in *.cc; do
  g++ -std=c++17 -Wall -Werror -s -static-libstdc++ -static-libgcc "$source" -lgtest_main -lgtest \
    -o "$root/tests/${source%.cc}"
done
copy_libraries "$root" "$root"/tests/*
