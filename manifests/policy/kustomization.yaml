# The webhook's rules as admission policies, which the API server applies by itself. Needs Kubernetes 1.36.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - rules.yaml
  - bindings.yaml

patches:
  - {path: settings.yaml, target: {kind: MutatingAdmissionPolicy, name: testjobs}}
