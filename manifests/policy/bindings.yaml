# These selectors choose the same Jobs as those of ../webhooks.yaml. For an update, a selector matches the old Job too.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: testjobs-labelled
spec:
  policyName: testjobs
  matchResources:
    objectSelector:
      matchLabels: {testjobs.dev/test-job: "true"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: testjobs-namespaces
spec:
  policyName: testjobs
  matchResources:
    namespaceSelector:
      matchLabels: {testjobs.dev/policy: enabled}
    objectSelector:
      matchExpressions:
        - {key: testjobs.dev/test-job, operator: NotIn, values: ["false"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: testjobs-labelled
spec:
  policyName: testjobs
  validationActions: [Deny]
  matchResources:
    objectSelector:
      matchLabels: {testjobs.dev/test-job: "true"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: testjobs-namespaces
spec:
  policyName: testjobs
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {testjobs.dev/policy: enabled}
    objectSelector:
      matchExpressions:
        - {key: testjobs.dev/test-job, operator: NotIn, values: ["false"]}
