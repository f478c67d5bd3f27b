# shellcheck shell=bash disable=SC2034,SC2154
# An S3 server for backups.

storage=app-reconciler-e2e-storage

# rclone's own S3 server, in a namespace that outlives the app's.
start_storage() {
  local namespace=$storage
  create_namespace
  kubectl apply -f - <<YAML
apiVersion: v1
kind: Service
metadata: {name: s3}
spec:
  selector: {app: s3}
  ports: [{port: 8080}]
---
apiVersion: v1
kind: Pod
metadata: {name: s3, labels: {app: s3}}
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  volumes: [{name: data, emptyDir: {}}]
  containers:
    - name: s3
      image: "$rclone_image"
      command: [rclone, serve, s3, /data, --addr=:8080, "--auth-key=shop,a-key"]
      volumeMounts: [{name: data, mountPath: /data/backups}]
      readinessProbe: {tcpSocket: {port: 8080}}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
YAML
  kubectl wait --for=condition=Ready pod/s3 --timeout="${timeout}s"
}

# The Secret s3-login, which defines the remote s3.
give_storage_login() {
  kubectl create secret generic s3-login \
    --from-literal=RCLONE_CONFIG_S3_TYPE=s3 \
    --from-literal=RCLONE_CONFIG_S3_PROVIDER=Rclone \
    --from-literal=RCLONE_CONFIG_S3_ENDPOINT="http://s3.$storage:8080" \
    --from-literal=RCLONE_CONFIG_S3_ACCESS_KEY_ID=shop \
    --from-literal=RCLONE_CONFIG_S3_SECRET_ACCESS_KEY=a-key
}
