# shellcheck shell=bash disable=SC2034,SC2154
about="With CloudNativePG, the app verifies the server, and keeps writing through a failover"

# Each row says which server took it.
table="CREATE TABLE IF NOT EXISTS beats (server inet DEFAULT inet_server_addr())"
writer="trap exit TERM; while :; do
  PGCONNECT_TIMEOUT=5 timeout 20 psql -Xqc 'INSERT INTO beats DEFAULT VALUES'; sleep 2 & wait; done"
servers="SELECT count(DISTINCT server) FROM beats"

app_runs() {
  pod_field shop .metadata.uid
  pod_field shop '.status.containerStatuses[0].restartCount'
}

# Prints why a connection with this variable is refused.
refusal_with() {
  ! in_app shop env "$1" psql -Xc "SELECT 1" 2>&1
}

check_connection() {
  local address
  expect "the connection has TLS" prints t \
    app_sql shop "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
  # shellcheck disable=SC2016
  expect "DATABASE_URL is enough" prints app \
    in_app shop bash -c 'env -i PATH="$PATH" psql -XAt "$DATABASE_URL" -c "SELECT user"'
  address=$(kubectl get service shop-db-rw -o jsonpath='{.spec.clusterIP}')
  expect "a name that the certificate lacks is refused" \
    says "does not match host name" refusal_with "PGHOST=$address"
  expect "the pod has the certificate, and no key" prints ca.crt in_app shop ls /database-authority
  expect "the login is no superuser" prints off app_sql shop "SHOW is_superuser"
}

scenario() {
  local primary before
  need_cloudnativepg
  step "start an app with a primary and a standby, and each field that is passed on"
  create_app_with_cluster shop "clustersize: 2" "disksize: 1Gi" \
    "resources: {requests: {cpu: 50m, memory: 256Mi}}" \
    "nodeSelector: {kubernetes.io/os: linux}" \
    "tolerations: [{key: database, operator: Exists}]" \
    "imagePullSecrets: [{name: registry}]" \
    "podSecurityContext: {runAsNonRoot: true, runAsUser: 26, runAsGroup: 26, fsGroup: 26,
      seccompProfile: {type: RuntimeDefault}}" \
    "cloudNativePG: {smartShutdownTimeout: 10}"
  edit_app shop /spec/migrate "{command: [psql, -c, '$table']}" \
    "$container/command" "[bash, -c, \"${writer//$'\n'/}\"]"
  expect_ready shop
  eventually "the app writes" prints 1 app_sql shop "$servers"

  step "connect with only the environment"
  check_connection

  step "kill the primary's pod"
  before=$(app_runs)
  primary=$(cluster_field shop .status.currentPrimary)
  expect "status names the primary" says "primary is $primary" app-reconciler status shop
  kubectl delete pod "$primary" --grace-period=1
  eventually "another server takes the writes" prints 2 app_sql shop "$servers"
  if [[ $(cluster_field shop .status.currentPrimary) == "$primary" ]]; then
    fail "$primary is the primary again, so there was no failover"
  fi

  step "see the old primary come back as a standby"
  expect_ready shop
  eventually "it streams" prints t in_app shop \
    psql -XAt -h shop-db-ro -c "SELECT pg_is_in_recovery()"
  expect "the app's pod did not restart" prints "$before" app_runs
}
