# Makes every Job outside the exempt namespaces a test Job, unless the Job opts out.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: MutatingWebhookConfiguration, name: testjobs}
    patch: |
      - {op: test, path: /webhooks/0/name, value: labelled.testjobs.dev}
      - {op: remove, path: /webhooks/0}
      - {op: test, path: /webhooks/0/namespaceSelector/matchExpressions/1/key, value: testjobs.dev/policy}
      - {op: remove, path: /webhooks/0/namespaceSelector/matchExpressions/1}
  - target: {kind: ".*AdmissionPolicyBinding", name: testjobs-namespaces}
    patch: |
      - {op: remove, path: /spec/matchResources/namespaceSelector}
