# shellcheck shell=bash disable=SC2154
# A part of scripts/record-release: what happens to the Applications of tests/released/specs.yaml.

# tests/cluster/upgrade/dumps.rs asks the same of what it restores.
orders="SELECT string_agg(id || ' ' || item, ', ' ORDER BY id) FROM orders"

# edit APP SPEC
edit() {
  kubectl patch "$applications/$1" --type merge -p "{\"spec\": $2}"
}

# set_restore APP RESTORE
set_restore() {
  edit "$1" "{\"suspend\": null, \"database\": {\"spec\": {\"restore\": $2}}}"
}

deploy_second_version() {
  edit "$1" "{\"template\": {\"spec\": {\"containers\": [{\"name\": \"web\", \"image\": \"$1:2\"}]}}}"
}

# has_condition APP TYPE REASON
has_condition() {
  local condition=".status.conditions[?(@.type=='$2')]" generation observed reason
  read -r generation observed reason <<<"$(field "$applications/$1" \
    "{.metadata.generation} {$condition.observedGeneration} {$condition.reason}")"
  [[ $observed == "$generation" && $reason == "$3" ]]
}

wait_until_ready() {
  local app
  for app in "$@"; do
    eventually has_condition "$app" Ready Ready
  done
}

pass_migration() {
  report_migration "$1" Succeeded "$(ended 0)"
}

create_orders() {
  start_database "$1"
  sql "$1" "CREATE TABLE orders (id serial PRIMARY KEY, item text NOT NULL);
    INSERT INTO orders (item) VALUES ('apple'), ('café')"
}

# store_backup APP PLACE
# Runs a backup's pod, notes what it holds, and sets `backup_time`.
store_backup() {
  local app=$1 name
  run_job "$app" backup
  read -r _ name <"$work/termination-log"
  backup_time=$(sed -E 's|.*/(....)(..)(..)T(..)(..)(..)Z\.dump|\1-\2-\3T\4:\5:\6Z|' <<<"$name")
  cat >>"$work/backups.yaml" <<YAML
- name: $name
  time: "$backup_time"
  place: $2
  postgresql: $(major_of "$app")
  orders: $(sql "$app" "$orders")
YAML
}

back_up_on_request() {
  local request
  "$binary" backup "$1" &
  request=$!
  store_backup "$@"
  wait "$request"
}

start_first_versions() {
  local app
  for app in migrated preparing; do
    run_job "$app" backup
  done
  for app in whole operated migrated remote failed migrating preparing; do
    pass_migration "$app"
  done
  wait_until_ready shop embedded referring fetching suspended whole operated migrated remote failed \
    migrating preparing backing-up restoring
  edit suspended '{"suspend": true}'
}

migrate_after_a_backup() {
  create_orders migrated
  deploy_second_version migrated
  store_backup migrated claim
  pass_migration migrated
  wait_until_ready migrated
}

restore_the_first_of_two_backups() {
  local before backed_up
  create_orders remote
  back_up_on_request remote remote
  before=$backup_time
  backed_up=$(sql remote "$orders")
  sql remote "INSERT INTO orders (item) VALUES ('pear')"
  back_up_on_request remote remote

  set_restore restored "{\"before\": \"$before\"}"
  run_job restored restore-check
  run_job restored restore
  [[ $(sql restored "$orders") == "$backed_up" ]] || die "the restore gave other rows"
  pass_migration restored
  wait_until_ready restored
}

skip_a_restore() {
  set_restore remote '{}'
  run_job remote restore-check
  wait_until_ready remote
}

fail_a_migration() {
  deploy_second_version failed
  report_migration failed Failed "$(ended 1)"
  eventually has_condition failed Migrated MigrationFailed
}

leave_jobs_running() {
  deploy_second_version migrating
  report_migration migrating Running "$(running)"

  deploy_second_version preparing
  begin_backup preparing

  begin_backup backing-up

  kubectl scale deployments/restoring-deployment --replicas 3
  set_restore restoring "{\"from\": \"$namespace/migrated\", \"claim\": \"migrated-backups\"}"
  run_job restoring restore-check
  begin_restore restoring
}

tell_the_story() {
  start_first_versions
  migrate_after_a_backup
  restore_the_first_of_two_backups
  skip_a_restore
  fail_a_migration
  leave_jobs_running
}
