# For every namespace. namespaced/ confines the reconciler to one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: app-reconciler
resources: [crd.yaml, namespace.yaml, user-roles.yaml, base]
# Build the image from the Dockerfile, push it, and name it here.
images:
  - name: app-reconciler
    newName: registry.invalid/app-reconciler
    newTag: 0.3.0
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --all-namespaces}
  - target: {kind: Role, name: app-reconciler}
    patch: |
      - {op: replace, path: /kind, value: ClusterRole}
  - target: {kind: RoleBinding, name: app-reconciler}
    patch: |
      - {op: replace, path: /kind, value: ClusterRoleBinding}
      - {op: replace, path: /roleRef/kind, value: ClusterRole}
