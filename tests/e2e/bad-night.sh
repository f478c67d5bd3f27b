# shellcheck shell=bash disable=SC2034,SC2154
about="Miniflux is shipped, mistyped, upgraded and reverted, and the status is true at each step"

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

states() {
  status_of '{.status.releases[*].state}'
}

schema() {
  status_of '{.status.conditions[?(@.type=="SchemaMatches")].message}'
}

scenario() {
  local old=${miniflux%,*} new=${miniflux#*,} backup
  step "ship $old"
  create_miniflux "$old"
  expect_ready shop
  expect "it serves" prints Serving states
  eventually "it answers" prints 200 api_keys

  step "mistype the image"
  edit_app shop "$container/image" '"registry.invalid/minifulx:2"'
  eventually "the status gives the cause" says "cannot pull its image" verdict shop
  expect "the old release serves" prints "Migrating Serving" states
  expect "kubectl shows it" says " 1 $old " kubectl get appr shop -o wide
  expect "it answers" prints 200 api_keys

  step "correct it to $new"
  edit_app shop "$container/image" "\"$new\""
  expect_ready shop
  expect "the new release serves" prints "Serving Replaced Replaced" states
  expect "the schema is its own" prints "" schema
  eventually "it answers" prints 200 api_keys
  backup=$(status_of '{.status.releases[0].backup}')
  expect "it has a backup" matches "\.dump" "$backup"

  step "revert"
  edit_app shop "$container/image" "\"$old\""
  expect_ready shop
  expect "the old image serves" prints "Serving Replaced Replaced Replaced" states
  expect "the status names the migration and its backup" says "release 3 .*$backup" schema
  eventually "it lacks a column, as the status says" prints 500 api_keys

  step "go back with the data"
  edit_app shop /spec/database/spec/dbname shop_2 \
    /spec/database/spec/restore "{backup: '$(status_of '{.status.releases[1].backup}')'}"
  expect_ready shop
  expect "the warning has ended" prints "" schema
  eventually "it answers" prints 200 api_keys
}
