apiVersion: v1
kind: ServiceAccount
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
rules:
  # The webhook creates its Secret by server-side apply, which is the only way that RBAC can limit "create" to a
  # name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [testjobs-webhook-ca]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: testjobs-webhook}
subjects:
  - {kind: ServiceAccount, name: testjobs-webhook, namespace: testjobs-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: testjobs-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [testjobs]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: testjobs-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: testjobs-webhook}
subjects:
  - {kind: ServiceAccount, name: testjobs-webhook, namespace: testjobs-system}
