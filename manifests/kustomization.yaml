apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - service.yaml
  - webhooks.yaml

images:
  - name: localhost/testjobs
    newName: localhost/testjobs # where you pushed the image

# The generated name includes a hash of the file, so changing the policy rolls out new pods.
configMapGenerator:
  - name: testjobs-policy
    namespace: testjobs-system
    files:
      - policy.yaml
