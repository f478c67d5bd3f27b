# shellcheck shell=bash disable=SC2034,SC2154
about="A scheduled backup goes to a claim, and one edit undoes a bad migration"

settings=/spec/database/spec

status_field() {
  kubectl get appr shop -o jsonpath="{.status.database.$1}"
}

server_pod() {
  kubectl get pod shop-statefulset-0 -o jsonpath='{.metadata.uid} {.status.containerStatuses[0].restartCount}'
}

scenario() {
  step "start an app with a row"
  create_app_with_database shop "parameters: {max_connections: 50}"
  expect_ready shop
  eventually "the parameter applies" prints 50 app_sql shop "SHOW max_connections"
  app_sql shop "CREATE TABLE orders (item text PRIMARY KEY); INSERT INTO orders VALUES ('apple')"

  step "wait for a scheduled backup"
  edit_app shop "$settings/backup" "{schedule: '* * * * *', verify: false}"
  eventually "the status has its time" says "T[0-9:]+Z" status_field lastBackupTime

  step "release a version whose migration loses the row"
  edit_app shop "$settings/backup/schedule" "'0 3 * * *'" \
    /spec/migrate "{backupFirst: true, command: [psql, -c,
      'DELETE FROM orders; CREATE TABLE lines (item text REFERENCES orders)']}"
  expect_ready shop
  expect "the row is gone" prints 0 app_sql shop "SELECT count(*) FROM orders"

  step "go back"
  local server
  server=$(server_pod)
  edit_app shop /spec/migrate "{command: [psql, -c, 'TABLE orders']}" \
    "$settings/dbname" shop_2 \
    "$settings/restore" "{backup: '$(kubectl get appr shop -o jsonpath='{.status.releases[0].backup}')'}"
  expect_ready shop
  expect "the database has not restarted" prints "$server" server_pod
  expect "the row is back" prints apple app_sql shop "SELECT item FROM orders"
}
