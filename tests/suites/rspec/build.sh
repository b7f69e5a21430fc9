# shellcheck shell=bash disable=SC2034,SC2154
# The distribution's Ruby, RSpec and SimpleCov, with Bundler.

"$HERE/install" packages ruby ruby-rspec ruby-bundler ruby-simplecov
install -D /usr/bin/ruby "$root/usr/bin/ruby"
cp -r --parents /usr/lib/ruby /usr/lib/*/ruby /usr/share/rubygems-integration /usr/lib/locale/C.utf8 "$root"
mapfile -t native < <(find "$root/usr/lib" -name '*.so')
copy_libraries "$root" /usr/bin/ruby "${native[@]}"
mkdir "$root/suite"
cp -r . "$root/suite"
(cd "$root/suite" && /usr/bin/ruby -S bundle install --local --quiet)
config='{"WorkingDir": "/suite", "Env": ["PATH=/usr/bin", "HOME=/tmp", "LANG=C.UTF-8"]}'
