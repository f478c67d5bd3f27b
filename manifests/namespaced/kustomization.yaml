# For one existing namespace, with Roles only. Apply ../crd.yaml and ../user-roles.yaml first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: default
resources: [../base]
# Build the image from the Dockerfile, push it, and name it here.
images:
  - name: app-reconciler
    newName: registry.invalid/app-reconciler
    newTag: 0.3.0
