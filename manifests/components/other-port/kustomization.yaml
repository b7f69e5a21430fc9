# Serves reviews on port 9443, for nodes such as Fargate's where a pod cannot use 10250, the kubelet's port.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: Deployment, name: testjobs-webhook}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--listen=[::]:9443"}
      - {op: test, path: /spec/template/spec/containers/0/ports/0/name, value: https}
      - {op: replace, path: /spec/template/spec/containers/0/ports/0/containerPort, value: 9443}
