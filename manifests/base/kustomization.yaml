apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [service-account.yaml, role.yaml, lease-role.yaml, deployment.yaml]
