apiVersion: v1
kind: Namespace
metadata:
  name: app-reconciler
  labels:
    pod-security.kubernetes.io/enforce: restricted
