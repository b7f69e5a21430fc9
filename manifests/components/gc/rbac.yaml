apiVersion: v1
kind: ServiceAccount
metadata:
  name: testjobs-gc
  namespace: testjobs-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: testjobs-gc
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: testjobs-gc
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: testjobs-gc}
subjects:
  - {kind: ServiceAccount, name: testjobs-gc, namespace: testjobs-system}
