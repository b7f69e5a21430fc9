# The default policy's changes, in each of the two styles. These do less than the webhook: they never warn or deny.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: json-patch}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {matchLabels: {json-patch: enabled}}
    resourceRules: [{operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: "add", path: "/spec/backoffLimit", value: 0},
            JSONPatch{op: "add", path: "/spec/completions", value: 1},
            JSONPatch{op: "add", path: "/spec/parallelism", value: 1},
            JSONPatch{op: "add", path: "/spec/template/spec/restartPolicy", value: "Never"},
            JSONPatch{op: "add", path: "/spec/ttlSecondsAfterFinished",
              value: [int([int(object.spec.?ttlSecondsAfterFinished.orValue(3600)), 60].max()), 604800].min()},
            JSONPatch{op: "add", path: "/spec/activeDeadlineSeconds",
              value: object.spec.?activeDeadlineSeconds.orValue(86400)},
            JSONPatch{op: "add", path: "/metadata/labels/testjobs.dev~1test-job", value: "true"},
            JSONPatch{op: "add", path: "/spec/template/metadata/labels/testjobs.dev~1test-job", value: "true"}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: json-patch}
spec: {policyName: json-patch}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: apply-configuration}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {matchLabels: {apply-configuration: enabled}}
    resourceRules: [{operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{
            metadata: Object.metadata{labels: {"testjobs.dev/test-job": "true"}},
            spec: Object.spec{
              backoffLimit: 0,
              completions: 1,
              parallelism: 1,
              ttlSecondsAfterFinished: [int([int(object.spec.?ttlSecondsAfterFinished.orValue(3600)), 60].max()), 604800].min(),
              activeDeadlineSeconds: object.spec.?activeDeadlineSeconds.orValue(86400),
              template: Object.spec.template{
                metadata: Object.spec.template.metadata{labels: {"testjobs.dev/test-job": "true"}},
                spec: Object.spec.template.spec{restartPolicy: "Never"}
              }
            }
          }
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: apply-configuration}
spec: {policyName: apply-configuration}
