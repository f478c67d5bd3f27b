apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: app-reconciler-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [example.delivion.de]
    resources: [applications]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [example.delivion.de]
    resources: [applications/scale]
    verbs: [get, update, patch]
  # `edit` lacks these kinds, which rollback and psql read.
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters, databases]
    verbs: [get, list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list]
---
# An Application may hold a password, and `view` may not read Secrets. So it gets the scale alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: app-reconciler-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [example.delivion.de]
    resources: [applications/scale]
    verbs: [get]
---
# Bind this where no Application holds a password or a URL with credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: app-reconciler-read
rules:
  - apiGroups: [example.delivion.de]
    resources: [applications]
    verbs: [get, list, watch]
---
# For --dry-run. It writes nothing, but it reads Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: app-reconciler-plan
rules:
  - apiGroups: [example.delivion.de]
    resources: [applications]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services, configmaps, secrets, persistentvolumeclaims, pods, events]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list]
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters, databases]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list]
---
# What backup, backups, rollback, run, psql and rehearse need besides app-reconciler-plan. `edit` has all of it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: app-reconciler-operate
rules:
  - apiGroups: [example.delivion.de]
    resources: [applications]
    verbs: [update]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [pods/exec, pods/attach]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [create]
