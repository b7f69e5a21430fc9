# The service account of `submit --driver-image`. It belongs where the tests run:
#   kubectl apply -k manifests/components/driver --namespace NAMESPACE
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - rbac.yaml
