# shellcheck shell=bash disable=SC2034,SC2154
about="Miniflux's migration is tried on a copy, and stops while it would fail or break the old version"

in_the_database() {
  kubectl exec -i shop-statefulset-0 -- psql -XAtq -v ON_ERROR_STOP=1 -U postgres shop "$@"
}

expect_untouched() {
  expect "the old version answers" prints 200 api_keys
  expect "the key is there" prints a-token in_the_database -c "SELECT token FROM api_keys"
}

scenario() {
  local old=${miniflux%,*} new=${miniflux#*,} rehearsal
  step "ship $old, and give it an API key"
  create_miniflux "$old"
  expect_ready shop
  edit_app shop /spec/migrate/rehearse true
  in_the_database <<'SQL'
INSERT INTO api_keys (user_id, token, description) SELECT min(id), 'a-token', 'phone' FROM users;
CREATE INDEX integrations_fever_token_hash_idx ON integrations (user_id);
SQL

  step "rehearse a file with $new, whose migration trips over that index"
  kubectl get appr shop -o yaml | sed "s|image: $old|image: $new|" >"$work/miniflux.yaml"
  app-reconciler rehearse -f "$work/miniflux.yaml" >"$work/rehearsed" || true
  expect "it says so" grep -q 42P07 "$work/rehearsed"

  step "ship it all the same"
  edit_app shop "$container/image" "\"$new\""
  eventually "the status says so" says RehearsalFailed verdict shop
  expect_untouched

  step "drop the index, and retry"
  in_the_database -c "DROP INDEX integrations_fever_token_hash_idx"
  kubectl delete job shop-rehearse
  eventually "it names both columns" says "WouldBreak.*drops api_keys.token, drops integrations.fever_token" verdict shop
  expect_untouched
  app-reconciler status shop

  step "accept what it has found"
  rehearsal=$(kubectl get job shop-rehearse -o jsonpath='{.metadata.uid}')
  edit_app shop /spec/migrate/accept \
    "{\"image\": \"$new\", \"changes\": $(status_of '{.status.releases[0].rehearsal.findings[*].name}' | sed 's/.*/["&"]/; s/ /", "/g')}"
  expect_ready shop
  expect "there was no second rehearsal" prints "$rehearsal" kubectl get job shop-rehearse -o jsonpath='{.metadata.uid}'
  eventually "the new version answers" prints 200 api_keys
}
