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
  # Only --source and --env need this rule.
  - {apiGroups: [""], resources: [secrets], verbs: [create, get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # This rule lets the plugin detect a full quota before it creates anything.
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  # These rules let the plugin fit what it adds to a pod to a LimitRange, and to OpenShift's range of user ids.
  - {apiGroups: [""], resources: [limitranges], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # --artifacts needs this whole rule, and --workers needs only pods/attach.
  - {apiGroups: [""], resources: [pods/exec, pods/attach], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: testjobs-ci
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: testjobs-ci}
subjects:
  - {kind: ServiceAccount, name: testjobs-ci}
