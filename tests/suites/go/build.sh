# shellcheck shell=bash disable=SC2034,SC2154
# The toolchain, with only the standard packages that the suite needs, and those already compiled.

need_go
goroot=$(go env GOROOT)
cp -r "$SUITES/go" "$root/suite"
mkdir -p "$root/usr/local/go" "$root/tests"
packages=$(go -C "$root/suite" list -deps -test -f '{{if .Standard}}{{.Dir}}{{end}}' ./... runtime/coverage)
(
  cd "$goroot" || exit
  # shellcheck disable=SC2086 # one path a word
  find ${packages//$goroot\//} -maxdepth 1 -type f ! -name '*_test.go' -print0 |
    xargs -0 cp --parents -Lr -t "$root/usr/local/go" VERSION src/go.mod pkg/include pkg/tool/*/{asm,compile,cover,link,vet}
)
install -D "$(command -v go)" "$root/usr/local/go/bin/go"
# Go builds this tool on demand, from sources that the image lacks.
go build -ldflags=-s -o "$root/usr/local/go/pkg/tool/$(go env GOOS)_$(go env GOARCH)/" cmd/covdata
GOCACHE=$root/cache go -C "$root/suite" test -c -cover -o /dev/null ./cart
for package in cart stock careless unruly unrulypairs _traps; do
  GOCACHE=$root/cache go -C "$root/suite" test -c -ldflags=-s -o "$root/tests/${package#_}" "./$package"
done
config='{"WorkingDir": "/suite", "Env": ["PATH=/usr/local/go/bin", "GOROOT=/usr/local/go", "GOCACHE=/cache",
  "CGO_ENABLED=0", "GOFLAGS='$GOFLAGS'"]}'
