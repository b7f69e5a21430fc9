# yaml-language-server: $schema=../docs/suite.schema.json
#
# Gives each test a PostgreSQL of its own, in a pod that meets Pod Security's "restricted" profile:
#
#   kubectl create secret generic database --from-literal=PGPASSWORD=change-me
#   kubectl testjobs run -f examples/postgres.yaml
#
# One test fails on purpose. The results folder then holds its table's dump and the server's log.
apiVersion: testjobs.dev/v1
kind: Suite
image: docker.io/library/postgres:17
restricted: true
artifacts: /artifacts
envFromSecret: database
env:
  PGHOST: 127.0.0.1
  PGPORT: 5432
  PGUSER: postgres
requests: {cpu: 10m, memory: 32Mi}
limits: {cpu: 1, memory: 128Mi}

command:
  - sh
  - -ec
  - |
    psql -c "CREATE TABLE orders (id int PRIMARY KEY, total int CHECK (total > 0))" \
         -c "INSERT INTO orders VALUES (1, 250)"
    trap 'psql --csv -c "TABLE orders" >/artifacts/orders.csv' EXIT
    psql -c "$STATEMENT"

tests:
  - name: orders::add
    env: {STATEMENT: "INSERT INTO orders VALUES (2, 100)"}
  - name: orders::negative-on-purpose
    env: {STATEMENT: "INSERT INTO orders VALUES (2, -100)"}

podTemplate:
  spec:
    # A native sidecar: the test starts once the probe succeeds, and the server is stopped after it.
    initContainers:
      - name: database
        restartPolicy: Always
        image: docker.io/library/postgres:17
        command:
          - sh
          - -ec
          - |
            echo "$PGPASSWORD" >/data/password
            initdb --no-sync --username=postgres --auth=scram-sha-256 --pwfile=/data/password
            exec postgres -c fsync=off -c listen_addresses=0.0.0.0 -c unix_socket_directories=/data
        env:
          - {name: PGDATA, value: /data/cluster}
        envFrom:
          - secretRef: {name: database}
        startupProbe:
          tcpSocket: {port: 5432}
          periodSeconds: 1
          failureThreshold: 120
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {cpu: 1, memory: 512Mi}
        volumeMounts:
          - {name: data, mountPath: /data}
    volumes:
      - name: data
        emptyDir: {}
