apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-reconciler
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: app-reconciler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app-reconciler}
    spec:
      serviceAccountName: app-reconciler
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app-reconciler
          image: app-reconciler
          args: [--watch, --leader-elect, "--listen=:8080", --log-format=json]
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
