#!/usr/bin/env bash
# The first half of a backup. It leaves a dump and its record in $WORK, and then its name. A dump
# that is not known to restore gets another ending and a cause. A database with no tables leaves no name.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"
# shellcheck source=src/plan/backup/scripts/load.sh
source "$scripts/load.sh"
# shellcheck source=src/plan/backup/scripts/dumping.sh
source "$scripts/dumping.sh"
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

# Prints the server's time, less the interval $1.
time_before() {
  sql -v ago="$1" <<'SQL'
SELECT to_char((now() - :'ago'::interval) AT TIME ZONE 'UTC', 'YYYYMMDD"T"HH24MISS"Z"')
SQL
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

database=$(identity)
began=$(time_before 0)
begin_record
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
