# Makes manifests/policy use the beta API, for Kubernetes 1.34 and 1.35 with that API turned on.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: "MutatingAdmissionPolicy.*"}
    patch: |
      - {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1beta1}
