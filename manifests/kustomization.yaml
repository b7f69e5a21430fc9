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

# The generated name holds a hash of the file, so a new policy is a rollout.
configMapGenerator:
  - name: testjobs-policy
    namespace: testjobs-system
    files:
      - policy.yaml
