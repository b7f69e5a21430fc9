# Runs "kubectl testjobs gc -A" on a schedule, so that orphaned test pods are removed automatically.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - rbac.yaml
  - cronjob.yaml
