# Admits test Jobs while no pod of the webhook is ready. Use it while the webhook takes over from manifests/policy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: MutatingWebhookConfiguration, name: testjobs}
    patch: |
      - {op: replace, path: /webhooks/0/failurePolicy, value: Ignore}
      - {op: replace, path: /webhooks/1/failurePolicy, value: Ignore}
  # A ready pod is reachable only once its Service's routes have changed, and the rollout must not end before that.
  - target: {kind: Deployment, name: testjobs-webhook}
    patch: |
      - {op: add, path: /spec/minReadySeconds, value: 5}
