# shellcheck shell=bash disable=SC2034,SC2154
# A stand-in for the stock image python:3.x: Python, pip, venv and Debian's shell and tools, with no test framework.

need_python
library=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
add_debian_base
install /usr/bin/python3 "$root/usr/bin"
ln -s python3 "$root/usr/bin/python"
# The stock image lets pip install beside the interpreter, which Debian's marker file forbids.
tar -ch --exclude='config-*' --exclude=test --exclude=EXTERNALLY-MANAGED -C / "${library#/}" usr/share/python-wheels |
  tar -x -C "$root"
copy_libraries "$root" /usr/bin/python3 "$library"/lib-dynload/*.so
# Wheels such as uv's expect these libraries, which every manylinux system has.
cp --parents --dereference -t "$root" /lib/*-linux-gnu/lib{dl.so.2,gcc_s.so.1,pthread.so.0,rt.so.1,util.so.1}

packages=$root/usr/local/lib/${library##*/}/dist-packages
"$PYTHON" -m pip install -q --target "$packages" pip==26.3.1
sed -i '1c#!/usr/bin/python3' "$packages"/bin/*
mv "$packages/bin" "$root/usr/local/bin"
config='{"Cmd": ["python3"]}'
