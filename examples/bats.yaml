# yaml-language-server: $schema=../docs/suite.schema.json
#
# bats, a file in each Job. The report is the output.
#
#   kubectl testjobs run -f examples/bats.yaml --image shop-tests:42
apiVersion: testjobs.dev/v1
kind: Suite
listCommand: find tests -name *.bats
command: bats --tap {test}
report: tap
