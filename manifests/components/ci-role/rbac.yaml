apiVersion: v1
kind: ServiceAccount
metadata:
  name: testjobs-ci
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: testjobs-ci
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, update, patch]}
  # Only --history needs this rule.
  - {apiGroups: [""], resources: [configmaps], verbs: [delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # With this rule, a quota that has no room for a run is found out before anything is created.
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  # With these, what testjobs adds to a pod fits a LimitRange, and OpenShift's range of users.
  - {apiGroups: [""], resources: [limitranges], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # Only --artifacts needs this rule, and --workers its pods/attach.
  - {apiGroups: [""], resources: [pods/exec, pods/attach], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: testjobs-ci
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: testjobs-ci}
subjects:
  - {kind: ServiceAccount, name: testjobs-ci}
