{{- $name := .Release.Name | quote }}
{{- $repository := required "build the image from the Dockerfile, push it, and name it in image.repository" .Values.image.repository }}
{{- $args := list "--watch" "--leader-elect" "--listen=:8080" "--log-format=json" }}
{{- if ne .Release.Name "app-reconciler" }}
{{- $args = append $args (print "--lease-name=" .Release.Name) }}
{{- end }}
{{- if kindIs "slice" .Values.scope }}
{{- range .Values.scope }}
{{- $args = append $args (print "--namespace=" .) }}
{{- end }}
{{- else if eq .Values.scope "cluster" }}
{{- $args = append $args "--all-namespaces" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" .Release.Name) (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app-reconciler
          image: {{ print $repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args: {{ concat $args (.Values.flags | default list) | toJson }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
