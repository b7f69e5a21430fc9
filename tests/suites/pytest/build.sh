# shellcheck shell=bash disable=SC2034,SC2154

packages=/usr/local/packages
need_python
library=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
install -D /usr/bin/python3 "$root/usr/bin/python3"
tar -ch --exclude='config-*' --exclude=test -C / "${library#/}" | tar -x -C "$root"
copy_libraries "$root" /usr/bin/python3 "$library"/lib-dynload/*.so
"$PYTHON" -m pip install -q --target "$root$packages" -r "$SUITES/pytest/requirements.txt"
sed -i '1c#!/usr/bin/python3' "$root$packages/bin/pytest"
cp -r "$SUITES/pytest" "$root/suite"
mv "$root/suite/awkward" "$root"
"$PYTHON" -m pip install -q --no-deps --target "$root/awkward/.plugins" -r "$root/awkward/requirements.txt"
config='{"WorkingDir": "/suite", "Env": ["PATH='$packages'/bin:/usr/bin", "PYTHONPATH='$packages'"]}'
