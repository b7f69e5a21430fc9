# A service account with the least rights that the plugin needs. It belongs where the tests run:
#   kubectl apply -k manifests/components/ci-role --namespace NAMESPACE
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - rbac.yaml
