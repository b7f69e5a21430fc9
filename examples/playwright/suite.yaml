# yaml-language-server: $schema=../../docs/suite.schema.json
#
# Playwright with a real browser, and a copy of the app for each test. Build the Dockerfile beside this file, put the
# image where the cluster can pull it, and write its name below, twice:
#
#   kubectl testjobs run -f examples/playwright/suite.yaml --results-dir results
#   npx playwright show-trace "$(find results/artifacts -name trace.zip)"
#
# One test fails on purpose. The results folder then holds its trace and the app's log.
apiVersion: testjobs.dev/v1
kind: Suite
image: shop-e2e:1
framework: playwright
# Playwright removes its output folder as it starts, so that must lie within the artifacts' folder.
command: [--output=/artifacts/playwright]
artifacts: /artifacts
requests: {cpu: 100m, memory: 512Mi}

podTemplate:
  spec:
    # A native sidecar: the test starts once the probe succeeds, and the app is stopped after it.
    initContainers:
      - name: app
        restartPolicy: Always
        image: shop-e2e:1
        command: [node, app.js]
        startupProbe:
          tcpSocket: {port: 8080}
          periodSeconds: 1
          failureThreshold: 60
