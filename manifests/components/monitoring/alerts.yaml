apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
spec:
  groups:
    - name: testjobs-webhook
      rules:
        - alert: TestjobsWebhookDown
          expr: absent(up{job="testjobs-webhook"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica of the webhook answers, so no test Job can be created.
        - alert: TestjobsWebhookCertificateExpiring
          expr: testjobs_webhook_certificate_expiry_timestamp_seconds - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.pod }} has no certificate that is valid a week from now."
        - alert: TestjobsWebhookCertificateSyncFailing
          expr: rate(testjobs_webhook_certificate_errors_total[5m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.pod }} cannot keep its certificate current. Its log says why."
        - alert: TestjobsWebhookSlow
          expr: >-
            histogram_quantile(0.99,
              sum by (le) (rate(testjobs_webhook_review_duration_seconds_bucket[5m]))) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: One review in a hundred takes over half a second.
