apiVersion: v1
kind: ServiceAccount
metadata:
  name: testjobs-driver
# Only the driver's own pod mounts this account's token, by asking for the token explicitly.
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: testjobs-driver
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Only --history needs the verb delete.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, update, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # --artifacts needs this whole rule, and --workers needs only pods/attach.
  - {apiGroups: [""], resources: [pods/attach, pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: testjobs-driver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: testjobs-driver}
subjects:
  - {kind: ServiceAccount, name: testjobs-driver}
