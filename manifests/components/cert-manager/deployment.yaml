apiVersion: apps/v1
kind: Deployment
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
spec:
  template:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: webhook
          env:
            - {name: TESTJOBS_TLS_DIR, value: /etc/testjobs/tls}
          volumeMounts:
            - {name: tls, mountPath: /etc/testjobs/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: testjobs-webhook-tls}
