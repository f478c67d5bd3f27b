#!/usr/bin/env bash
# The sidecar of a migration. It holds the lock that dumps wait for, and the migration's container
# starts once $locked exists. lock.rs says why.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

# Behind some meshes there is no network before the pod's other containers have started.
longest_silence=30

# A dump that someone runs by hand takes no lock.
dumps="FROM pg_stat_activity WHERE application_name = 'pg_dump' AND datname = current_database()"

name_dumps() {
  sql >&2 <<SQL
SELECT format('app-reconciler: waiting for the dump in session %1\$s; '
  'to end it, run SELECT pg_terminate_backend(%1\$s)', pid) $dumps
SQL
}

# A server of ours has this setting from its next start on.
cancel_statements_of_lost_clients() {
  sql <<'SQL'
SELECT format('ALTER ROLE CURRENT_USER IN DATABASE %I SET %I = 2000', current_database(), name)
FROM pg_settings WHERE name = 'client_connection_check_interval' AND source = 'default' \gexec
SQL
}

take_and_hold() {
  cancel_statements_of_lost_clients || true
  hold_lock "$(
    sql_to_wait_until "pg_try_advisory_lock($lock)"
    sql_to_wait_until "NOT EXISTS (SELECT $dumps)"
  )"
}

trap 'exit 0' INT TERM
has_connected=false
while true; do
  if name_dumps; then
    has_connected=true
    take_and_hold &
    wait $! || true
  elif [[ $has_connected == false && ! -e $locked ]] && ((SECONDS >= longest_silence)); then
    say "cannot reach the database yet, so the migration starts, and the lock is taken once it can be"
    touch "$locked"
  fi
  sleep 2 &
  wait $!
done
