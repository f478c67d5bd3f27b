{{- $name := .Release.Name | quote }}
{{- /* Another release's leader must not stand in for ours. Only our own PodMonitor's job is known. */}}
{{- $ours := "" }}
{{- if .Values.podMonitor.enabled }}
{{- $ours = printf "{job=\"%s/%s\"}" .Release.Namespace .Release.Name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  podMetricsEndpoints:
    # The metric for backups has a label "namespace" of its own.
    - {port: http, honorLabels: true}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  groups:
    - name: app-reconciler
      rules:
        - alert: AppReconcilerHasNoLeader
          expr: absent(app_reconciler_leader{{ $ours }} == 1)
          for: 5m
        - alert: AppReconcilerCannotList
          expr: time() - app_reconciler_last_good_tick_timestamp_seconds > 300 and app_reconciler_leader == 1
          for: 1m
        - alert: ApplicationsNotReady
          expr: app_reconciler_applications{ready="false"} > 0 and ignoring (ready) app_reconciler_leader == 1
          for: 30m
    - name: backups
      rules:
        - alert: BackupIsStale
          expr: time() - max by (namespace, application) (app_reconciler_last_backup_timestamp_seconds) > {{ .Values.alerts.backupHours }} * 3600
          for: 30m
{{- end }}
