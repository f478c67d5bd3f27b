# shellcheck shell=bash disable=SC2034,SC2154
about="With CloudNativePG: a password, a parameter, an extension, a migration, a backup, a restore"

settings=/spec/database/spec
items="SELECT string_agg(item, ' ' ORDER BY item) FROM orders"

# Prints why the server refuses this password.
refusal_of() {
  ! in_app shop env "PGPASSWORD=$1" psql -Xc "SELECT 1" 2>&1
}

change_password() {
  local old before
  old=$(in_app shop printenv PGPASSWORD)
  before=$(instance_runs shop)
  edit_app shop "$settings/secret" \
    "{metadata: {name: login}, stringData: {POSTGRES_PASSWORD: \"an'other \$word\"}}"
  expect_ready shop
  eventually "the app has the new password" prints "an'other \$word" in_app shop printenv PGPASSWORD
  expect "the app connects" prints apple app_sql shop "$items"
  expect "the old password is refused" says "password authentication failed" refusal_of "$old"
  expect "the database has not restarted" prints "$before" instance_runs shop
}

scenario() {
  local generation
  need_cloudnativepg
  step "start an app with a row"
  create_app_with_cluster shop "backup: {schedule: '0 3 * * *'}"
  expect_ready shop
  app_sql shop "CREATE TABLE orders (item text PRIMARY KEY); INSERT INTO orders VALUES ('apple')"

  step "change the password"
  change_password

  step "set a parameter, and add extensions"
  edit_app shop "$settings/parameters" "{max_connections: 50}" \
    "$settings/extensions" "[pg_trgm, pg_stat_statements]"
  eventually "the parameter applies" prints 50 app_sql shop "SHOW max_connections"
  expect_ready shop
  expect "pg_trgm works" prints 1 app_sql shop "SELECT similarity('a', 'a')"
  expect "pg_stat_statements works" prints t \
    app_sql shop "SELECT count(*) > 0 FROM pg_stat_statements"

  step "release a version whose migration loses the row, after a backup"
  generation=$(cluster_field shop .metadata.generation)
  edit_app shop /spec/migrate "{backupFirst: true, command: [psql, -c,
    'DELETE FROM orders; CREATE TABLE lines (item text REFERENCES orders)']}"
  expect_ready shop
  expect "the row is gone" prints 0 app_sql shop "SELECT count(*) FROM orders"
  expect "the Cluster was not written" prints "$generation" cluster_field shop .metadata.generation

  step "go back"
  edit_app shop /spec/migrate "{command: [psql, -c, 'TABLE orders']}" \
    "$settings/dbname" shop_2 \
    "$settings/restore" \
    "{before: '$(kubectl get appr shop -o jsonpath='{.status.database.migrationBackup.time}')'}"
  expect_ready shop
  expect "the row is back" prints apple app_sql shop "$items"
}
