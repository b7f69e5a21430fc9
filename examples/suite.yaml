# yaml-language-server: $schema=../docs/suite.schema.json
#
# Checks a few of busybox's tools, a Job for each. Needs nothing but a cluster:
#
#   kubectl testjobs run -f examples/suite.yaml
#
# One test fails on purpose, to show a failure, so the run exits with 1.
apiVersion: testjobs.dev/v1
kind: Suite
image: docker.io/library/busybox:1.37
requests: {cpu: 10m, memory: 16Mi}
limits: {memory: 64Mi}
testTimeout: 1m
env:
  GREETING: hello

# A shell takes the name from the variable. {test} inside the script would be read as shell code.
command:
  - sh
  - -exc
  - |
    case $TESTJOBS_TEST in
      text::upper) test "$(echo "$GREETING" | tr a-z A-Z)" = HELLO ;;
      text::sort) test "$(printf '10\n9\n' | sort -n | head -n 1)" = 9 ;;
      files::gzip) test "$(echo "$GREETING" | gzip | gunzip)" = "$GREETING" ;;
      maths::wrong-on-purpose) test $((2 + 2)) = 5 ;;
      *) exit 1 ;;
    esac

tests:
  - text::upper
  - text::sort
  - files::gzip
  - maths::wrong-on-purpose
  - name: clock::sleep
    command: sleep 2
    testTimeout: 5m
    retries: 1
