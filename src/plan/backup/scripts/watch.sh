#!/usr/bin/env bash
# Ends once someone has loaded tables into a database whose data was lost.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

# The first table appears long before a load ends, and the app must not start on half of it.
is_being_loaded() {
  local answer
  answer=$(
    sql <<'SQL'
SELECT EXISTS (
  SELECT FROM pg_stat_activity
  WHERE datname = current_database() AND pid <> pg_backend_pid()
    AND (application_name = 'pg_restore' OR backend_type = 'client backend'
      AND (state <> 'idle' OR state_change > now() - interval '3 seconds')))
SQL
  ) || return 0
  [[ $answer == t ]]
}

trap 'exit 1' INT TERM
wait_for_database
say "waiting for the database to have tables"
until has_tables && ! is_being_loaded; do
  sleep 3
done
say "the database has tables"
echo has-tables >"$RESULT"
