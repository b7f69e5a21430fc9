# yaml-language-server: $schema=../docs/suite.schema.json
#
# Maven Surefire, a class in each Job. The image's working directory is the project, with its tests compiled and
# Surefire's provider downloaded: running one test while the image is built does both.
#
#   kubectl testjobs run -f examples/maven.yaml --image shop-tests:42
apiVersion: testjobs.dev/v1
kind: Suite
listCommand: find target/test-classes -name *Test.class
listRegex: ^target/test-classes/([^$]*)\.class$
# An abstract class would report no case.
skip: (^|/)Abstract[^/]*$
command: mvn --batch-mode --offline surefire:test -Dtest={test}
report: junit:target/surefire-reports/TEST-*.xml
