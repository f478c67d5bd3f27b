# shellcheck shell=bash disable=SC2034,SC2154
about="Miniflux is shipped, mistyped, upgraded and reverted, and the status is true at each step"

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
