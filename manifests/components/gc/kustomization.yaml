# Runs "kubectl testjobs gc -A", so that orphaned test pods go with nobody watching.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - rbac.yaml
  - cronjob.yaml
