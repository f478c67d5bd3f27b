{{- if .Values.clusterResources }}
{{- /*
The CRD is a template, because Helm never upgrades one in crds/. Deleting it would delete every
Application, so Helm and Argo CD are told to keep it.
*/}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" $keep }}
{{ toYaml $crd }}
---
{{ .Files.Get "files/user-roles.yaml" }}
{{- end }}
