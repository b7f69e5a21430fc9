# yaml-language-server: $schema=../docs/suite.schema.json
#
# PHPUnit, a file in each Job. With Composer, the program is vendor/bin/phpunit.
#
#   kubectl testjobs run -f examples/phpunit.yaml --image shop-tests:42
apiVersion: testjobs.dev/v1
kind: Suite
listCommand: find tests -name *Test.php
command: phpunit --log-junit /tmp/report.xml {test}
report: junit:/tmp/report.xml
