# yaml-language-server: $schema=../docs/suite.schema.json
#
# Gradle, a class in each Job. The image's working directory is the project, with its tests compiled and its
# dependencies downloaded.
#
#   kubectl testjobs run -f examples/gradle.yaml --image shop-tests:42
apiVersion: testjobs.dev/v1
kind: Suite
listCommand: [sh, -c, "cd build/classes/java/test && find . -name '*Test.class' | cut -c3- | tr / ."]
listRegex: ^([^$]*)\.class$
# An abstract class would report no case.
skip: (^|\.)Abstract[^.]*$
# Without cleanTest and --no-build-cache, Gradle may take the test's result from an earlier build.
command: gradle --offline --no-daemon --no-build-cache cleanTest test --tests {test}
report: junit:build/test-results/test/*.xml
