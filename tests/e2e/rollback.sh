# shellcheck shell=bash disable=SC2034,SC2154
about="Miniflux's migration fails half-way, and one command brings the old version back with its rows"

psql_in_a_pod() {
  app-reconciler psql --timeout "${timeout}s" shop -- -XAtq -v ON_ERROR_STOP=1 "$@"
}

leftovers() {
  kubectl get jobs,pods -o name -l 'example.delivion.de/role in (run, psql, storage)'
}

scenario() {
  local old=${miniflux%,*} new=${miniflux#*,} backup
  step "ship $old, and give it an API key"
  create_miniflux "$old"
  expect_ready shop
  eventually "it answers" prints 200 api_keys
  # The next version makes an index of this name, after it has dropped the API keys' tokens.
  psql_in_a_pod -f - <<'SQL'
INSERT INTO api_keys (user_id, token, description) SELECT min(id), 'a-token', 'phone' FROM users;
CREATE INDEX integrations_fever_token_hash_idx ON integrations (user_id);
SQL

  step "ship $new, whose migration fails half-way"
  edit_app shop "$container/image" "\"$new\""
  eventually "the status says so" says MigrationFailed verdict shop
  expect "the old version lacks a column" prints 500 api_keys
  backup=$(status_of '{.status.releases[0].backup}')
  expect "history has it" says "2 .*Failed +Failed +$new +$backup .*1 \* .*Serving" app-reconciler history shop
  expect "run has the version that serves" says "${old##*:}" app-reconciler run shop -- miniflux -version

  step "roll back with the data"
  app-reconciler rollback shop --with-data --yes --timeout "${timeout}s"
  eventually "it answers" prints 200 api_keys
  expect "psql shows the key" prints a-token psql_in_a_pod -c "SELECT token FROM api_keys"

  step "list the backups, and download that one"
  expect "it is in the storage" says "$backup +before release 2" app-reconciler backups shop
  app-reconciler backups shop --download "$backup" --to "$work/download"
  expect "it is a dump" prints PGDMP head -c 5 "$work/download/${backup##*/}"
  eventually "no pod of these commands is left" prints "" leftovers
}
