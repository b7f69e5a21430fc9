# cert-manager issues the certificate and sets the caBundle. The webhook then needs no rights.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - certificates.yaml

patches:
  - path: deployment.yaml
  - target: {kind: MutatingWebhookConfiguration, name: testjobs}
    patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: testjobs
        annotations:
          cert-manager.io/inject-ca-from: testjobs-system/testjobs-webhook
  # The roles are emptied rather than deleted, so that applying this component over an install removes the rights.
  - target: {kind: Role|ClusterRole, name: testjobs-webhook}
    patch: |
      - {op: replace, path: /rules, value: []}
