#!/usr/bin/env bash
# The first half of a backup. It leaves a dump that is known to restore in $WORK, and then its name.
# A database with no tables leaves no name.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

scratch=$WORK/scratch

# Prints what tells this database from any other, also from an earlier one of its name.
identity() {
  sql <<'SQL'
SELECT abs(system_identifier) || '-' || oid
FROM pg_control_system(), pg_database WHERE datname = current_database()
SQL
}

# Prints the server's time, less the interval $1.
time_before() {
  sql -v ago="$1" <<'SQL'
SELECT to_char((now() - :'ago'::interval) AT TIME ZONE 'UTC', 'YYYYMMDD"T"HH24MISS"Z"')
SQL
}

# fail_unless_full CODE MESSAGE...
fail_unless_full() {
  if errors_say 'No space left on device'; then
    fail "$no_scratch_space" "the pod has too little scratch space"
  fi
  fail "$@"
}

# Runs a command with variables that lead to the scratch server.
on_scratch() {
  PGHOST=$WORK PGPORT=5432 PGUSER=postgres PGDATABASE=postgres PGSSLMODE=disable "$@"
}

# initdb needs a name for the user that it runs as, and a cluster may assign any user.
make_scratch_data() (
  if ! id -un >/dev/null 2>&1; then
    echo "postgres:x:$EUID:$(id -g)::/nonexistent:/bin/false" >"$WORK/passwd"
    export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$WORK/passwd NSS_WRAPPER_GROUP=/etc/group
  fi
  initdb -D "$scratch" -U postgres --auth=trust --no-locale --no-sync --encoding="$1" >/dev/null
)

# It keeps nothing, so it writes as little as it can. $1 are the libraries that extensions need.
start_scratch_server() {
  postgres -D "$scratch" -c listen_addresses= -c port=5432 -c "unix_socket_directories=$WORK" \
    -c fsync=off -c wal_level=minimal -c max_wal_senders=0 -c max_wal_size=128MB \
    -c autovacuum=off -c shared_buffers=32MB -c max_parallel_maintenance_workers=0 \
    -c max_connections=20 -c max_locks_per_transaction=2048 \
    -c "shared_preload_libraries=$1" 2>"$WORK/scratch.log" &
  server=$!
  trap 'kill -QUIT "$server" 2>/dev/null || true' EXIT
  until on_scratch pg_isready -q; do
    if ! kill -0 "$server" 2>/dev/null; then
      cat "$WORK/scratch.log" >&2
      return 1
    fi
    sleep 0.2
  done
}

# A dump has no roles, and its policies may name some.
copy_roles() {
  sql <<<"SELECT format('CREATE ROLE %I;', rolname) FROM pg_roles
    WHERE rolname <> 'postgres' AND rolname NOT LIKE 'pg\_%'" | on_scratch sql
}

verify() {
  local encoding libraries
  encoding=$(sql <<<'SHOW server_encoding')
  # Only a superuser sees this setting. For other logins, the spec's value has to do.
  libraries=$(sql <<<"SELECT setting FROM pg_settings WHERE name = 'shared_preload_libraries'")
  if ! attempt make_scratch_data "$encoding" ||
    ! attempt start_scratch_server "${libraries:-$LIBRARIES}" ||
    ! attempt copy_roles; then
    fail_unless_full "$does_not_restore" "cannot start a scratch server to verify the dump"
  fi
  if ! attempt on_scratch restore_dump; then
    fail_unless_full "$does_not_restore" "the dump does not restore"
  fi
  kill -QUIT "$server"
  wait "$server" || true
  rm -rf "$scratch"
}

# A migration's ALTER TABLE would queue behind the dump, and the app's queries behind that.
wait_for_migration() {
  hold_lock "$(sql_to_wait_until "pg_try_advisory_lock_shared($lock)")" 2>"$WORK/lock-errors" &
  local session=$! tries=0
  until [[ -e $locked ]]; do
    if ! kill -0 "$session" 2>/dev/null; then
      cat "$WORK/lock-errors" >&2
      fail "$cannot_connect" "lost the connection while waiting for a migration"
    fi
    if ((++tries == 20)); then
      say "waiting for a migration to end"
    fi
    sleep 0.1
  done
}

wait_for_database
wait_for_migration
if ! has_tables; then
  say "the database has no tables, so it is not backed up"
  exit 0
fi

database=$(identity)
began=$(time_before 0)
say "dumping the database $database"
# A copy must not take over the original's subscriptions, whose definitions hold passwords too.
if ! attempt pg_dump -w --format=custom --no-subscriptions --file="$dump"; then
  if errors_say 'row-level security'; then
    fail "$rows_are_hidden" "a policy hides rows from this login"
  fi
  fail_unless_full "$dump_failed" "pg_dump failed"
fi
touch "$unlock"
if [[ $(identity) != "$database" ]] || ! has_tables; then
  fail "$dump_failed" "the database was replaced or emptied during the dump"
fi
# No backup runs for longer, so what one began before this time is abandoned.
time_before "$LONGEST_RUN seconds" >"$WORK/abandoned-before"

if [[ $VERIFY == true ]]; then
  say "restoring the dump into a scratch server"
  verify
fi
# The mark tells a later restore that this database has backups of its own (job.rs).
if read -r first_fill 2>/dev/null <"$(dirname "$0")/first-fill"; then
  echo "$(printf %s "$PGDATABASE" | sha256sum | cut -c 1-16)-$first_fill" >"$WORK/mark"
fi
echo "$database/$began.dump" >"$WORK/name"
