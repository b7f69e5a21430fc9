apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: testjobs-webhook
  podMetricsEndpoints:
    - port: metrics
