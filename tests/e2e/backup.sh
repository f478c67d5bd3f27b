# shellcheck shell=bash disable=SC2034,SC2154
about="A backup goes to S3, the namespace is deleted, and one manifest brings the rows back"

# create_shop [FIELD...]
create_shop() {
  give_storage_login
  create_app_with_database shop "superuser: false" "extensions: [pg_trgm]" \
    "backup: {schedule: '0 3 * * *', remote: 's3:backups', secret: s3-login}" "$@"
  expect_ready shop
}

scenario() {
  step "start an S3 server, and an app with backups"
  start_storage
  create_shop
  eventually "the app connects" app_sql shop "SELECT 1"
  app_sql shop "CREATE TABLE orders (item text); INSERT INTO orders VALUES ('apple')"

  step "take a backup"
  app-reconciler backup --timeout "${timeout}s" shop
  kubectl wait appr/shop --for=condition=BackupReady --timeout="${timeout}s"

  step "delete the namespace"
  kubectl delete namespace "$namespace" --timeout="${timeout}s"

  step "apply the manifest again, with restore"
  create_namespace
  create_shop "restore: {}"
  expect "the row is back" prints apple app_sql shop "SELECT item FROM orders"
  expect "status names the backup" says "Restore: restored from $namespace/shop/" \
    app-reconciler status shop
}
