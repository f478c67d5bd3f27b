apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: app-reconciler-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: app-reconciler-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: app-reconciler-lease}
subjects:
  - {kind: ServiceAccount, name: app-reconciler}
