# docs/installing.md says why each rule is needed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: app-reconciler
rules:
  - apiGroups: [example.delivion.de]
    resources: [applications]
    verbs: [get, list, watch, update]
  - apiGroups: [example.delivion.de]
    resources: [applications/status, applications/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [services, configmaps, secrets, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters, databases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: app-reconciler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: app-reconciler}
subjects:
  - {kind: ServiceAccount, name: app-reconciler}
