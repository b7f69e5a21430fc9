# yaml-language-server: $schema=../docs/suite.schema.json
#
# A pytest suite for CI. The image holds pytest and the tests, and is named on the command line:
#
#   kubectl testjobs run -f examples/pytest.yaml --image shop-tests:42
apiVersion: testjobs.dev/v1
kind: Suite
framework: pytest
listArg: [tests, -m, not manual]

parallelism: 20
batch: auto
testTimeout: 5m
retries: 1
maxFail: 50

requests: {cpu: 250m, memory: 256Mi}
limits: {memory: 1Gi}

overrides:
  - match: ^tests/integration/
    testTimeout: 30m
    limits: {memory: 4Gi}
