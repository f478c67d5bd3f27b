# shellcheck shell=bash disable=SC2154
# Miniflux as the Application shop.

create_miniflux() {
  kubectl create -f - <<YAML
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  replicas: 1
  template:
    spec:
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: web
          image: "$1"
          ports: [{containerPort: 8080}]
          env:
            - {name: LISTEN_ADDR, value: ":8080"}
            - {name: CREATE_ADMIN, value: "1"}
            - {name: ADMIN_USERNAME, value: admin}
            - {name: ADMIN_PASSWORD, value: not-a-secret}
          readinessProbe: {httpGet: {path: /healthcheck, port: 8080}, timeoutSeconds: 5}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  migrate: {args: [-migrate], when: NewImage}
  expose: {}
  database:
    enable: true
    spec:
      dbname: shop
      backup: {schedule: "0 3 * * *", verify: false}
      ${postgres_image:+image: \"$postgres_image\"}
      ${storage_class:+storageClassName: \"$storage_class\"}
YAML
}

# Prints the HTTP status of a request for the API keys, made from the database's pod.
api_keys() {
  local login
  login=$(printf admin:not-a-secret | base64)
  kubectl exec shop-statefulset-0 -- bash -c "exec 3<>/dev/tcp/shop/8080
    printf 'GET /v1/api-keys HTTP/1.0\r\nAuthorization: Basic $login\r\n\r\n' >&3
    read -r _ code _ <&3 && echo \$code"
}

status_of() {
  kubectl get appr shop -o jsonpath="$1"
}
