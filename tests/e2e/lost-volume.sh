# shellcheck shell=bash disable=SC2034,SC2154
about="An app waits when its volume comes back empty, and restore brings its rows back"

has_no_pods() {
  prints "" pod_field shop .metadata.name
}

scenario() {
  step "start an app with a row and a backup"
  create_app_with_database shop "backup: {schedule: '0 3 * * *', verify: false}"
  expect_ready shop
  eventually "the app connects" app_sql shop "CREATE TABLE orders AS SELECT 'apple' AS item"
  app-reconciler backup shop --timeout "${timeout}s"
  eventually "the primary knows that it has data" \
    kubectl exec shop-statefulset-0 -- test -e /scripts/used-databases

  step "empty the volume under its claim"
  kubectl exec shop-statefulset-0 -- mv /data/pgdata /data/gone
  kubectl delete pod shop-statefulset-0 --timeout="${timeout}s"
  eventually "the status says so" says "not ready \(DataLost\)" verdict shop
  eventually "the app is stopped" has_no_pods
  eventually "a Job waits for tables" says "waiting for the database to have tables" \
    kubectl logs job/shop-data-watch

  step "restore"
  edit_app shop /spec/database/spec/restore "{}"
  expect_ready shop
  expect "the row is back" prints apple app_sql shop "SELECT item FROM orders"
}
