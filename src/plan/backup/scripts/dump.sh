#!/usr/bin/env bash
# The first half of a backup. It leaves a dump and its record in $WORK, and then its name. A dump
# that is not known to restore gets another ending and a cause. A database with no tables leaves no name.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"
# shellcheck source=src/plan/backup/scripts/load.sh
source "$scripts/load.sh"
# shellcheck source=src/plan/backup/scripts/scratch.sh
source "$scripts/scratch.sh"

# Lines for the Job's report.
warnings=$WORK/warnings

# Prints what tells this database from any other, also from an earlier one of its name. A managed
# server may keep its identifier to itself.
identity() {
  sql -v host="$PGHOST" <<'SQL'
SELECT has_function_privilege('pg_control_system()', 'EXECUTE') AS may_ask \gset
\if :may_ask
  SELECT abs(system_identifier) AS server FROM pg_control_system() \gset
\else
  SELECT ('x' || left(encode(sha256(convert_to(:'host', 'UTF8')), 'hex'), 15))::bit(60)::bigint AS server \gset
\endif
SELECT :'server' || '-' || oid FROM pg_database WHERE datname = current_database()
SQL
}

# Prints what stands for this database in the reconciler's notes.
tag() {
  local name=$PGHOST:$PGPORT/$PGDATABASE
  if [[ $is_our_server == true ]]; then
    name=$PGDATABASE
  fi
  printf %s "$name" | sha256sum | cut -c 1-16
}

# Prints the server's time, less the interval $1.
time_before() {
  sql -v ago="$1" <<'SQL'
SELECT to_char((now() - :'ago'::interval) AT TIME ZONE 'UTC', 'YYYYMMDD"T"HH24MISS"Z"')
SQL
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

take_dump() {
  # With gzip, most of a dump's time goes into compressing it.
  local compression=()
  if (($(major_version) >= 16)); then
    compression=(--compress=zstd)
  fi
  # A copy must not take over the original's subscriptions, whose definitions hold passwords too.
  if attempt pg_dump -w --format=custom "${compression[@]}" --no-subscriptions --file="$dump"; then
    return
  fi
  if errors_say 'server version mismatch'; then
    echo "server $(other_major_version)" >"$RESULT"
    fail "$other_version" "the server is newer than this image"
  elif errors_say 'row-level security'; then
    fail "$rows_are_hidden" "a policy hides rows from this login"
  elif errors_say 'permission denied'; then
    fail "$needs_superuser" "this login may not read all of the database"
  elif errors_say 'max_locks_per_transaction'; then
    fail "$too_few_locks" "the database has too many tables for one transaction"
  elif errors_say 'No space left on device'; then
    fail "$no_scratch_space" "the pod has too little scratch space"
  fi
  fail "$dump_failed" "pg_dump failed"
}

# Prints the OID, and the name as hex, of each database with tables that the app has never used.
other_databases() {
  local id digits escaped name
  while read -r id digits escaped; do
    printf -v name %b "$escaped"
    if [[ $(PGDATABASE=$name ask_for_tables 2>/dev/null) == t ]]; then
      echo "$id $digits"
    fi
  done < <(
    sql -v facts="$facts" <<'SQL'
SELECT concat_ws(' ', oid, digits, regexp_replace(digits, '..', '\\x\&', 'g'))
FROM pg_database, convert_to(datname, 'UTF8') AS bytes, encode(bytes, 'hex') AS digits
WHERE datallowconn AND NOT datistemplate AND datname <> current_database()
  AND NOT :'facts'::jsonb -> 'usedSince' ? left(encode(sha256(bytes), 'hex'), 16)
ORDER BY oid LIMIT 20
SQL
  )
}

# Adds how the verification went, and puts one field on each line, as storage.sh reads it.
finish_record() {
  PGCLIENTENCODING=UTF8 sql -v verified="$1" -v warnings="$(<"$warnings")" >"$WORK/finished" <<'SQL'
\set record `cat "$WORK/record"`
SELECT jsonb_pretty(:'record'::jsonb || jsonb_strip_nulls(jsonb_build_object(
  'verified', :'verified'::bool,
  'needsSuperuser', nullif(:'warnings' ~ 'superuser', false),
  'needsLocksPerTransaction', substring(:'warnings' FROM 'locks (\d+)')::int)))
SQL
  mv "$WORK/finished" "$record"
}

wait_for_database
wait_for_migration
if ! has_tables; then
  say "the database has no tables, so it is not backed up"
  exit 0
fi

facts=$(<"$scripts/facts.json")
is_our_server=$(sql -v facts="$facts" <<<"SELECT :'facts'::jsonb -> 'isOurServer'")
database=$(identity)
began=$(time_before 0)
PGCLIENTENCODING=UTF8 sql -v facts="$facts" -v tag="$(tag)" <"$scripts/record.sql" >"$record"
say "dumping the database $database"
take_dump
touch "$unlock" "$warnings"
if [[ $(identity) != "$database" ]] || ! has_tables; then
  fail "$dump_failed" "the database was replaced or emptied during the dump"
fi
# No backup runs for longer, so what one began before this time is abandoned.
time_before "$LONGEST_RUN seconds" >"$WORK/abandoned-before"
time_before '7 days' >"$WORK/week-ago"
if [[ $is_our_server == true ]]; then
  other_databases >"$WORK/other-databases"
fi

cause=
version=$(other_major_version)
if [[ -n $version ]]; then
  say "the server is PostgreSQL $version, which could not restore a dump by this image"
  echo "server $version" >>"$warnings"
  cause=$other_version
elif [[ $VERIFY == true ]]; then
  say "restoring the dump into a scratch server"
  verify
  stop_scratch_server
fi

if [[ -n $cause ]]; then
  say "the dump is not known to restore, so it is kept under another name"
  finish_record false
  echo "$cause" >"$WORK/cause"
  echo "$database/$began.unverified" >"$WORK/name"
  exit 0
fi
finish_record "$VERIFY"
# The mark tells a later restore that this database has backups of its own (job.rs).
if read -r first_fill 2>/dev/null <"$scripts/first-fill"; then
  echo "$(tag)-$first_fill" >"$WORK/mark"
fi
echo "$database/$began.dump" >"$WORK/name"
